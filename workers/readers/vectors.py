"""Vectors that stand in one cell each."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.settings import within_limit
from service.base.wording import quoted
from workers.readers.numbers import PLAIN, matches
from workers.readers.table import Column, Rows, strings


def read_vectors(rows: Rows, name: str, column: Column) -> np.ndarray:
    """A matrix from cells that each hold a list of numbers, or spell one as JSON does or as NumPy prints it."""
    if isinstance(column, list) or pa.types.is_string(column.type):
        column = _lists(rows, name, column)
    if not hasattr(column, "flatten") or pa.types.is_struct(column.type):
        raise rows.refusal(
            0,
            name,
            "this is not a vector. Set vector_column to a column of lists of numbers.",
            "vector_column",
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
        at = int(matches(flat, PLAIN).argmin())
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
    if (cut := matches(cells, r"\.\.\.")).any():
        fault = (
            'NumPy cut this vector short with "...". Write the column again with .tolist(), or as Parquet.'
        )
        raise rows.refusal(int(cut.argmax()), name, fault)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if not pc.any(pc.match_substring(cells[:1], ",")).as_py():
        return pc.ascii_split_whitespace(cells)
    parts = pc.split_pattern(cells, ",")
    return pa.ListArray.from_arrays(parts.offsets, pc.ascii_trim(parts.values, " \t\r\n\"'"))
