"""Settling the type of each feature column on the evidence of the whole file."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.dates import read_dates
from workers.readers.numbers import Notation, gaps, read_numbers
from workers.readers.table import Rows, Table, strings

_FEW = 20
"""A column with no more values than this can be learnt from as categories."""
_SAMPLE = 2_000


def is_prose(cells: list[str]) -> bool:
    """Several words a cell, and few cells alike. Scripts without spaces count a word for two characters."""
    if not cells:
        return False
    words = np.mean(
        [len(cell.split()) + sum(letter >= "\u0e00" for letter in cell) / 2 for cell in cells[:200]]
    )
    variety = len(set(cells)) / len(cells)
    return bool((words >= 2.5 and variety > 0.5) or (words >= 5 and len(set(cells)) > _FEW))


def not_a(kind: str, rows: Rows, index: int, name: str) -> Refusal:
    return rows.refusal(
        index,
        name,
        f"{quoted(strings(rows.columns[name])[index])} is not a {kind}, as the column's other cells are. "
        "Correct it, or name it in missing_values. If the column holds categories, name it in "
        "category_columns in the pool's first file.",
        "missing_values",
    )


@dataclass
class Evidence:
    numbers: int = 0
    total: float = 0
    dates: int = 0
    words: int = 0
    """Cells that are neither numbers nor gaps."""
    distinct_numbers: set[float] = field(default_factory=set)
    sample: list[str] = field(default_factory=list)
    stray: Refusal | None = None

    def add(self, rows: Rows, name: str, notation: Notation) -> None:
        if self.words > 10 * _SAMPLE > 10 * (self.numbers + self.dates):
            return
        numbers, strays = read_numbers(rows, name, notation)
        finite = np.isfinite(numbers)
        numbers = numbers if finite.all() else numbers[finite]
        self.numbers += len(numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(numbers.sum(dtype=np.float64))
        if len(self.distinct_numbers) <= _FEW:
            self.distinct_numbers.update(np.unique(numbers)[: _FEW + 1].tolist())
        if len(strays):
            self.words += len(strays)
            self.stray = self.stray or not_a("number", rows, int(strays[0]), name)
            self.dates += int(np.isfinite(read_dates(rows, name, notation)[0]).sum())
            cells = strings(rows.columns[name])
            kept = cells.filter(pa.array(~gaps(cells, notation)))[: _SAMPLE - len(self.sample)]
            self.sample += pc.utf8_slice_codeunits(kept, 0, 300).to_pylist()

    @property
    def mean(self) -> float:
        mean = self.total / max(self.numbers, 1)
        return mean if np.isfinite(mean) else 0

    def role(self) -> str:
        """`number`, `date`, `category` or `prose`; `name` if no two cells are alike, and `empty` if none is filled."""
        if not self.words:
            return "number" if self.numbers else "empty"
        if self.dates == self.words and not self.numbers:
            return "date"
        is_measure = len(self.distinct_numbers) > _FEW or any(number % 1 for number in self.distinct_numbers)
        if self.stray and is_measure and self.numbers >= (3 if self.words == 1 else 9) * self.words:
            raise self.stray
        if is_prose(self.sample):
            return "prose"
        distinct = len(set(self.sample))
        return "name" if distinct > _FEW and distinct > 0.95 * len(self.sample) else "category"


def survey(table: Table, names: list[str], notation: Notation) -> dict[str, Evidence]:
    evidence = {name: Evidence() for name in names}
    for rows in table.batches() if names else ():
        for name in names:
            evidence[name].add(rows, name, notation)
    return evidence
