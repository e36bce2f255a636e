"""Numbers from cells, however people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.base.wording import quoted
from workers.readers.table import Column, Rows, strings

GAPS = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "unknown", "<na>", "\\n"]
GAPS += ["?", "-", "--", "–", "—", ".", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"]
PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 or 1.234: a thousand and more to some, and little over one to others."""
_POINTED = r"^[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?|\d*\.\d+([eE][+-]?\d+)?)$"
_COMMAED = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+(,\d*)?|\d*,\d+([eE][+-]?\d+)?)$"


@dataclass(frozen=True)
class Notation:
    """How a file writes its cells. None where it does not tell."""

    decimal: str | None
    day_first: bool | None
    missing: tuple[str, ...] = ()


def is_typed_number(column: Column) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return isinstance(column, pa.Array) and any(kind(column.type) for kind in kinds)


def decimal_mark(columns: Iterable[Column], has_semicolons: bool, earlier: str | None) -> str | None:
    """The mark of most of the cells that can be read only one way.

    Failing those, it is that of the pool's first file. Semicolons between cells are
    how spreadsheets make room for a decimal comma.
    """
    texts = [strings(column[:200]) for column in columns if not is_typed_number(column)]
    cells = _bare(pa.concat_arrays([pa.array([], pa.string()), *texts]))
    either = matches(cells, _EITHER)
    points, commas = ((matches(cells, pattern) & ~either).sum() for pattern in (_POINTED, _COMMAED))
    if points != commas:
        return "." if points > commas else ","
    return earlier or ("," if has_semicolons and (either & matches(cells, ",")).any() else None)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _bare(cells: pa.Array) -> pa.Array:
    """Without currency, the spaces and apostrophes between thousands, and an accountant's brackets."""
    cells = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring_regex(cells, r"^'|\s*[$€£¥₹%]\s*", "")
    cells = pc.replace_substring_regex(cells, r"[ '’](\d{3})", r"\1")
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^−(.+)$|^([\d.,]+)-$", r"-\1\2\3")


def gaps(cells: pa.Array, notation: Notation) -> np.ndarray:
    words = pa.array(GAPS + [word.strip().lower() for word in notation.missing])
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null(""))), words).to_numpy(
        zero_copy_only=False
    )


def read_numbers(rows: Rows, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, with NaN for any other cell, and the indices of the cells that are neither numbers nor gaps."""
    numbers, strays = _read_numbers(rows, name, notation)
    if marks := [float(word) for word in notation.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]:
        numbers = np.where(
            np.isin(numbers, np.array(marks, numbers.dtype)), np.nan, numbers
        )  # also as -999.0
    return numbers, strays


def _read_numbers(rows: Rows, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    column, none = rows.columns[name], np.empty(0, int)
    if is_typed_number(column):
        assert isinstance(column, pa.Array)
        wide = column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)
        return wide.to_numpy(zero_copy_only=False), none
    cells = strings(column)
    if (numbers := _plain_numbers(cells, notation)) is not None:
        return numbers, none
    is_gap = gaps(cells, notation)
    cells = pc.if_else(is_gap, None, pc.utf8_trim_whitespace(cells))
    if (numbers := _plain_numbers(cells, notation)) is not None:
        return numbers, none
    if not matches(cells, r"^\W*\pN|(?i)^[+-]?inf").any():
        return np.full(len(cells), np.nan), np.flatnonzero(~is_gap)
    bare = _bare(cells)
    pointed, commaed = matches(bare, _POINTED), matches(bare, _COMMAED)
    unsure = pointed & commaed & matches(bare, ",")
    if notation.decimal is None and unsure.any():
        index = int(unsure.argmax())
        fault = (
            f'the comma in {quoted(cells[index])} may mark decimals or thousands. Set decimal to "," or ".".'
        )
        raise rows.refusal(index, name, fault, "decimal")
    by_comma = commaed if notation.decimal == "," else commaed & ~pointed
    plain = pc.if_else(pointed, pc.replace_substring(bare, ",", ""), bare)
    plain = pc.if_else(by_comma, pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."), plain)
    is_number = matches(plain, PLAIN) & ~is_gap
    numbers = pc.if_else(is_number, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(matches(cells, r"%\s*$"), numbers / 100, numbers), np.flatnonzero(~is_number & ~is_gap)


def _plain_numbers(cells: pa.Array, notation: Notation) -> np.ndarray | None:
    """The common case at full speed: nothing but bare numbers."""
    if notation.decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        # A cast that fails does so cell by cell, and slowly.
        cells[:64].cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None
