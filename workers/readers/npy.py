"""One NumPy array in a file, read a slice at a time and never unpickled."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from tokenize import TokenError
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.table import CHUNK_BYTES

_LONGEST_HEADER = 10_000


@dataclass(frozen=True)
class Array:
    name: str
    file: IO[bytes]
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def slices(self, step: int) -> Iterator[np.ndarray]:
        """Arrays of `step` rows by `width`."""
        count = self.shape[0]
        if not self.by_column or self.width == 1:
            for start in range(0, count, step):
                yield self.read(min(step, count - start) * self.width).reshape(-1, self.width)
            return
        # A row of a Fortran-ordered array is spread over the whole of it, and a ZIP member cannot seek cheaply.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self.file, copy)
            for start in range(0, count, step):
                columns = []
                for column in range(self.width):
                    copy.seek((column * count + start) * self.dtype.itemsize)
                    columns.append(self.read(min(step, count - start), copy))
                yield (
                    np.stack(columns, axis=1).reshape(-1, *self.shape[1:], order="F").reshape(-1, self.width)
                )

    def read(self, count: int, file: IO[bytes] | None = None) -> np.ndarray:
        """The next values."""
        content = (file or self.file).read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise Refusal(f"The array {quoted(self.name)} is cut short. Save and upload the file again.")
        return np.frombuffer(content, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)


def open_array(name: str, file: IO[bytes]) -> Array:
    def read(size: int) -> bytes:
        if size > _LONGEST_HEADER:  # NumPy would read it all before it objects
            raise ValueError(f"its header has {size:,} bytes")
        return file.read(size)

    start: Any = SimpleNamespace(read=read)
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
        )
        array = Array(name, file, *read_header(start))
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise Refusal(
            f"{quoted(name)} is not a NumPy array ({error}). Save it with numpy.save or numpy.savez."
        ) from None
    if array.dtype.hasobject:
        raise Refusal(
            f"The array {quoted(name)} holds pickled Python objects, which are never loaded. "
            "Save it with .astype(str) or .astype(float)."
        )
    if min(array.shape, default=0) < 0 or not 0 < array.dtype.itemsize <= CHUNK_BYTES:
        raise Refusal(
            f"The array {quoted(name)} has the shape {array.shape} and the type {array.dtype}, of no use."
        )
    return array
