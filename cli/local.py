"""How the command finds a server on this machine: a running server leaves its address and key in a file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "nextbatch"


def write_private(path: Path, text: str) -> None:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


@contextmanager
def announced(url: str, key: str | None) -> Iterator[None]:
    from schemas.settings import settings

    path = _folder() / f"{os.getpid()}.json"
    with suppress(OSError):  # a container may have no home to write to
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, json.dumps({"url": url, "key": key, "data_dir": str(settings().data_dir)}))
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def servers() -> list[dict[str, str]]:
    """The `url`, `key` and `data_dir` of each server that this user runs here, newest first."""
    found = []
    for path in sorted(_folder().glob("*.json"), key=os.path.getmtime, reverse=True):
        with suppress(OSError, ValueError):
            os.kill(int(path.stem), 0)
            found.append(json.loads(path.read_text()))
    return found
