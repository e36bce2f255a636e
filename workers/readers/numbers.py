"""Numbers, dates and vectors from cells, however people write them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.settings import within_limit
from workers.readers.table import Column, Rows, quoted, strings

_GAPS = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "unknown", "<na>", "\\n"]
_GAPS += ["?", "-", "--", "–", "—", ".", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"]
_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 or 1.234: a thousand and more to some, and little over one to others."""
_POINTED = r"^[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?|\d*\.\d+([eE][+-]?\d+)?)$"
_COMMAED = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+(,\d*)?|\d*,\d+([eE][+-]?\d+)?)$"


@dataclass(frozen=True)
class Notation:
    decimal: str | None
    """None when the file does not tell."""
    missing: tuple[str, ...] = ()


def is_typed_number(column: Column) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return isinstance(column, pa.Array) and any(kind(column.type) for kind in kinds)


def decimal_mark(columns: Iterable[Column]) -> str | None:
    """The mark of most of the cells that can be read only one way."""
    texts = [strings(column[:200]) for column in columns if not is_typed_number(column)]
    cells = _bare(pa.concat_arrays([pa.array([], pa.string()), *texts]))
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _EITHER)))
    points, commas = (_matches(cells, pattern).sum() for pattern in (_POINTED, _COMMAED))
    return None if points == commas else "." if points > commas else ","


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _bare(cells: pa.Array) -> pa.Array:
    """Without currency, the spaces and apostrophes between thousands, and an accountant's brackets."""
    cells = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(cells), r"^'|[\s\x{a0}]*[$€£¥₹%][\s\x{a0}]*", ""
    )
    cells = pc.replace_substring_regex(cells, r"[ \x{a0}\x{202f}\x{2009}'’](\d{3})", r"\1")
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^−(.+)$|^([\d.,]+)-$", r"-\1\2\3")


def gaps(cells: pa.Array, notation: Notation) -> np.ndarray:
    words = pa.array(_GAPS + [word.strip().lower() for word in notation.missing])
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null(""))), words).to_numpy(
        zero_copy_only=False
    )


def read_numbers(rows: Rows, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, with NaN for any other cell, and the indices of the cells that are neither numbers nor gaps."""
    column, none = rows.columns[name], np.empty(0, int)
    if is_typed_number(column) and not notation.missing:
        assert isinstance(column, pa.Array)
        wide = column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)
        return wide.to_numpy(zero_copy_only=False), none
    cells = strings(column)
    if not notation.missing and (numbers := _plain_numbers(cells, notation)) is not None:
        return numbers, none
    is_gap, bare = gaps(cells, notation), _bare(cells)
    pointed, commaed = _matches(bare, _POINTED), _matches(bare, _COMMAED)
    unsure = pointed & commaed & _matches(bare, ",")
    if notation.decimal is None and unsure.any():
        index = int(unsure.argmax())
        fault = (
            f'the comma in {quoted(cells[index])} may mark decimals or thousands. Set decimal to "," or ".".'
        )
        raise rows.refusal(index, name, fault)
    by_comma = commaed if notation.decimal == "," else commaed & ~pointed
    plain = pc.if_else(pointed, pc.replace_substring(bare, ",", ""), bare)
    plain = pc.if_else(by_comma, pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."), plain)
    is_number = _matches(plain, _PLAIN) & ~is_gap
    numbers = pc.if_else(is_number, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(_matches(cells, r"%\s*$"), numbers / 100, numbers), np.flatnonzero(~is_number & ~is_gap)


def _plain_numbers(cells: pa.Array, notation: Notation) -> np.ndarray | None:
    """The common case at full speed: nothing but bare numbers and empty cells."""
    if notation.decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if not pc.min(pc.binary_length(cells)).as_py():
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def read_dates(rows: Rows, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """As `read_numbers`, for ISO 8601 dates and times, in seconds."""
    cells = strings(rows.columns[name])
    is_gap = gaps(cells, notation)
    seconds = np.full(len(cells), np.nan)
    candidates = np.flatnonzero(_matches(cells, r"^\s*\d{4}[-/]\d\d[-/]\d\d"))
    for index, cell in zip(candidates, cells.take(candidates).to_pylist(), strict=True):
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell.strip().replace("/", "-"))
            seconds[index] = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds, np.flatnonzero(np.isnan(seconds) & ~is_gap)


def read_vectors(rows: Rows, name: str, column: Column) -> np.ndarray:
    """A matrix from cells that each hold a list of numbers, or spell one as JSON does or as NumPy prints it."""
    if isinstance(column, list) or pa.types.is_string(column.type):
        column = _lists(rows, name, column)
    if not hasattr(column, "flatten") or pa.types.is_struct(column.type):
        raise rows.refusal(
            0, name, "this is not a vector. Set vector_column to a column of lists of numbers."
        )
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not lengths.all():
        raise rows.refusal(int(lengths.argmin()), name, "the vector is empty. Fill it in, or remove the row.")
    within_limit("max_columns", int(lengths.max()), f"Numbers in a vector of the column {quoted(name)}")
    usual = int(np.bincount(lengths).argmax())
    if (odd := lengths != usual).any():
        index = int(odd.argmax())
        raise rows.refusal(
            index, name, f"the vector has {lengths[index]:,} numbers, and the others {usual:,}."
        )
    flat = column.flatten()
    try:
        flat = flat if pa.types.is_floating(flat.type) else flat.cast(pa.float64(), safe=False)
    except pa.ArrowNotImplementedError:
        raise rows.refusal(0, name, "a vector must be a flat list of numbers.") from None
    except pa.ArrowInvalid:
        at = int(_matches(flat, _PLAIN).argmin())
        raise rows.refusal(at // usual, name, f"{quoted(flat[at])} in the vector is not a number.") from None
    return flat.to_numpy(zero_copy_only=False).reshape(-1, usual)


def _lists(rows: Rows, name: str, column: Column) -> pa.Array:
    if isinstance(column, list) and all(isinstance(cell, list) for cell in column):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(column, pa.list_(pa.float64()))
    cells = strings(column).fill_null("")
    cells = pc.ascii_trim(cells, "[](){} \t\r\n,")
    if pc.any(pc.starts_with(cells, "array(")).as_py() or pc.any(pc.starts_with(cells, "np.")).as_py():
        cells = pc.ascii_trim(
            pc.replace_substring_regex(cells, r"array\(|np\.\w+\(|\)|,?\s*(dtype|shape)=.*", ""), "[] "
        )
    if (cut := _matches(cells, r"\.\.\.")).any():
        fault = (
            'NumPy cut this vector short with "...". Write the column again with .tolist(), or as Parquet.'
        )
        raise rows.refusal(int(cut.argmax()), name, fault)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if not pc.any(pc.match_substring(cells[:1], ",")).as_py():
        return pc.ascii_split_whitespace(cells)
    parts = pc.split_pattern(cells, ",")
    return pa.ListArray.from_arrays(parts.offsets, pc.ascii_trim_whitespace(parts.values))
