"""A record of each sheet and export that was written here, which keeps a person's work in it from being lost."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from nextbatch.client.discovery import state_folder


@dataclass(frozen=True)
class Record:
    pool: str
    written: str
    """The file's digest as it was written."""
    sent: str | None = None
    """Its digest when its labels were last stored."""
    export: bool = False
    batch: str | None = None
    created: str | None = None
    """When the pool was, if only its ids tie the file's rows to its items."""

    def is_untouched(self, path: Path) -> bool:
        return digest(path) == self.written

    def is_spent(self, path: Path) -> bool:
        """Whether the file holds no work that the server lacks."""
        return digest(path) in (self.written, self.sent)


def _place(path: Path) -> Path:
    return state_folder() / "sheets" / hashlib.sha256(bytes(path.resolve())).hexdigest()


def of(path: Path) -> Record | None:
    try:
        return Record(**json.loads(_place(path).read_text())) if path.is_file() else None
    except (OSError, ValueError, TypeError):
        return None


def remember(path: Path, record: Record) -> None:
    with suppress(OSError):  # without a record, the file is never replaced
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _place(path).parent.mkdir(exist_ok=True)
        _place(path).write_text(json.dumps(asdict(record)))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def holds_anything(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def set_aside(path: Path, word: str) -> Path:
    if path.is_symlink():  # the new file is written where the link leads
        path = path.resolve()
    names = (path.with_stem(f"{path.stem}.{word}-{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
