"""Empty labels. One says that nothing applies, but doccano also writes it for a text that nobody has seen.

Annotators work in order, so unseen texts come as a run, where real empty labels are scattered among the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, lgamma

from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.chunks import Label
from workers.readers.table import Table

_CHANCE_AT_AN_END, _CHANCE_WITHIN = 1e-4, 1e-12
"""A run that is less likely is refused. Within a file, one document's sentences make long runs of their own."""
_DOCCANOS = "Comments"
"""A field of every row that doccano exports."""
_SHORTEST, _ALL = 10, 50
"""The shortest run that is refused; and the same in a file that has no other labels to judge it by."""


@dataclass
class _Run:
    first: int = 0
    last: int = 0
    length: int = 0


class EmptyLabels:
    def __init__(self, table: Table, options: FileOptions, marks_text: bool) -> None:
        self._table, self._last_seen, self._marks_text = table, options.last_seen_row, marks_text
        self._empty = self._others = 0
        self._opening = self._longest = self._current = _Run()

    def seen(self, labels: list[Label | None], places: Sequence[int]) -> list[Label | None]:
        """The labels of the next rows, but for the empty ones past `last_seen_row`."""
        if self._last_seen is not None:
            pairs = zip(labels, places, strict=True)
            return [None if label == [] and place > self._last_seen else label for label, place in pairs]
        for label, place in zip(labels, places, strict=True):
            run = self._current
            if label == []:
                self._empty += 1
                run.first, run.last, run.length = run.first if run.length else place, place, run.length + 1
                self._longest = run if run.length > self._longest.length else self._longest
            elif label is not None:
                self._others += 1
                self._current = _Run() if run.length or run is self._opening else run
        return labels

    def _chance(self, run: _Run) -> float:
        """That so many given rows would all be empty, were the file shuffled."""
        empty, rows = self._empty + 1, self._empty + self._others + 1
        return exp(lgamma(empty) - lgamma(empty - run.length) - lgamma(rows) + lgamma(rows - run.length))

    def _implausible(self) -> _Run | None:
        if not self._others:
            return self._current if self._empty >= _ALL else None
        bounds = [(run, _CHANCE_AT_AN_END) for run in (self._current, self._opening)]
        bounds.append((self._longest, _CHANCE_WITHIN / (self._others + 1)))
        return next(
            (run for run, least in bounds if run.length >= _SHORTEST and self._chance(run) < least), None
        )

    def finish(self) -> None:
        """Files of a known origin, and those of tags, have no empty label for what nobody has seen."""
        if not self._empty or self._table.origin or "tokenised" in self._table.report:
            return
        meaning = "no spans" if self._marks_text else "no class"
        # Any other file may be sorted, or answer a ranked batch.
        if _DOCCANOS in self._table.names and (run := self._implausible()):
            if run is self._current:
                unseen = "set last_seen_row to the last row that was seen, or to 0 for none"
            else:
                unseen = 'remove them, or name "[]" in missing_values to leave out every empty label'
            raise Refusal(
                f"Rows {run.first} to {run.last} all have an empty label, as doccano writes for texts that nobody "
                f"has seen. If nobody has, {unseen}. If they do have {meaning}, set last_seen_row to the file's last "
                "row, or any number past it.",
                field="last_seen_row",
            )
        self._table.notes.append(
            f"Rows with an empty list count as labelled, with {meaning}: {self._empty:,}. If nobody has seen them, "
            'name "[]" in missing_values, or set last_seen_row.'
        )
