"""What every tabular format is opened as: named columns that can be read in batches, more than once."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from schemas.problem import Refusal
from service.base import wording
from service.base.wording import quoted
from service.tasks import Task

CHUNK_ROWS = 10_000
CHUNK_BYTES = 32 * 2**20

T = TypeVar("T")
Column: TypeAlias = pa.Array | list[Any]
"""A list holds JSON values, which need not share a type."""


@dataclass(frozen=True)
class Target:
    """The pool that a file is for."""

    task: Task
    classes: Sequence[str] = ()
    like: dict[str, Any] = field(default_factory=dict)
    """The report of its first file, whose columns keep their roles, types and order."""
    texts_among: Callable[[Collection[str]], set[str]] = lambda cells: set()
    """Picks out the cells that are the texts of its items."""

    @property
    def is_blank(self) -> bool:
        """Nothing but the default task says that it is for classes."""
        return not (self.classes or self.like or self.task.multi_label)


@dataclass(frozen=True)
class Rows:
    places: Sequence[int]
    columns: dict[str, Column]
    fraction: float
    """How much of the file has been read."""

    def first(self, name: str) -> Any:
        """The column's first cell that is not empty, or None."""
        return next(iter(filled(self.columns[name], 1)), None)

    def take(self, indices: Sequence[int]) -> "Rows":
        columns = {
            name: [column[at] for at in indices]
            if isinstance(column, list)
            else column.take(pa.array(indices, pa.int64()))
            for name, column in self.columns.items()
        }
        return Rows([self.places[at] for at in indices], columns, self.fraction)

    def refusal(self, index: int, name: str, fault: str, option: str | None = None) -> Refusal:
        """`option` is the one that settles it."""
        return Refusal(f"Row {self.places[index]}, column {quoted(name)}: {fault}", field=option)


@dataclass(frozen=True)
class Table:
    names: list[str]
    batches: Callable[[], Iterator[Rows]]
    report: dict[str, Any]
    is_sheet: bool = False
    """People type into it, so spaces around an id mean nothing."""
    controls: list[str] | None = None
    """The columns that hold annotators' choices, where the format tells."""
    has_given_ids: bool = False
    """The `id` of a tool's export is one that came with each record, and not the tool's own number."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """For a column of class numbers, where the format tells."""
    typed_in: Callable[[str], set[str]] | None = None
    """The cells of a workbook's column that are numbers, dates or truth values, and so not as they were typed."""

    @property
    def notes(self) -> list[str]:
        return self.report["notes"]

    @property
    def origin(self) -> str | None:
        """A tool's name, or our own `batch` sheet or `export`."""
        return self.report.get("origin")

    @property
    def is_guarded(self) -> bool:
        return self.is_sheet and self.origin in ("batch", "export")

    def head(self) -> Rows:
        head = next(self.batches(), None)
        if head is None:
            raise Refusal(f"The file has the columns {listed(self.names)}, but no rows.")
        return head


def is_full(rows: int, size: int) -> bool:
    return rows == CHUNK_ROWS or size >= CHUNK_BYTES


def batched(things: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists of at most a chunk's rows, and about its bytes."""
    batch: list[T] = []
    total = 0
    for thing in things:
        batch.append(thing)
        total += size(thing)
        if is_full(len(batch), total):
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def rows_per_chunk(row_bytes: float) -> int:
    return max(1, min(CHUNK_ROWS, int(CHUNK_BYTES / max(row_bytes, 1))))


def key(name: str) -> str:
    """A column's name, however it was capitalised and spaced."""
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s_-]+", "_", plain.strip().casefold())


def listed(names: Sequence[str], most: int = 20) -> str:
    return wording.listed(names, most, quoted)


def spell(value: Any) -> str | None:
    """A typed cell as a person would write it: 1.0 is `1`, and NaN is a gap."""
    match value:
        case None | str():
            return value
        case float() if math.isnan(value):
            return None
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case datetime() if value.time() == time() and not value.tzinfo:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def values(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def strings(column: Column) -> pa.Array:
    if isinstance(column, pa.Array) and (pa.types.is_string(column.type) or pa.types.is_integer(column.type)):
        return pc.cast(column, pa.string())
    return pa.array([spell(value) for value in values(column)], pa.string())


def may_hold(cells: pa.Array, mark: bytes) -> bool:
    """False if none of these strings does. Far quicker than a search by cell."""
    return mark in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()


def words(rows: Rows, name: str | None) -> list[str]:
    if name is None:
        return [""] * len(rows.places)
    return [cell.strip() for cell in strings(rows.columns[name]).fill_null("").to_pylist()]


def filled(column: Column, most: int) -> list[Any]:
    """The first cells that are not empty."""
    if isinstance(column, pa.Array):
        column = column.drop_null()
        if pa.types.is_string(column.type):
            column = column.filter(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
        column = column[:most].to_pylist()
    return [cell for cell in column if cell not in (None, "") and cell == cell][:most]
