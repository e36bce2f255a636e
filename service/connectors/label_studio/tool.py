"""Label Studio. Under uncertainty sampling it serves the task whose prediction has the lowest score, so each
round of our order is a new model version whose scores are the ranks.
"""

import json
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from schemas.problem import Refusal
from service.base.faults import Away
from service.connectors.base import (
    Draft,
    Json,
    Pick,
    Survey,
)
from service.connectors.label_studio.api import SETTINGS, where
from service.connectors.label_studio.reading import BRIEF, WHOLE, Reader
from service.connectors.label_studio.records import (
    BATCH_KEY,
    ITEM_KEY,
    OURS,
)

ROUNDS_KEPT = 10
"""An annotation is refused if the prediction that it began from is gone, so old rounds must linger."""
BULK_LIMIT = 3000
"""A bulk import of predictions recounts the whole project. Past this many tasks a prediction, one by one is quicker."""
LOCK_TIME = timedelta(days=1)
"""How long a task that somebody has opened is kept from the others, by default."""
NEWCOMERS = 10
"""The most members who are taken to have a task open although they have annotated nothing in the project."""
EVENTS = (
    "ANNOTATION_CREATED",
    "ANNOTATIONS_CREATED",
    "ANNOTATION_UPDATED",
    "ANNOTATIONS_DELETED",
    "TASKS_CREATED",
    "TASKS_DELETED",
)


