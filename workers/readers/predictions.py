"""Predictions from the rows of a table: of a file of their own, or beside the items."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from schemas.files import FileOptions, PredictionFileOptions
from schemas.problem import Refusal
from service.base.chunks import Answer, Marked, Predicted, Shown, Vote
from service.base.wording import quoted
from service.tasks.spelling import Known
from workers.readers import spans
from workers.readers.label_roles import id_role, settle_origin
from workers.readers.labels import label_column
from workers.readers.names import (
    LIKELY_LABELS,
    NOT_LABELS,
    column_called,
    given_roles,
    is_unnamed,
    named,
    no_telling,
    usual,
)
from workers.readers.numbers import Notation, decimal_mark, read_numbers
from workers.readers.table import Rows, Table, Target, key, spell, values, words
from workers.readers.votes import VoteReader


class PredictionColumns:
    """Reads the columns whose roles are `prediction`, `confidence`, `scores` and, one for each class, `score`."""

    def __init__(
        self, table: Table, head: Rows, roles: dict[str, str], options: FileOptions, target: Target
    ) -> None:
        self._column = {role: name for name, role in roles.items()}
        self._by_class = [name for name, role in roles.items() if role == "score"]
        self._labels = label_column(table, head, self._column, "prediction", options, target)
        numeric = [head.columns[name] for name, role in roles.items() if role in ("confidence", "score")]
        # A confidence of 0,875 or 1.000 is never in the thousands.
        mark = decimal_mark(numeric, True, None) or "."
        self._notation = Notation(mark, None, tuple(options.missing_values))

    def _numbers(self, rows: Rows, name: str, low: float, high: float, what: str) -> np.ndarray:
        numbers, strays = read_numbers(rows, name, self._notation)
        for index in np.union1d(strays, np.flatnonzero((numbers < low) | (numbers > high)))[:1].tolist():
            cell = spell(values(rows.columns[name])[index])
            fault = f"{quoted(cell)} is not {what}. Correct it, or name the column in ignore_columns."
            raise rows.refusal(index, name, fault)
        return numbers

    def _scores(self, rows: Rows) -> list[dict[str, float] | None] | None:
        if self._by_class:
            columns = [self._numbers(rows, name, -1e30, 1e30, "a score").tolist() for name in self._by_class]
            return [
                {name: score for name, score in zip(self._by_class, row, strict=True) if score == score}
                for row in zip(*columns, strict=True)
            ]
        if (name := self._column.get("scores")) is None:
            return None
        found = []
        for index, cell in enumerate(values(rows.columns[name])):
            if (scores := _by_class(cell)) is None and cell not in (None, ""):
                fault = f'{quoted(spell(cell))} is not a number for each class, as in {{"a": 0.9}}.'
                raise rows.refusal(index, name, fault)
            found.append(scores)
        return found

    def read(self, rows: Rows, source: str, ids: list[str]) -> Predicted:
        confidence = np.full(len(ids), np.nan)
        if name := self._column.get("confidence"):
            confidence = self._numbers(rows, name, 0, 1, "a confidence, from 0 to 1 or 0% to 100%")
        labels = self._labels.read(rows) if self._labels else [None] * len(ids)
        return Predicted(source, ids, labels, confidence, self._scores(rows))

    def marked_texts(self, rows: Rows) -> list[Marked | None]:
        return self._labels.marked_texts(rows) if self._labels else [None] * len(rows.places)

    def finish(self) -> None:
        if self._labels:
            self._labels.finish()


def _by_class(cell: Any) -> dict[str, float] | None:
    """From an object, also as JSON in a cell. Parquet gives every row each class that any has."""
    with suppress(ValueError, TypeError, OverflowError):
        scores = dict(json.loads(cell) if isinstance(cell, str) else cell)
        given = {str(name): float(score) for name, score in scores.items() if score is not None}
        if all(map(math.isfinite, given.values())):
            return given
    return None


def _roles(table: Table, head: Rows, options: PredictionFileOptions, target: Target) -> dict[str, str]:
    if (origin := settle_origin(table, head)) in ("label-studio", "argilla"):
        raise Refusal(
            "The file is an annotation tool's export, and its answers are people's. Upload it as labels. "
            "Connecting a Label Studio project brings in its predictions."
        )
    roles = {named(table, name, "ignore_columns"): "ignored" for name in options.ignore_columns}
    roles |= given_roles(table, options, "id", "text", "confidence")
    roles |= dict.fromkeys(given_roles(table, options, "label"), "prediction")
    roles |= {named(table, name, "score_columns"): "score" for name in options.score_columns}
    earlier = {
        column_called(table.names, name): role for name, role in target.like.get("columns", {}).items()
    }

    def free() -> list[str]:
        return [name for name in table.names if name not in roles]

    def settle(role: str, name: str | None) -> None:
        if name and role not in roles.values():
            roles[name] = role

    def as_before(role: str) -> str | None:
        return next((name for name in free() if earlier.get(name) == role), None)

    if "id" not in roles.values():
        settle("id", id_role(free(), head, as_before("id"), need_label=True))
    if origin in ("batch", "export"):
        settle("exact_id", column_called(free(), "exact_id"))
    for role in ("text", "scores", "confidence"):
        if role not in roles.values():
            settle(role, as_before(role) if role == "text" and as_before(role) else usual(free(), role))
    if not {"prediction", "score"} & set(roles.values()):
        rest = [name for name in free() if key(name) not in NOT_LABELS and not is_unnamed(name)]
        by_class = [name for name in rest if name in Known(target.classes)]
        likely = [name for name in rest if key(name) in LIKELY_LABELS] or rest
        marking = spans.find(head, rest) if target.task.marks_text and not usual(rest, "prediction") else None
        if name := usual(rest, "prediction") or marking or usual(rest, "label"):
            roles[name] = "prediction"
        elif by_class[1:]:
            roles |= dict.fromkeys(by_class, "score")
        elif "scores" not in roles.values():
            if len(likely) != 1:
                spans.refuse_in(head, likely)
                raise no_telling(
                    "label", table.names, " For a column of scores for each class, set score_columns."
                )
            roles[likely[0]] = "prediction"
    if not {"id", "text"} & set(roles.values()):
        raise no_telling("id", table.names)
    return roles


def prediction_chunks(
    table: Table, source: str, options: PredictionFileOptions, target: Target
) -> Iterator[Predicted]:
    """Without the rows that predict nothing."""
    roles = _roles(table, head := table.head(), options, target)
    table.report["columns"] = dict.fromkeys(table.names, "ignored") | roles
    reader, columns = (
        VoteReader(table, head, roles, options, target),
        PredictionColumns(table, head, roles, options, target),
    )
    del head
    count = blank = 0
    for rows in table.batches():
        chunk = columns.read(rows, source, reader.ids(rows))
        kept = list(filter(chunk.says, range(len(chunk.ids))))
        count, blank = count + len(chunk.ids), blank + len(chunk.ids) - len(kept)
        answers = None
        if name := reader.column.get("text"):
            texts, has_ids = words(rows, name), "id" in reader.column
            marked = columns.marked_texts(rows)
            answers = [
                Answer(
                    Vote(chunk.ids[at], chunk.labels[at]),
                    rows.places[at],
                    Shown((name, texts[at]) if texts[at] else None),
                    id_kind="item" if has_ids else "row",
                    marked=marked[at],
                )
                for at in kept
            ]
        if kept:
            yield chunk.take(kept, answers)
    columns.finish()
    if blank:
        table.notes.append(f"Rows that have no prediction were left out: {blank:,} of {count:,}.")
