"""Telling a file's format, and opening it as a table."""

import csv
import errno
import gzip
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from schemas.files import FileOptions
from schemas.problem import Refusal
from workers.readers.archive import unpacked
from workers.readers.arrays import open_label_arrays
from workers.readers.conll import is_conll, open_conll
from workers.readers.derived import with_derived
from workers.readers.records import open_records
from workers.readers.spans import with_empty_spans, with_tags_as_spans
from workers.readers.table import Table, Target

_FORMATS = "CSV, TSV, plain text, a workbook, JSON, JSON Lines, CoNLL, Parquet, .npy, .npz or a ZIP of images or texts"
_MAGIC = {
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1\x15": "parquet",
    b"\x93NUMPY": "npy",
    b"\xd0\xcf\x11\xe0": "xls",
}
_UNREAD: dict[bytes | tuple[bytes, ...], str] = {
    (b"\x80\x04\x95", b"\x80\x05\x95"): f"a pickle, which is never loaded. Save it as {_FORMATS}",
    (b"\xff\xd8\xff", b"\x89PNG"): "a single image. Upload images in a ZIP",
    b"%PDF": f"a PDF. Upload {_FORMATS}",
    b"\x1f\x8b": "packed with gzip twice. Unpack it first",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a"): (
        "packed by another method than gzip or ZIP. Unpack it first"
    ),
    (b"ARROW1", b"\xff\xff\xff\xff"): "an Arrow or Feather file. Save it as Parquet",
    (
        b"\x89HDF",
        b"MATLAB 5",
        b"SQLite format 3",
    ): f"a database, or HDF5 or MATLAB data. Save it as {_FORMATS}",
}
_WORKBOOKS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "META-INF/manifest.xml": "ods"}


class Upload(NamedTuple):
    path: Path
    kind: str
    suffix: str


def identify(path: Path, filename: str, scratch: ExitStack) -> Upload:
    """By content, since files get renamed."""
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    if is_packed:
        with gzip.open(path) as packed:
            path = unpacked(packed, scratch)
    with path.open("rb") as file:
        start = file.read(512)
    suffix = Path(filename.lower().removesuffix(".gz")).suffix
    return Upload(path, _kind(path, start, suffix), suffix)


def _kind(path: Path, start: bytes, suffix: str) -> str:
    if not start:
        raise Refusal("The file is empty.")
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise Refusal(f"The file is {what}.")
    if suffix == ".spacy":
        raise Refusal("The file is spaCy's binary form. Save each Doc.to_json() as a line of JSON Lines.")
    if start[257:263] in (b"ustar\0", b"ustar "):
        raise Refusal("The file is a tar archive. Unpack it, and add the folder or the table in it.")
    kind = next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None)
    if kind == "zip":
        with ZipFile(path) as archive:
            names = archive.namelist()
        if suffix == ".numbers" or "word/document.xml" in names:
            raise Refusal("The file is a Numbers or Word document. Save its table as XLSX or CSV.")
        is_arrays = names and all(name.endswith(".npy") for name in names)
        return next((_WORKBOOKS[name] for name in names if name in _WORKBOOKS), "npz" if is_arrays else "zip")
    if kind:
        return kind
    if suffix in (".zip", ".xlsx", ".ods", ".parquet", ".npy", ".npz"):
        raise Refusal(
            f"The file is not what its name says, {suffix}. Save it again, or give it its right name."
        )
    is_json = start.translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n").startswith((b'{"', b'[{"'))
    return "json" if is_json or suffix in (".json", ".jsonl", ".ndjson") else "text"


def open_table(upload: Upload, options: FileOptions, target: Target, scratch: ExitStack) -> Table:
    path, kind, suffix = upload
    if kind == "npz":
        return open_label_arrays(path, options)
    if kind == "parquet":
        from workers.readers.parquet import open_parquet

        table = open_parquet(path)
    elif kind == "json":
        table = open_records(path, options, target)
    elif kind == "text" and is_conll(path, suffix, options, target):
        table = open_conll(path, options, target)
    elif kind == "text":
        from workers.readers.delimited import open_delimited

        table = open_delimited(path, suffix, options, target)
    else:
        from workers.readers.workbook import open_workbook

        table = open_workbook(path, kind, options, scratch)
    table = with_tags_as_spans(with_derived(table, options, target), options, target)
    return with_empty_spans(table, target)


@contextmanager
def refusing(filename: str) -> Iterator[None]:
    """Name the file in every refusal, and turn what the libraries say of a damaged file into one."""
    try:
        try:
            yield
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 30, 0) : error.end + 10].decode(errors="backslashreplace")
            raise Refusal(
                f'The text near "{near}" is not {error.encoding}. Set encoding, or save the file as UTF-8.',
                field="encoding",
            ) from None
        except UnicodeError as error:
            raise Refusal(
                f"The file holds text that is not valid Unicode ({error}). Save it as UTF-8."
            ) from None
        except RecursionError:
            raise Refusal("The file is nested too deeply.") from None
        except (
            BadZipFile,
            csv.Error,
            zlib.error,
            EOFError,
            pa.ArrowInvalid,
            NotImplementedError,
            OSError,
        ) as error:
            # Arrow reports a damaged file as an OSError without a number. One with a number is this host's trouble.
            if getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise
            raise Refusal(f"The file is damaged or cut short ({error}). Save and upload it again.") from None
    except Refusal as refusal:
        raise refusal.within(filename, "unreadable_file") from None
