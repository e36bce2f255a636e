"""Label Studio's JSON export, flattened to the shape of its CSV export: one row an annotation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from schemas.problem import Refusal
from service.connectors.label_studio import BATCH_KEY, ITEM_KEY, by_machine
from workers.readers.table import key

ROLES = {"updated_at": "at", ITEM_KEY: "exact_id"} | dict.fromkeys(
    ("annotation_id", "created_at", "lead_time", "agreement", BATCH_KEY), "ignored"
)
"""Of an export's own columns. A task that we imported carries its item's id."""
FLAT_NOTE = "Only Label Studio's JSON export shows skips, and which annotations were made from predictions."
USUAL_CONTROLS = ("label", "labels", "choice", "sentiment", "intent", "taxonomy")
"""As its templates name them."""


def is_task(record: dict[str, Any]) -> bool:
    has_content = record.keys() & {"text", "image", "vector", "views"}
    is_bare = record.keys() <= {"id", "data", "meta", "predictions"}
    return isinstance(record.get("data"), dict) and not has_content and ("annotations" in record or is_bare)


def is_export(names: Sequence[str]) -> bool:
    return {"annotation_id", "annotator", "lead_time"} <= set(map(key, names))


@dataclass
class Export:
    controls: dict[str, None] = field(default_factory=dict)
    """The controls that offer choices, in the order met."""
    accepted_in_bulk: set[Any] = field(default_factory=set)

    def rows(self, tasks: Iterable[tuple[int, Any, int]]) -> Iterator[tuple[int, Any, int]]:
        for place, task, taken in tasks:
            try:
                # A key of the task's data with the name of a control must not pass for an annotator's choice.
                item = {"id": task["id"]} if "id" in task else {}
                item |= {
                    f"data.{name}" if name in self.controls else name: cell
                    for name, cell in task["data"].items()
                }
                answers = [self._answer(one) for one in task.get("annotations") or () if self._is_human(one)]
            except (KeyError, TypeError, AttributeError):
                raise Refusal(
                    f"Row {place} is not a Label Studio task like the first. Export the project again."
                ) from None
            for answer in answers or [self._answer({})]:
                yield place, item | answer, taken // max(len(answers), 1)

    def notes(self) -> list[str]:
        count = len(self.accepted_in_bulk)
        return (
            [f"Annotations made from predictions in bulk are not labels: {count:,} left out."]
            if count
            else []
        )

    def _is_human(self, annotation: dict[str, Any]) -> bool:
        if by_machine(annotation):
            self.accepted_in_bulk.add(annotation.get("id"))
            return False
        return True

    def _answer(self, annotation: dict[str, Any]) -> dict[str, Any]:
        by = annotation.get("completed_by")
        answer = {
            "annotation_id": annotation.get("id"),
            "annotator": by.get("id") if isinstance(by, dict) else by,
            "lead_time": annotation.get("lead_time"),
            "updated_at": annotation.get("updated_at"),
            "skipped": annotation.get("was_cancelled"),
        }
        for result in annotation.get("result") or ():
            if result.get("type") in ("choices", "taxonomy", "rating"):
                self.controls[result["from_name"]] = None
                answer[result["from_name"]] = result["value"]
        return answer