class LabelStudio(Reader):
    def survey(self) -> Survey:
        before = {name: self._project.get(name, ours) for name, ours in SETTINGS.items()}
        version = self._project["model_version"] or ""
        self.memory.before = before | {"model_version": "" if version.startswith(OURS) else version}
        changes = [
            f"{name}: {json.dumps(before[name])} becomes {json.dumps(ours)}."
            for name, ours in SETTINGS.items()
            if before[name] != ours
        ]
        changes.append(f"model_version: {json.dumps(version)} becomes a new {OURS}… version with each batch.")
        notes = []
        backends = self.call("GET", "/api/ml/", project=self.options.project) if version else []
        if any(backend["title"] == version for backend in backends):
            notes.append(
                f"The project's model is the live ML backend {version!r}, which would defeat the order. "
                "It is set aside until you disconnect."
            )
        page = self._page(20, **BRIEF)
        link = f"{self.url}/projects/{self.options.project}/data"
        sample = list(map(self._task, page["tasks"]))
        annotated = self._page(50, where("total_annotations", "greater", 0), **WHOLE)["tasks"]
        answers = [answer for task in annotated for answer in self._task(task).answers]
        return Survey(self._project["title"], link, changes, page["total"], sample, notes, answers)

    def identity(self) -> str:
        return self._project["created_at"]

    def add(self, drafts: Sequence[Draft]) -> list[str]:
        repeated = [int(draft.like) for draft in drafts if draft.like]
        earlier = {
            str(one["id"]): one["data"] for one in self._by_ids(repeated, include="id,data", resolve_uri=0)
        }
        tasks = []
        for draft in drafts:
            data = earlier.get(draft.like or "")
            if data is None:
                data = draft.data | ({} if draft.content is None else {self.question.key: draft.content})
                data |= {self.options.id_field: draft.item} if self.options.id_field else {}
            elif self.question.task.marks_text:  # the item's text may have been replaced since
                data = data | {self.question.key: draft.content}
            tasks.append({"data": data | {ITEM_KEY: draft.item, BATCH_KEY: draft.batch}})
        made = self.call("POST", f"{self._path}/import", tasks, return_task_ids="true")
        return list(map(str, (self._await_import(made["import"]) if "import" in made else made)["task_ids"]))

    def _await_import(self, number: int) -> Json:
        """Editions other than Community import in the background."""
        deadline, pause = time.monotonic() + self.seconds, 0.1
        while (found := self.call("GET", f"{self._path}/imports/{number}/"))["status"] != "completed":
            if found["status"] == "failed":
                raise Refusal(
                    f"Label Studio could not import the tasks: {found.get('error')!s:.300}", "tool_refused"
                )
            if time.monotonic() > deadline:
                raise Away(f"Label Studio has not finished its import {number} within {self.seconds} s.")
            time.sleep(pause := min(2 * pause, 2))
        return found

    def delete(self, task: str) -> None:
        self.call("DELETE", f"/api/tasks/{task}/", missing_ok=True)

    def _change(self, settings: Json) -> None:
        self.call("PATCH", f"{self._path}/", settings, include="id")

    def _versions(self) -> dict[str, int]:
        """Newest first, with the number of predictions in each."""
        counts = self.call("GET", f"{self._path}/model-versions/")
        return {name: count for name, count in counts.items() if count}

    def _rounds(self) -> dict[str, int]:
        return {name: count for name, count in self._versions().items() if name.startswith(OURS)}

    def model_versions(self) -> dict[str, int]:
        return {name: count for name, count in self._versions().items() if not name.startswith(OURS)}

    def _drop(self, version: str) -> None:
        self.call("DELETE", f"{self._path}/model-versions/", {"model_version": version})
        self.memory.rounds.pop(version, None)

    def _import_round(self, picks: Sequence[Pick]) -> str | None:
        """The new version, or None if it lacks a prediction: one that is found invalid is dropped without a word."""
        # A name is never used twice, so a push that was cut short leaves only a version that nothing reads.
        version = OURS + secrets.token_hex(4)
        predictions = [
            {
                "task": int(pick.task),
                "model_version": version,
                "score": rank / len(picks),
                "result": self._control.result(pick.suggestion, pick.text),
            }
            for rank, pick in enumerate(picks, 1)
        ]
        if self._page(1, include="id")["total"] > BULK_LIMIT * len(picks):
            with suppress(Refusal):
                for prediction in predictions:
                    self.call("POST", "/api/predictions/", prediction)
                return version
        elif self.call("POST", f"{self._path}/import/predictions", predictions)["created"] == len(picks):
            return version
        self._drop(version)
        return None

    def rank(self, picks: Sequence[Pick]) -> None:
        version = self._import_round(picks) if picks else ""
        if version is None:
            self.warning = "Label Studio found suggestions invalid, so the latest order comes without them."
            version = self._import_round([pick._replace(suggestion=None) for pick in picks])
        if version is None:
            raise Refusal(
                "Label Studio dropped predictions, and gave no reason. Its log has one.", "tool_refused"
            )
        if version:
            self.memory.rounds[version] = [int(pick.task) for pick in picks]
        try:
            self._change(SETTINGS | {"model_version": version})
            self.memory.version = version
        finally:
            rounds = list(self._rounds())
            for old in set(rounds[ROUNDS_KEPT:]) - {self.memory.version}:
                self._drop(old)
            self.memory.rounds = {name: tasks for name, tasks in self.memory.rounds.items() if name in rounds}

    def drifted(self) -> bool:
        if not self.memory.version:
            return False
        wanted = SETTINGS | {"model_version": self.memory.version}
        if any(self._project.get(name, ours) != ours for name, ours in wanted.items()):
            return True
        ranked = self.memory.rounds.get(self.memory.version)
        return ranked is None or self._rounds().get(self.memory.version, 0) < len(ranked)

    def held_open(self) -> int:
        """Each member holds one at most. No call shows who does, so this counts those who may."""
        annotators = {one["id"] for one in self._members(f"{self._path}/annotators/")}
        since = datetime.now(UTC) - LOCK_TIME
        active = {
            one["id"]
            for one in self._members("/api/users/")
            if one.get("last_activity") and datetime.fromisoformat(one["last_activity"]) > since
        }
        if not active:  # the token may not list the members
            return len(annotators)
        return len(active & annotators) + min(len(active - annotators), NEWCOMERS)

    def _members(self, path: str) -> list[Json]:
        try:
            return self.call("GET", path)
        except Refusal:
            return []

    def _webhooks(self, url: str) -> list[Json]:
        return [
            one
            for one in self.call("GET", "/api/webhooks/", project=self.options.project)
            if one["url"] == url
        ]

    def subscribe(self, url: str, headers: dict[str, str]) -> None:
        if not self._webhooks(url):
            hook = {"project": self.options.project, "url": url, "headers": headers, "actions": EVENTS}
            self.call("POST", "/api/webhooks/", hook | {"send_payload": False, "send_for_all_actions": False})

    def _is_finished(self, version: str) -> bool:
        """Otherwise somebody may have one of its tasks open, and would lose their work with its prediction."""
        tasks = self.memory.rounds.get(version)
        return tasks is not None and all(
            task["is_labeled"] for task in self._by_ids(tasks, include="id,is_labeled")
        )

    def restore(self, hook: str | None) -> None:
        if self._find_project() is None:
            return
        for registered in self._webhooks(hook) if hook else ():
            self.call("DELETE", f"/api/webhooks/{registered['id']}/", missing_ok=True)
        for version in self._rounds():  # first, because deleting a version can clear the project's model
            if self._is_finished(version):
                self._drop(version)
        self._change(self.memory.before | {"model_version": ""})
        if self.memory.before["model_version"]:
            with suppress(Refusal):  # that version may have been deleted since
                self._change(self.memory.before)
