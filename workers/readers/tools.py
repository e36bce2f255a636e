"""Annotation tools' JSON exports, flattened to the shape of a CSV export: one row for each annotator's answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from schemas.problem import Refusal
from service.connectors.label_studio.records import (
    BATCH_KEY,
    ITEM_KEY,
    OURS,
    annotators_of,
    by_machine,
    confidence_of,
)

Json = dict[str, Any]
OWN_COLUMNS = {
    "label-studio": {"updated_at": "at", ITEM_KEY: "exact_id", "ground_truth": "ground_truth"}
    | dict.fromkeys(("annotation_id", "created_at", "lead_time", "agreement", BATCH_KEY), "ignored"),
    "argilla": {},
    "prodigy": {"answer": "source", "_annotator_id": "annotator"}
    | dict.fromkeys(("_input_hash", "_task_hash", "_view_id", "_session_id", "_timestamp"), "ignored"),
}
"""The roles of the columns that each tool adds. A task that we imported carries its item's id."""
FLAT_NOTE = "Only Label Studio's JSON export shows skips, and which annotations were made from predictions."
USUAL_CONTROLS = ("label", "labels", "choice", "sentiment", "intent", "taxonomy")
"""As Label Studio's templates name them."""


def tool_of(record: Json) -> str | None:
    if record.keys() & {"text", "image", "vector", "views"}:
        return None
    is_bare = record.keys() <= {"id", "data", "meta", "predictions"}
    if isinstance(record.get("data"), dict) and ("annotations" in record or is_bare):
        return "label-studio"
    return "argilla" if all(isinstance(record.get(name), dict) for name in ("fields", "responses")) else None


def _is_span(result: Json) -> bool:
    """A region may have been left without a label."""
    return (
        result.get("type") == "labels" and "start" in result["value"] and bool(result["value"].get("labels"))
    )


def predicted_spans(tasks: Iterable[tuple[int, Any, int]]) -> Iterator[tuple[int, Any, int]]:
    """The last prediction on each of Label Studio's tasks that is not our own. Rows are told by their text."""
    for place, task, taken in tasks:
        try:
            made = [one for one in task.get("predictions") or () if isinstance(one, dict)]
            for one in [one for one in made if not str(one.get("model_version")).startswith(OURS)][-1:]:
                data = {
                    name: cell
                    for name, cell in task["data"].items()
                    if name != "id" and isinstance(cell, str)
                }
                spans = [result["value"] for result in one.get("result") or () if _is_span(result)]
                yield place, data | {"prediction": spans, "confidence": confidence_of(one)}, taken
        except (KeyError, TypeError, AttributeError):
            raise Refusal(f"Row {place} is not a label-studio record like the first. Export again.") from None


@dataclass
class Export:
    tool: str
    of_spans: bool
    controls: dict[str, None] = field(default_factory=dict)
    """The controls that offer choices, or else those that mark spans, in the order met."""
    has_others: bool = False
    """Controls of the other kind were met."""
    accepted_in_bulk: set[Any] = field(default_factory=set)
    has_given_ids: bool = True

    def rows(self, records: Iterable[tuple[int, Any, int]]) -> Iterator[tuple[int, Any, int]]:
        flatten: Callable[[Json], list[Json]] = self._task if self.tool == "label-studio" else self._record
        for place, record, taken in records:
            try:
                rows = flatten(record)
            except (KeyError, TypeError, AttributeError):
                raise Refusal(
                    f"Row {place} is not a {self.tool} record like the first. Export again."
                ) from None
            for row in rows:
                yield place, row, taken // len(rows)

    def notes(self) -> list[str]:
        count = len(self.accepted_in_bulk)
        return (
            [f"Annotations made from predictions in bulk are not labels: {count:,} left out."]
            if count
            else []
        )

    def _task(self, task: Json) -> list[Json]:
        # A key of the task's data with the name of a control must not pass for an annotator's choice.
        item = {"id": task["id"]} if "id" in task else {}
        self.has_given_ids &= "id" in task["data"]
        item |= {
            f"data.{name}" if name in self.controls or name == "ground_truth" else name: cell
            for name, cell in task["data"].items()
        }
        annotations = sorted(task.get("annotations") or (), key=lambda one: one.get("id") or 0)
        self.accepted_in_bulk |= {one.get("id") for one in annotations if by_machine(one)}
        pairs = zip(annotations, annotators_of(annotations), strict=True)
        answers = [self._annotation(one, name) for one, name in pairs if not by_machine(one)]
        return [item | answer for answer in answers or [self._annotation({}, "")]]

    def _annotation(self, annotation: Json, annotator: str) -> Json:
        answer: Json = {
            "annotator": annotator,
            "updated_at": annotation.get("updated_at"),
            "skipped": annotation.get("was_cancelled"),
            "ground_truth": annotation.get("ground_truth"),
        }
        # Whoever marked nothing has said that there is nothing. The first pass finds the controls for the second.
        answer |= {name: [] for name in self.controls if self.of_spans and annotation}
        for result in annotation.get("result") or ():
            if not ((is_span := _is_span(result)) or result.get("type") in ("choices", "taxonomy", "rating")):
                continue
            if is_span != self.of_spans:
                self.has_others = True
                continue
            self.controls[name := str(result["from_name"])] = None
            if is_span:
                answer.setdefault(name, []).append(result["value"])
            else:
                answer[name] = result["value"]
        return answer

    def _record(self, record: Json) -> list[Json]:
        """Argilla's. Its suggestions are a model's, and a draft is not yet an answer."""
        item = {"id": record["id"]} | {f"fields.{name}": cell for name, cell in record["fields"].items()}
        item |= {name: record[name] for name in ("metadata", "vectors") if record.get(name)}
        by_user: dict[Any, Json] = {}
        for question, responses in record["responses"].items():
            for response in responses or ():
                if response.get("status", "submitted") == "submitted":
                    self.controls[f"responses.{question}"] = None
                    by_user.setdefault(response.get("user_id"), {})[f"responses.{question}"] = response[
                        "value"
                    ]
        return [item | {"annotator": user} | answer for user, answer in (by_user or {None: {}}).items()]
