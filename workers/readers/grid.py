"""Finding the table in a grid of cells, such as a CSV file or a sheet: its header, and the rows that count."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.files import FileOptions
from schemas.problem import Refusal
from schemas.settings import within_limit
from service.base.wording import quoted
from workers.readers.names import LIKELY_LABELS, USUAL_NAMES, asked_for, expected
from workers.readers.numbers import GAPS
from workers.readers.table import Rows, is_full, key, listed, strings

HEAD_ROWS = 100
_NOT_FEATURES = 16
"""Columns allowed beyond the limit on features: an id, a label, an index."""
_TOTAL = re.compile(r"(Grand [Tt]otal|Totals?|TOTALS?|Sum|SUM|Summe|Gesamt):?")
_NEVER_VALUES = USUAL_NAMES["id"] | USUAL_NAMES["label"] | {"text"}
"""A class may be called `question` or `review`, but hardly one of these."""
_HEADINGS = {
    *_NEVER_VALUES,
    *LIKELY_LABELS,
    "comment",
    "comments",
    "description",
    "feedback",
    "name",
    "title",
}
"""Words that tell a heading such as "Customer feedback" from a short text."""
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class Header:
    names: list[str]
    skip: int
    """Rows before the first item."""
    notes: list[str]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def check_width(columns: int) -> None:
    if columns > _NOT_FEATURES:
        within_limit(
            "max_columns", columns - _NOT_FEATURES, f"Features in the file's {columns:,} columns, at least"
        )


def extent(row: Sequence[str]) -> int:
    """Cells up to the last that holds anything."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def find_header(head: list[list[str]], options: FileOptions) -> Header:
    if not any(map(extent, head)):
        raise Refusal("The file is empty.")
    if options.header_row is None:
        at = _first_row(head, expected(options))
        is_header = _is_header(head[at], head[at + 1 :], options)
    else:
        at, is_header = max(options.header_row - 1, 0), options.header_row > 0
    if is_header and (at >= len(head) or not extent(head[at])):
        raise Refusal(
            f"Row {at + 1} is empty. Set header_row to the row that names the columns.", field="header_row"
        )
    notes = []
    if any(map(extent, head[:at])):
        notes.append(f"The table starts in row {at + 1}; what stands above it was left out.")
    if is_header:
        cells = head[at][: extent(head[at])]
        names = [cell.strip() or f"Unnamed: {number}" for number, cell in enumerate(cells)]
    else:
        names = [f"column_{number + 1}" for number in range(max(map(extent, head[at:])))]
        notes.append(
            f"Row {at + 1} was read as an item, and the columns numbered. If it is a header, set header_row."
        )
    check_width(len(names))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise Refusal(f"Row {at + 1} names a column twice: {listed(twice)}. Rename or remove one.")
    return Header(names, at + is_header, notes)


def _first_row(head: list[list[str]], known: set[str]) -> int:
    """The first row that is not a title, a comment or empty."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in head]
    typical = median_high(count for count in counts if count)
    hits = [sum(key(cell) in known for cell in row) for row in head[:20]]
    is_wide = [extent(row) > typical / 2 and not row[0].startswith("# ") for row in head]
    first = is_wide.index(True) if True in is_wide else next(at for at, count in enumerate(counts) if count)
    # Below a row that could be the header, one usual name may be no more than an item's value.
    named = [
        at
        for at, count in enumerate(hits)
        if count > 1 or (count and (at <= first or not counts[at - 1] or counts[at] > max(counts[:at])))
    ]
    # A title may be a usual name too, such as "Labels".
    return next((at for at in named if is_wide[at]), named[0] if named else first)


def _is_header(row: list[str], below: list[list[str]], options: FileOptions) -> bool:
    """A header's cells are unlike those below them. Where they may be either, the row is kept as an item."""
    items = [item for item in below if item != row]
    columns = [
        (cell.strip(), [one for item in items if (one := "".join(item[at : at + 1]).strip())])
        for at, cell in enumerate(row)
        if cell.strip()
    ]
    cells, known = [cell for cell, _ in columns], expected(options)
    if asked_for(options) & set(map(key, cells)):
        return True
    names = [(key(cell), column) for cell, column in columns if key(cell) in known and cell not in column]
    is_sentence = len(cells) <= 2 and any(len(cell.split()) > 4 or "://" in cell for cell in cells)
    if names[1:] or any(name in _NEVER_VALUES or not is_sentence for name, _ in names):
        return True
    numbers = list(filter(is_number, cells))
    if len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]:
        return True  # As pandas names the columns of a bare matrix.
    if row in below and not numbers and len(cells) > 1:
        return True  # Files that were joined.
    if 2 * len(numbers) >= len(cells) or is_sentence:
        return False
    if any(cell in column for cell, column in columns):
        # A column may be named after one of its values, as `smoker` is. Then only a name above numbers tells.
        return not numbers and any(
            cell[0].isalpha() and cell.lower() not in GAPS and column and all(map(is_number, column))
            for cell, column in columns
        )
    words = [(cell, column) for cell, column in columns if column and not is_number(cell)]
    if any(_is_another_kind(*pair) for pair in words) or not any(column for _, column in columns):
        return True
    # A rare class or a short text stands out too, so phrases need more to show for them.
    has_phrase = any(" " in cell for cell in cells)
    is_heading = len(cells) > 2 or not _HEADINGS.isdisjoint(key(" ".join(cells)).split("_"))
    if any(_stands_out(*pair) for pair in words) and (is_heading or not has_phrase):
        return True
    if numbers or has_phrase:
        return False
    if len(cells) > 1:
        return True
    raise Refusal(
        f"There is no telling whether {listed(cells)} names the column or is an item. "
        "Set header_row to 1 if it is a header, or to 0.",
        field="header_row",
    )


