"""Reads a project's tasks, with their annotations and predictions."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

from werkzeug.http import parse_date
from werkzeug.utils import cached_property

from service.base.chunks import Label
from service.connectors.base import (
    Changes,
    Json,
    Question,
    ToolAnswer,
    ToolPrediction,
    ToolTask,
    mark_of,
)
from service.connectors.label_studio import config
from service.connectors.label_studio.api import Api, where
from service.connectors.label_studio.records import (
    BATCH_KEY,
    ITEM_KEY,
    annotators_of,
    by_machine,
    foreign_predictions,
    scalar,
)
from service.connectors.label_studio.results import Control, Misplaced

LATE = timedelta(seconds=10)
"""How long after its `updated_at` a change may become visible."""
BRIEF = {"include": "id,data,is_labeled,total_annotations,cancelled_annotations"}
# `include` also chooses among the fields of each annotation.
ANNOTATION = (
    "result,completed_by,was_cancelled,lead_time,parent_prediction,updated_at,updated_by,ground_truth"
)
WHOLE = {"include": f"id,data,is_labeled,annotations,{ANNOTATION}", "fields": "all"}
PREDICTED = "id,predictions,model_version,score,result"


class Reader(Api):
    def questions(self) -> list[Question]:
        return config.questions(self._project["label_config"] or "<View/>")

    @cached_property
    def _control(self) -> Control:
        return Control(self.question, *config.wording(self._project["label_config"], self.question.name))

    def _label(self, results: Sequence[Json], task: Json) -> Label | None:
        try:
            return self._control.label(results, scalar(task.get("data", {}).get(self.question.key)))
        except Misplaced:
            self.warning = (
                f"Spans that are not where they say in the text were left out, as on task {task['id']}. Submit its "
                "annotation again."
            )
            return None

    def reachable(self, image: str, task: str) -> str:
        """Label Studio names the files that it serves by its public address, which need not be the one we call."""
        if image.startswith("/"):
            return urljoin(self.url, image)
        project = self.options.project
        served = (
            rf"data/local-files/?\?d=|data/upload/{project}/[0-9a-f]{{8}}-|storage-data/uploaded/\?"
            rf"|tasks/{task}/(?:resolve|presign)/\?|api/projects/{project}/file-proxy/\?"
        )
        found = re.match(rf"https?://[^?#]+?/(?={served})", image)
        return f"{self.url}/{image[found.end() :]}" if found else image

    def _answers(self, task: Json, content: str | None) -> list[ToolAnswer]:
        annotations, answers = sorted(task.get("annotations", ()), key=lambda one: one["id"]), []
        marked = mark_of(content) if self.question.task.marks_text and annotations else None
        for user, one in zip(annotators_of(annotations), annotations, strict=True):
            is_given = not (one["was_cancelled"] or by_machine(one))  # a skip still carries our suggestion
            label = self._label(one["result"] or (), task) if is_given else None
            at = datetime.fromisoformat(one["updated_at"]).timestamp()
            answers.append(
                ToolAnswer(user, label, at, label is not None and bool(one.get("ground_truth")), marked)
            )
        return answers

    def _task(self, task: Json) -> ToolTask:
        data, id_field = task["data"], self.options.id_field
        content = scalar(data.get(self.question.key))
        if content and self.question.medium == "image":
            content = self.reachable(content, str(task["id"]))
        if id_field or ITEM_KEY in data:
            item = scalar(data.get(ITEM_KEY, data.get(id_field)))
        else:
            item = None if self.options.mode == "import" else str(task["id"])
        answers = self._answers(task, content)
        return ToolTask(
            str(task["id"]), item, content, answers, task["is_labeled"], scalar(data.get(BATCH_KEY))
        )

    def _everything(self) -> Iterator[list[ToolTask]]:
        """Asking for annotations doubles the time of a page, even where there are none."""
        for page in self._pages(**BRIEF):
            annotated = [
                task["id"] for task in page if task["total_annotations"] or task["cancelled_annotations"]
            ]
            whole = {task["id"]: task for task in self._by_ids(annotated, **WHOLE)}
            yield [self._task(whole.get(task["id"], task)) for task in page]

    def read(self, cursor: str | None) -> Changes:
        _ = self.question  # a control that has gone is reported even while no task changes
        reply = self._list(1, {"ordering": ["tasks:-updated_at"]}, include="id,updated_at")
        head = self.parse(reply)
        if not head["tasks"]:
            return Changes(0, cursor, ())
        newest = datetime.fromisoformat(head["tasks"][0]["updated_at"])
        settled = min(newest, (parse_date(reply.headers.get("Date")) or newest) - LATE)
        following = settled.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if cursor is None:
            return Changes(head["total"], following, self._everything())
        if newest <= datetime.fromisoformat(cursor):
            return Changes(head["total"], cursor, ())
        pages = self._pages(where("updated_at", "greater", cursor), **WHOLE)
        return Changes(head["total"], following, (list(map(self._task, page)) for page in pages))

    def compare(self, known: Sequence[str]) -> tuple[list[str], list[ToolTask]]:
        """Halves the range of ids wherever the counts differ, so one deletion costs a few requests."""

        def differing(ids: list[int], low: int = 0, high: int = 2**31) -> set[int]:
            span = where("id", "greater_or_equal", low), where("id", "less", high)
            total = self._page(1, *span, include="id")["total"]
            if total == len(ids):
                return set()
            if min(total, len(ids)) <= 500:
                return {task["id"] for page in self._pages(*span, include="id") for task in page} ^ set(ids)
            half = len(ids) // 2
            return differing(ids[:half], low=low, high=ids[half]) | differing(
                ids[half:], low=ids[half], high=high
            )

        ids = set(map(int, known))
        odd = differing(sorted(ids))
        return list(map(str, odd & ids)), list(map(self._task, self._by_ids(sorted(odd - ids), **WHOLE)))

    def predictions(self) -> Iterator[ToolPrediction]:
        marks_text = self.question.task.marks_text
        include = PREDICTED + ",data" * marks_text
        for page in self._pages(where("total_predictions", "greater", 0), include=include, fields="all"):
            for task in page:
                for version, results, confidence in foreign_predictions(task, self.question.name, marks_text):
                    if (label := self._label(results, task)) is not None:
                        yield ToolPrediction(version, str(task["id"]), label, confidence)
