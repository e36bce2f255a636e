"""The encoding and the lines of a text file."""

import codecs
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from schemas.problem import Refusal
from workers.readers.table import CHUNK_BYTES

_SAMPLE = 2**16


def encoding_of(path: Path, given: str | None) -> str:
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise Refusal(
                f'"{given}" is not an encoding. Set encoding to one such as utf-8 or cp1252.'
            ) from None
        return codecs.lookup(given).name
    with path.open("rb") as file:
        # Plain ASCII says nothing of the encoding, and may go on for most of a file.
        telling = (
            block for block in iter(partial(file.read, _SAMPLE), b"") if not block.isascii() or b"\0" in block
        )
        sample = next(telling, b"")
        sample += file.read(_SAMPLE)
    found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)[
        "encoding"
    ]
    if found is None:
        raise Refusal("The file is not text, nor any format that can be read. If it is text, set encoding.")
    return codecs.lookup(found).name


def open_text(path: Path, encoding: str) -> TextIO:
    return path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def lines_of(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, CHUNK_BYTES), ""), 1):
        if len(line) == CHUNK_BYTES:
            raise Refusal(f"Line {number} is longer than {CHUNK_BYTES:,} characters. Write one item a line.")
        yield line


def bytes_read(file: TextIO) -> int:
    return os.lseek(file.fileno(), 0, os.SEEK_CUR)
