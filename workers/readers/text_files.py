"""The encoding and the lines of a text file."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import chardet

from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.table import CHUNK_BYTES, Target

_SAMPLE = 2**16
_GUESSED = "was guessed to be"


def checked_encoding(given: str) -> str:
    try:
        "".encode(given)
    except LookupError:
        raise Refusal(
            f'"{given}" is not an encoding. Set encoding to one such as utf-8 or cp1252.', field="encoding"
        ) from None
    return codecs.lookup(given).name


def _guess(sample: bytes, what: str, notes: list[str], earlier: str | None = None) -> str:
    """A guess can be wrong and still decode, so a note shows a line as it was read."""
    found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)[
        "encoding"
    ]
    if found is None:
        raise Refusal(
            f"{what} is not text, nor any format that can be read. If it is text, set encoding.",
            field="encoding",
        )
    encoding = codecs.lookup(found).name
    if sample.isascii() or encoding.startswith("utf"):
        return encoding
    encoding = earlier if earlier and not earlier.startswith("utf") else encoding
    line = next((line for line in sample.decode(encoding, "replace").splitlines() if not line.isascii()), "")
    start = max(next((at for at, letter in enumerate(line) if not letter.isascii()), 0) - 20, 0)
    if not any(_GUESSED in note for note in notes):
        notes.append(
            f"{what} {_GUESSED} {encoding}, and reads {quoted(line[start:])}. If not, set `encoding`."
        )
    return encoding


def report_on(path: Path, given: str | None, target: Target) -> dict[str, Any]:
    """The start of a text file's report, with its `encoding`. One that was named for a pool's first file holds on."""
    if given:
        return {"encoding": (encoding := checked_encoding(given)), "named_encoding": encoding, "notes": []}
    with path.open("rb") as file:
        # Plain ASCII says nothing of the encoding, and may go on for most of a file.
        telling = (
            block for block in iter(partial(file.read, _SAMPLE), b"") if not block.isascii() or b"\0" in block
        )
        sample = next(telling, b"")
        sample += file.read(_SAMPLE)
    notes: list[str] = []
    return {"encoding": _guess(sample, "The file", notes, target.like.get("named_encoding")), "notes": notes}


def decoded(content: bytes, name: str, given: str | None, notes: list[str]) -> str:
    """A whole file as one text, with nothing taken from it but a byte order mark."""
    with suppress(UnicodeError):
        if not given and b"\0" not in content:
            return content.decode("utf-8-sig")
    encoding = checked_encoding(given) if given else _guess(content, quoted(name), notes)
    return content.decode(encoding).lstrip("\ufeff")


def open_text(path: Path, encoding: str) -> TextIO:
    return path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def lines_of(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, CHUNK_BYTES), ""), 1):
        if len(line) == CHUNK_BYTES:
            raise Refusal(f"Line {number} is longer than {CHUNK_BYTES:,} characters. Write one item a line.")
        yield line


def bytes_read(file: TextIO) -> int:
    return os.lseek(file.fileno(), 0, os.SEEK_CUR)
