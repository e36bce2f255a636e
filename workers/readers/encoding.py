"""The encoding of a text file."""

import codecs
from functools import partial
from pathlib import Path

import chardet

from schemas.problem import Refusal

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
