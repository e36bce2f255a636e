"""Ids and votes from the rows of a table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from schemas.base import NO_NAME, is_name
from schemas.files import FileOptions
from schemas.items import EARLIEST, LATEST, NewVote
from schemas.problem import explain
from service.base.chunks import Label, Marked, Vote
from service.base.spreadsheet import unguard
from service.base.wording import quoted
from service.loop.labels import as_vote
from service.tasks.forms import essence
from workers.readers.dates import iso_seconds
from workers.readers.empties import EmptyLabels
from workers.readers.labels import label_column
from workers.readers.table import Rows, Table, Target, may_hold, strings, values, words

_YES = {"true", "yes", "y", "1", "x", "skip", "skipped"}
_NO = {"false", "no", "n", "0", ""}
_ROUNDED = r"^\s*-?\d[.,]?\d*[eE]\+(1[1-9]|[2-9]\d)\s*$"
"""As a spreadsheet or a float keeps a long number."""
_BY_PEOPLE = {"export": "human", "prodigy": "accept"}
"""What the column `source` says in the rows whose label a person gave."""


class VoteReader:
    """Reads the columns that say which item got which label, from whom and when."""

    def __init__(
        self, table: Table, head: Rows, roles: dict[str, str], options: FileOptions, target: Target
    ) -> None:
        self._table, self._as_typed = table, options.as_typed
        self.column = {role: name for name, role in roles.items()}
        label = self.column.get("label")
        self._labels = label_column(table, head, self.column, "label", options, target)
        self._empties = EmptyLabels(table, options, target.task.marks_text)
        self._annotator: str = getattr(options, "annotator", None) or ""
        self._given: dict[tuple[str, str, float | None], tuple[int, Label | None]] = {}
        self._others = 0
        self.are_partial = table.origin == "prodigy" and label != "accept" and target.task.multi_label
        """Prodigy asks about one class a row."""

    def ids(self, rows: Rows) -> list[str]:
        if (name := self.column.get("id")) is None:
            return list(map(str, rows.places))
        cells = strings(column := rows.columns[name]).fill_null("")
        ids = cells.to_pylist()
        if self._table.is_guarded:
            ids = list(map(unguard, ids))
        elif self._table.is_sheet:
            ids = list(map(str.strip, ids))
        lost = (
            pc.match_substring_regex(cells, _ROUNDED)
            if may_hold(cells, b"+")
            else pa.repeat(False, len(cells))
        )
        if isinstance(column, pa.Array) and column.type == pa.float32():
            lost = pc.greater_equal(pc.abs(column), 2**24)
        if "exact_id" in self.column:
            exact = strings(rows.columns[self.column["exact_id"]]).fill_null("")
            # A batch sheet repeats, behind a prefix, each id that a spreadsheet would take for a number or a date.
            prefix = "id:" if self._table.origin == "batch" else ""
            ids = [cell.removeprefix(prefix) or id_ for cell, id_ in zip(exact.to_pylist(), ids, strict=True)]
            lost = pc.and_(lost, pc.equal(exact, ""))
        if not all(ids):
            raise rows.refusal(ids.index(""), name, "the id is empty. Fill it in, or remove the row.")
        if "\0" in "".join(ids):
            raise rows.refusal(list(map(is_name, ids)).index(False), name, f"the id {NO_NAME}.")
        if not self._as_typed and (index := pc.index(lost, True).as_py()) >= 0:
            fault = (
                f"the id {quoted(ids[index])} has lost digits, as a long number does in a spreadsheet or a float. "
                "Save the ids as text. If it stands as it was typed, set as_typed."
            )
            raise rows.refusal(index, name, fault, "as_typed")
        return ids

    def _cells(self, rows: Rows) -> list[Label | None]:
        if not self._labels:
            return [None] * len(rows.places)
        return self._empties.seen(self._labels.read(rows), rows.places)

    def marked_texts(self, rows: Rows) -> list[Marked | None]:
        return self._labels.marked_texts(rows) if self._labels else [None] * len(rows.places)

    def by_people(self, rows: Rows) -> list[bool]:
        if "source" not in self.column:
            return [True] * len(rows.places)
        wanted = _BY_PEOPLE[self._table.origin or ""]
        return [source.lower() == wanted for source in words(rows, self.column["source"])]

    def labels(self, rows: Rows) -> list[Label | None]:
        """Each row's label, if a person gave it."""
        labels = self._cells(rows)
        if "source" not in self.column:
            return labels
        kept = [label if counts else None for label, counts in zip(labels, self.by_people(rows), strict=True)]
        self._others += kept.count(None) - labels.count(None)
        return kept

    def votes(self, rows: Rows, *, anyones: bool = False) -> Iterator[tuple[int, Vote]]:
        """Each with the index of its row. With `anyones`, also the labels that no person gave."""
        labels = self._cells(rows) if anyones else self.labels(rows)
        annotators, times = (words(rows, self.column.get(role)) for role in ("annotator", "at"))
        skips, truths = self._marks(rows, "skipped"), self._marks(rows, "ground_truth")
        for index, id_ in enumerate(self.ids(rows)):
            label, skipped = labels[index], skips[index]
            if label is None and not skipped:
                continue
            # Label Studio keeps what was on the screen with a skip. In any other file, both is a slip.
            if skipped and label is not None and self._table.origin != "label-studio":
                raise rows.refusal(
                    index, self.column["skipped"], "the row is both labelled and skipped. Clear one."
                )
            try:
                at = _seconds(times[index])
            except ValueError:
                fault = (
                    f"{quoted(times[index])} is not an ISO 8601 time from {EARLIEST.year} to {LATEST.year}."
                )
                raise rows.refusal(index, self.column["at"], fault) from None
            name = (
                unguard(annotators[index]) if self._table.is_guarded else annotators[index]
            ) or self._annotator
            if name and not is_name(name):
                raise rows.refusal(index, self.column["annotator"], f"the annotator {NO_NAME}.")
            vote = Vote(id_, label, "label", name, at, ground_truth=truths[index])
            vote = replace(vote, label=None, kind="skip", ground_truth=False) if skipped else vote
            place, earlier = self._given.setdefault((id_, name, at), (rows.places[index], vote.label))
            if earlier != vote.label and not self.are_partial and essence(earlier) != essence(vote.label):
                fault = (
                    f"{quoted(id_)} has another label in row {place}. Keep one row, with all its classes in one cell, "
                    'or tell the two apart in a column "annotator" or "at".'
                )
                raise rows.refusal(index, self.column.get("label") or self.column["skipped"], fault)
            yield index, vote

    def listed_votes(self, rows: Rows) -> list[Vote]:
        """From a column that holds each item's votes as the API takes them."""
        name, votes = self.column["votes"], []
        for index, (id_, cell) in enumerate(zip(self.ids(rows), values(rows.columns[name]), strict=True)):
            listed = cell if isinstance(cell, list) else [cell] if cell else []
            try:
                votes += [as_vote(id_, NewVote.model_validate(_filled(vote))) for vote in listed]
            except ValidationError as error:
                raise rows.refusal(index, name, f"{explain(error, 'vote')}.", "ignore_columns") from None
        return votes

    def _marks(self, rows: Rows, role: str) -> list[bool]:
        if role not in self.column:
            return [False] * len(rows.places)
        marks = words(rows, self.column[role])
        for index, mark in enumerate(marks):
            if mark.lower() not in _YES and mark.lower() not in _NO:
                raise rows.refusal(index, self.column[role], f"{quoted(mark)} is neither yes nor no.")
        return [mark.lower() in _YES for mark in marks]

    def finish(self) -> None:
        if self._labels:
            self._labels.finish()
            self._empties.finish()
        if self._others:
            wanted = f"{quoted(self.column['source'])} is not {quoted(_BY_PEOPLE[self._table.origin or ''])}"
            self._table.notes.append(f"Labels in rows whose {wanted} were left out: {self._others:,}.")


def _filled(vote: Any) -> Any:
    """Parquet gives every vote each field that any has."""
    return {name: cell for name, cell in vote.items() if cell is not None} if isinstance(vote, dict) else vote


def _seconds(cell: str) -> float | None:
    if not cell:
        return None
    seconds = float(cell) if re.fullmatch(r"\d{9,10}(\.\d+)?", cell) else iso_seconds(cell)
    if not EARLIEST.timestamp() <= seconds < LATEST.timestamp():
        raise ValueError(cell)
    return seconds
