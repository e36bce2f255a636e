"""Sending a file, or a folder of images or texts as a ZIP made on the way, without holding it in memory."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

from urllib3 import encode_multipart_formdata

from nextbatch.client.connection import Connection
from nextbatch.client.discovery import DATA_DIR
from nextbatch.client.errors import BadArgument, Invalid
from nextbatch.schemas.jobs import Job
from nextbatch.schemas.names import items_among

BLOCK = 2**20
NOT_ITEMS = ("__MACOSX", DATA_DIR.name, "api-key")
OUR_MARK = ".nextbatch"
"""Lies in a folder of copies that the command made."""


@dataclass(frozen=True)
class Source:
    """What is uploaded as one file."""

    name: str
    blocks: Callable[[], Iterator[bytes]]
    """Gives the same bytes each time, as a retry under one Idempotency-Key must."""
    size: int
    exact: bool = True
    """Whether `size` is the number of bytes, or only near it."""
    path: Path | None = None
    """If it is a file on disk."""


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            yield block


def _is_left_out(path: Path) -> bool:
    """Hidden files and Nextbatch's own: `add POOL .` must not make items of the server's key or a sheet's images."""
    if path.name.startswith(".") or path.name in NOT_ITEMS:
        return True
    return path.is_dir() and any((path / name).exists() for name in (OUR_MARK, "nextbatch.db"))


def _files_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, as data sets are often made of them, but not round in a circle."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir()):
        if not _is_left_out(path):
            yield from _files_in(path, above | {real}) if path.is_dir() else [path]


def zipped(members: Iterable[tuple[str, int, Iterable[bytes]]]) -> Iterator[bytes]:
    """An archive of members, each given as its name, about its size, and its content."""
    written: list[bytes] = []

    class Sink(io.RawIOBase):
        def write(self, block: bytes) -> int:  # type: ignore[override]
            written.append(bytes(block))
            return len(block)

    with ZipFile(Sink(), "w") as archive:
        for name, size, blocks in members:
            with archive.open(ZipInfo(name), "w", force_zip64=size > 2**30) as member:
                for block in blocks:
                    member.write(block)
                    yield b"".join(written)
                    written.clear()
    yield b"".join(written)


def _folder(folder: Path, note: Callable[[str], None]) -> Source:
    files = {path.relative_to(folder).as_posix(): path for path in _files_in(folder)}
    kept = {name: files[name] for name in items_among(files)}
    others = [name for name in files if name not in kept]
    many = f"{len(others):,} file{'' if len(others) == 1 else 's'}"
    such = f"{many} of another kind, such as {others[0]}" if others else "nothing"
    if not kept:
        raise Invalid(
            f"{folder} holds neither images nor texts, but {such}. To add a table, name its file.",
            "unreadable_file",
        )
    if others:
        note(f"Only its images, or else its texts, are sent from a folder. Left out: {such}.")
    for name in kept:
        if os.fsencode(name).decode(errors="replace") != name:
            detail = f"The name of {folder / name} is not UTF-8, so it cannot be an id. Rename the file."
            raise Invalid(detail, "unreadable_file")
    sizes = {name: path.stat().st_size for name, path in kept.items()}
    return Source(
        f"{folder.resolve().name}.zip",
        lambda: zipped((name, sizes[name], blocks_of(path)) for name, path in kept.items()),
        sum(sizes.values()),
        exact=False,
    )


def source_of(path: Path, note: Callable[[str], None]) -> Source:
    if path.is_dir():
        return _folder(path, note)
    size = path.stat().st_size
    if not path.is_file():
        raise BadArgument(f"{path} can be read only once. Save it as a file first.")
    return Source(path.name, lambda: blocks_of(path), size, path=path)


def _field(value: Any) -> str:
    """The server reads a list of names as a line of CSV."""
    if isinstance(value, list | tuple):
        value = ",".join('"' + str(name).replace('"', '""') + '"' for name in value)
    return str(value).encode(errors="replace").decode()


class _Form:
    """A multipart body that `requests` streams, from the start on each try."""

    def __init__(self, source: Source, fields: Mapping[str, Any], report: Callable[[float], None]) -> None:
        self.source, self.report = source, report
        parts = [(name, _field(value)) for name, value in fields.items()]
        empty, self.content_type = encode_multipart_formdata([*parts, ("file", (_field(source.name), b""))])
        content = empty.rindex(b"\r\n--")  # where the file's belongs, before the last boundary
        self.head, self.tail = empty[:content], empty[content:]
        self.len = len(self.head) + source.size + len(self.tail) if source.exact else 0
        """`requests` sends this as Content-Length, or chunks if it is 0."""

    def __iter__(self) -> Iterator[bytes]:
        yield self.head
        sent = 0
        try:
            for block in self.source.blocks():
                if (sent := sent + len(block)) > self.source.size and self.source.exact:
                    break
                yield block
                self.report(min(sent / max(self.source.size, 1), 1))
        except OSError as error:  # `requests` would take it for the network's
            raise Invalid(
                f"{error.filename or self.source.name}: {error.strerror}.", "unreadable_file"
            ) from None
        if self.source.exact and sent != self.source.size:
            raise Invalid(
                f"{self.source.name} changed while it was being sent. Try again.", "unreadable_file"
            )
        yield self.tail


def send(http: Connection, path: str, source: Source, fields: Mapping[str, Any]) -> Job:
    """Upload, and give the job that reads the file."""
    with http.watcher.progress(sending := f"Sending {source.name}") as report:
        form = _Form(source, fields, lambda share: report(share, sending))
        return http.call("POST", path, Job, data=form, headers={"Content-Type": form.content_type})
