"""Argilla. It shuffles records unless an annotator sorts them, so the rank goes into a metadata property."""

import json
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from werkzeug.utils import cached_property

from schemas.destinations import ArgillaOptions
from schemas.problem import Refusal
from service.connectors.base import Changes, Draft, Json, Pick, Question, Survey, Tool, ToolAnswer, ToolTask
from service.store.database import slices
from service.tasks import MULTI_LABEL, SINGLE_LABEL

RANK = "nextbatch_rank"
AGENT = "nextbatch"
TASKS = {"label_selection": SINGLE_LABEL, "multi_label_selection": MULTI_LABEL}
"""The questions that we can learn from."""
REPEAT = re.compile(r"(.+)#(batch_[0-9a-f]+)", re.DOTALL)
"""The external id of a record that repeats a completed one."""
REREAD_SECONDS = 300


def _fitted(value: Any, field: Json) -> Any:
    """Argilla refuses all the records of a call if a text field of one holds anything but a string."""
    is_text = field["settings"]["type"] == "text"
    return json.dumps(value, ensure_ascii=False) if is_text and not isinstance(value, str) else value


class Memory(BaseModel):
    """Nothing needs to be put back but what Argilla itself shows."""


class Argilla(Tool[ArgillaOptions, Memory]):
    name, serves_in_order = "Argilla", False
    options_type, memory_type = ArgillaOptions, Memory
    token_advice = "Give the API key of an owner, or of an admin in the dataset's workspace."

    def credentials(self) -> dict[str, str]:
        return {"X-Argilla-Api-Key": self.token}

    def complaint(self, error: Json) -> object:
        detail = error.get("detail")
        return detail.get("params", {}).get("detail", detail) if isinstance(detail, dict) else detail

    def locate(self) -> None:
        wanted = self.options.dataset
        listed = self.call("GET", "/api/v1/me/datasets")["items"]
        found = [one for one in listed if wanted in (one["id"], one["name"])]
        if len(found) != 1:
            names = ", ".join(f"{one['name']!r} ({one['id']})" for one in (found or listed)[:10]) or "none"
            fault = "several datasets named" if found else "no dataset"
            raise Refusal(
                f"this key sees {fault} {wanted!r}. Give the id of one of these: {names}.",
                "tool_mismatch",
                field="dataset",
            )
        if found[0]["status"] != "ready":
            raise Refusal(f"{wanted!r} is a draft. Publish it first.", "tool_mismatch", field="dataset")
        self.options.dataset = found[0]["id"]

    @property
    def _path(self) -> str:
        return f"/api/v1/datasets/{self.options.dataset}"

    @cached_property
    def _questions(self) -> dict[str, Json]:
        return {one["name"]: one for one in self.call("GET", f"{self._path}/questions")["items"]}

    @cached_property
    def _fields(self) -> list[Json]:
        return self.call("GET", f"{self._path}/fields")["items"]

    def questions(self) -> list[Question]:
        readable = [one for one in self._fields if one["settings"]["type"] in ("text", "image")]
        wanted = self.options.field
        field = next((one for one in readable if wanted in (None, one["name"])), None)
        if field is None:
            names = ", ".join(repr(one["name"]) for one in readable) or "none"
            raise Refusal(
                f"name one of the dataset's text or image fields. It has {names}.",
                "tool_mismatch",
                field="field",
            )
        return [
            Question(
                name,
                classes=tuple(option["value"] for option in one["settings"]["options"]),
                task=TASKS[kind],
                medium=field["settings"]["type"],
                key=field["name"],
            )
            if (kind := one["settings"]["type"]) in TASKS
            else Question(name, flaw=f"is a {kind} question, and Nextbatch learns only from label questions")
            for name, one in self._questions.items()
        ]

    def survey(self) -> Survey:
        page = self.call("GET", f"{self._path}/records", limit=20)
        return Survey(
            title=self.call("GET", self._path)["name"],
            link=f"{self.url}/dataset/{self.options.dataset}/annotation-mode",
            changes=[f"The metadata property {RANK} is added."],
            total=page["total"],
            sample=list(map(self._task, page["items"])),
            notes=[f"Argilla shuffles records. Annotators get the most useful first if they sort by {RANK}."],
        )

    def _task(self, record: Json) -> ToolTask:
        answers = []
        for response in record.get("responses") or ():
            if response["status"] != "draft":
                value = (response.get("values") or {}).get(self.question.name, {}).get("value")
                if value is None and self.question.task.multi_label:
                    value = []
                at = datetime.fromisoformat(response["updated_at"]).replace(tzinfo=UTC).timestamp()
                answers.append(
                    ToolAnswer(
                        str(response["user_id"]), value if response["status"] == "submitted" else None, at
                    )
                )
        name = record.get("external_id") or record["id"]
        item, batch = repeat.groups() if (repeat := REPEAT.fullmatch(name)) else (name, None)
        content = record["fields"].get(self.question.key)
        return ToolTask(record["id"], item, content, answers, record["status"] == "completed", batch)

    @cached_property
    def _records(self) -> dict[str, Json]:
        """Argilla cannot list what changed: a response moves no time on its record."""
        found: dict[str, Json] = {}
        wanted: Json = {"include": ["responses", "suggestions"], "limit": 500}
        offset = 0
        while page := (reply := self.call("GET", f"{self._path}/records", offset=offset, **wanted))["items"]:
            found |= {record["id"]: record for record in page}
            offset += len(page)
            if offset >= reply["total"]:
                break
        return found

    def read(self, cursor: list[Any] | None) -> Changes:
        activity = self.call("GET", self._path)["last_activity_at"]
        total = self.call("GET", f"{self._path}/records", limit=1)["total"]
        # Editing a record is not activity, so everything is read now and then.
        following = [activity, total, time.time() // REREAD_SECONDS]
        if following == cursor:
            return Changes(total, cursor, ())
        return Changes(total, following, slices(list(map(self._task, self._records.values())), 2000))

    def compare(self, known: Sequence[str]) -> tuple[list[str], list[ToolTask]]:
        # A deletion shifts the pages under a reader, so absence from the list proves nothing.
        unlisted = (task for task in known if task not in self._records)
        gone = [task for task in unlisted if not self.call("GET", f"/api/v1/records/{task}", missing_ok=True)]
        return gone, [self._task(self._records[task]) for task in self._records.keys() - set(known)]

    def _upsert(self, records: Sequence[Json]) -> list[Json]:
        pages = (
            self.call("PUT", f"{self._path}/records/bulk", {"items": some}) for some in slices(records, 500)
        )
        return [record for page in pages for record in page["items"]]

    def add(self, drafts: Sequence[Draft]) -> list[str]:
        records = []
        for draft in drafts:
            if draft.like in self._records:
                fields = self._records[draft.like]["fields"]
            else:
                fields = {
                    one["name"]: _fitted(value, one)
                    for one in self._fields
                    if (value := draft.data.get(one["name"])) is not None
                }
                fields |= {} if draft.content is None else {self.question.key: draft.content}
            name = f"{draft.item}#{draft.batch}" if draft.like else draft.item
            records.append({"external_id": name, "fields": fields})
        made = {record["external_id"]: record for record in self._upsert(records)}
        self._records.update({record["id"]: record for record in made.values()})
        return [made[record["external_id"]]["id"] for record in records]

    def delete(self, task: str) -> None:
        self.call("DELETE", f"/api/v1/records/{task}", missing_ok=True)

    def _rank_property(self) -> Json | None:
        found = self.call("GET", f"/api/v1/me/datasets/{self.options.dataset}/metadata-properties")["items"]
        return next((one for one in found if one["name"] == RANK), None)

    def _suggest(self, record: Json, pick: Pick) -> list[Json]:
        """A record holds one suggestion a question. Someone else's is left alone."""
        question = self._questions[self.question.name]["id"]
        old = next((one for one in record.get("suggestions") or () if one["question_id"] == question), None)
        if old and old["agent"] != AGENT:
            return []
        if not pick.suggestion:
            if old:
                self.call("DELETE", f"/api/v1/suggestions/{old['id']}", missing_ok=True)
            return []
        # A list of labels takes a score for each, and we have one for the whole.
        score = pick.confidence if isinstance(pick.suggestion, str) else None
        return [
            {
                "question_id": question,
                "value": pick.suggestion,
                "score": score,
                "agent": AGENT,
                "type": "model",
            }
        ]

    def _unranked(self, record: Json) -> Json:
        """An upsert replaces all of a record's metadata."""
        return {name: value for name, value in (record.get("metadata") or {}).items() if name != RANK}

    def _clear(self, keep: set[str]) -> None:
        ranked = [one for one in self._records.values() if RANK in (one.get("metadata") or {})]
        stale = [record for record in ranked if record["id"] not in keep]
        self._upsert([{"id": record["id"], "metadata": self._unranked(record)} for record in stale])

    def rank(self, picks: Sequence[Pick]) -> None:
        if not self._rank_property():
            wanted = {"name": RANK, "title": "Nextbatch rank", "settings": {"type": "integer"}}
            self.call("POST", f"{self._path}/metadata-properties", wanted | {"visible_for_annotators": True})
        self._upsert(
            [
                {
                    "id": pick.task,
                    "metadata": self._unranked(record) | {RANK: rank},
                    "suggestions": self._suggest(record, pick),
                }
                for rank, pick in enumerate(picks, 1)
                if (record := self._records.get(pick.task))
            ]
        )
        self._clear(keep={pick.task for pick in picks})

    def restore(self, hook: str | None) -> None:
        if self.call("GET", self._path, missing_ok=True) and (rank := self._rank_property()):
            self._clear(keep=set())
            self.call("DELETE", f"/api/v1/metadata-properties/{rank['id']}", missing_ok=True)