def _repeats(column: list[str]) -> bool:
    return 2 * len(set(column)) <= len(column)


def _is_another_kind(cell: str, column: list[str]) -> bool:
    """A word above numbers, codes or phrases, or one that is written as none of the classes below it is."""

    def form(text: str) -> tuple[bool, bool]:
        return text[0].isupper(), " " in text

    def lacks_what_most_have(pattern: str) -> bool:
        having = sum(bool(re.search(pattern, one)) for one in column)
        return not re.search(pattern, cell) and 2 * having > len(column)

    return (
        2 * sum(map(is_number, column)) > len(column)
        or any(map(lacks_what_most_have, (r"\d", r"\s")))
        or (_repeats(column) and form(cell) not in map(form, column))
    )


def _stands_out(cell: str, column: list[str]) -> bool:
    """It is far shorter than the cells below it, or stands once above some that repeat."""
    lengths = list(map(len, column))
    return _repeats(column) or (2 * len(cell) < median_high(lengths) and len(cell) < min(lengths))


def grid_batches(
    rows: Iterable[tuple[int, list[str]]], header: Header, fraction: Callable[[], float]
) -> Iterator[Rows]:
    """Batches from numbered rows. A short row ends in empty cells."""
    width, size = len(header.names), 0
    places: list[int] = []
    cells: list[str] = []  # in one list, since a list for each row keeps the garbage collector busy

    def batch() -> Iterator[Rows]:
        columns = [pa.array(cells[at::width], pa.string()) for at in range(width)]
        return without_filler(np.array(places), columns, header, fraction())

    for place, row in rows:
        if not row:
            continue
        if len(row) > width and (count := extent(row)) > width:
            raise Refusal(
                f"Row {place} has {count} cells under {width} column names, the last being "
                f"{quoted(row[count - 1])}. Name that column, or put quotes around a cell that holds the delimiter.",
                field="delimiter",
            )
        places.append(place)
        cells += row if len(row) == width else (row + [""] * width)[:width]
        size += len("".join(row)) + 60 * width
        if is_full(len(places), size):
            yield from batch()
            places, cells, size = [], [], 0
    if places:
        yield from batch()


def without_filler(
    places: np.ndarray, columns: list[pa.Array], header: Header, fraction: float
) -> Iterator[Rows]:
    """The rows, if any, that are neither empty nor the header again, as it stands in files that were joined."""
    if len(columns) > 1:
        filler = _rows_equal(columns, [""] * len(columns)) | _rows_equal(columns, header.names)
        if filler.any():
            places, columns = places[~filler], [column.filter(~filler) for column in columns]
    if len(places):
        yield Rows(places.tolist(), dict(zip(header.names, columns, strict=True)), fraction)


def without_total(batches: Iterator[Rows], notes: list[str]) -> Iterator[Rows]:
    """Without the row of sums that often ends a sheet."""
    last = None
    for rows in batches:
        if last:
            yield last
        last = rows
    if last and _ends_in_total(last):
        if (note := f"Row {last.places[-1]} holds totals, and was left out.") not in notes:
            notes.append(note)
        last = last.take(range(len(last.places) - 1)) if len(last.places) > 1 else None
    if last:
        yield last


def _ends_in_total(rows: Rows) -> bool:
    columns = [strings(column) for column in rows.columns.values()]
    last = [(one, cell) for one in columns if (cell := one[-1].as_py().strip())]
    if len(last) < 2:
        return False
    (column, word), *sums = last
    if not (_TOTAL.fullmatch(word) and all(re.fullmatch(r"\W*\d[\d\W]*", cell) for _, cell in sums)):
        return False
    return pc.sum(pc.equal(pc.utf8_trim_whitespace(column), word)).as_py() == 1


def _rows_equal(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        trimmed = pc.utf8_trim(column, " \t\xa0\ufeff")
        equal &= pc.equal(trimmed, "" if cell.startswith("Unnamed: ") else cell).to_numpy(
            zero_copy_only=False
        )
        if not equal.any():
            break
    return equal
