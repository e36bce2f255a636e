"""Immutable files, on a local disk or in S3.

A blob is a folder of files. `reserve` registers it as garbage before anything is written, and `keep` rescues
it in the transaction that starts to refer to it, so a crash at any point leaves nothing behind for good.

A small blob is one string of bytes in its row, written by the transaction that refers to it.
"""

import io
import json
import mmap
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import unquote, urlsplit

import numpy as np
from obstore.exceptions import BaseError as BlobStoreError
from obstore.store import from_url
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from schemas.settings import settings
from service.base.logs import log
from service.store.database import Now, forget_deleted, read, slices, upsert, write
from service.store.tables import blobs

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
CACHE_GRACE = 600
"""Seconds that a rebuildable blob outlives its use, for the readers that are about to open it."""
MAP_ABOVE = 2**20
"""Smaller arrays are read whole, as every memory map holds a file descriptor."""
_MOST_REPEATS = 8
_SMALL = "/small-"
_CONTENTS = select(blobs.c.key, blobs.c.content).where(blobs.c.key.in_(bindparam("keys")))


def is_remote() -> bool:
    return "://" in settings().blob_url and not settings().blob_url.startswith("file://")


@cache
def _bucket(retries: int = 5, **config: Any) -> Any:
    # The default timeout of 30 s covers a whole download. Passing `client_options` instead would discard all
    # those that the environment sets, such as AWS_ALLOW_HTTP.
    os.environ.setdefault("AWS_TIMEOUT", "1h")
    os.environ.setdefault("AWS_READ_TIMEOUT", "30s")
    # The default retries would keep a request for three minutes.
    return from_url(
        settings().blob_url,
        retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=60)},
        **config,
    )


def _root() -> Path:
    """The blobs themselves, or this host's copies of remote ones."""
    if is_remote():
        return settings().data_dir / "blob-copies"
    return Path(unquote(urlsplit(settings().blob_url).path))


def _mark_used(key: str) -> None:
    with suppress(FileNotFoundError):
        os.utime(_root().joinpath(*key.split("/")[:2]))


def reserve(pool_id: int) -> str:
    """A new key. Opens a transaction of its own."""
    key = f"{pool_id}/{secrets.token_hex(12)}"
    grace = max(settings().blob_grace_seconds, settings().job_seconds)
    with write() as db:
        db.execute(insert(blobs).values(key=key, pool_id=pool_id, delete_after=Now() + grace))
    return key


def _entry(key: str) -> dict[str, Any]:
    return {"key": key, "pool_id": int(key.partition("/")[0])}


def is_small(key: str) -> bool:
    return _SMALL in key


def put_small(db: Connection, pool_id: int, content: bytes) -> str:
    """A new key, which is kept."""
    key = f"{pool_id}{_SMALL}{secrets.token_hex(12)}"
    db.execute(insert(blobs), {"key": key, "pool_id": pool_id, "content": content})
    return key


def small_contents(db: Connection, keys: Sequence[str]) -> dict[str, bytes]:
    return {key: content for key, content in db.execute(_CONTENTS, {"keys": keys}) if content is not None}


def small_content(key: str) -> bytes:
    """Raises FileNotFoundError."""
    with read() as db:
        if (content := small_contents(db, [key]).get(key)) is None:
            raise FileNotFoundError(key)
    return content


def spend(db: Connection, keys: Sequence[str | None]) -> None:
    """Release jobs' inputs. A small one needs no grace, since a backup has it with its job or not at all."""
    if small := [key for key in keys if key and is_small(key)]:
        db.execute(delete(blobs).where(blobs.c.key.in_(small)))
    release(db, [key for key in keys if key and not is_small(key)])


def keep(db: Connection, key: str) -> None:
    db.execute(upsert(blobs, "delete_after"), _entry(key) | {"delete_after": None})


def release(db: Connection, keys: Iterable[str | None], grace: float | None = None) -> None:
    """Let the sweeper delete these blobs, or folders within blobs, after the grace period."""
    deadline = Now() + (settings().blob_grace_seconds if grace is None else grace)
    if rows := [_entry(key) for key in keys if key]:
        db.execute(upsert(blobs, "delete_after").values(delete_after=deadline), rows)


@contextmanager
def _creating(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with unfinished.open("wb") as file:
            yield file
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _upload(key: str, name: str, source: Path) -> None:
    # S3 takes at most 10,000 parts, of at least 5 MiB.
    part = max(5 * 2**20, source.stat().st_size // 9_000)
    _bucket().put(f"{key}/{name}", source, chunk_size=part, max_concurrency=4)


@contextmanager
def writing(key: str, name: str) -> Iterator[IO[bytes]]:
    """Write one file of a blob. It is durable when the block ends."""
    relative = Path(key, name)
    if is_remote():
        _mark_used(key)
    with _creating(_root() / relative) as file:
        yield file
    if is_remote():
        _upload(key, name, _root() / relative)
    else:
        for step in (relative, *relative.parents):
            sync(_root() / step)


def path(key: str, name: str) -> Path:
    """The file on this host's disk, fetched if need be. Raises FileNotFoundError."""
    local = _root() / key / name
    if is_remote():
        _mark_used(key)
        if not local.exists():
            remote = _bucket().get(f"{key}/{name}")
            with _creating(local) as file:
                file.writelines(remote.stream())
    return local


def contents(key: str) -> Iterator[tuple[str, Iterable[bytes]]]:
    """The name and bytes of each file in a blob, read from the store itself."""
    if is_small(key):
        return
    if is_remote():
        for found in _bucket().list(key):
            for entry in found:
                yield entry["path"].removeprefix(f"{key}/"), _bucket().get(entry["path"]).stream()
        return
    for file in (_root() / key).rglob("*"):
        if file.is_file() and file.suffix != ".partial":
            with file.open("rb") as opened:
                yield str(file.relative_to(_root() / key)), iter(partial(opened.read, 2**20), b"")


def save(key: str, name: str, content: bytes) -> None:
    with writing(key, name) as file:
        file.write(content)


def copy_in(key: str, name: str, source: Path) -> None:
    """Store a file without keeping a copy of it on this host."""
    if is_remote():
        _upload(key, name, source)
        return
    with source.open("rb") as original, writing(key, name) as file:
        shutil.copyfileobj(original, file)


def save_arrays(key: str, arrays: Mapping[str, np.ndarray]) -> None:
    # Files are numbered because an array's name may be a user's.
    for number, array in enumerate(arrays.values()):
        with writing(key, f"{number}.npy") as file:
            np.save(file, array, allow_pickle=False)
    name_arrays(key, arrays)


def name_arrays(key: str, names: Iterable[str]) -> None:
    save(key, "arrays.json", json.dumps(list(names)).encode())


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    """As the content of a small blob."""
    with io.BytesIO() as file:
        file.write(json.dumps(list(arrays)).encode() + b"\n")
        for array in arrays.values():
            np.save(file, array, allow_pickle=False)
        return file.getvalue()


@lru_cache(maxsize=256)  # a stream's segments are opened again for each snapshot
def _unpacked(key: str) -> Arrays:
    file = io.BytesIO(small_content(key))
    return {name: np.load(file) for name in json.loads(file.readline())}


@lru_cache(maxsize=2**12)  # as is the next: a batch of spans opens hundreds of segments
def _array_names(key: str) -> list[str]:
    return json.loads(path(key, "arrays.json").read_bytes())


@lru_cache(maxsize=2**13)
def _array_form(file: Path) -> dict[str, Any]:
    mapped = np.load(file, mmap_mode="r")
    return {name: getattr(mapped, name) for name in ("shape", "dtype", "offset", "strides")}


def _load_array(file: Path) -> np.ndarray:
    with file.open("rb") as opened:
        large = os.fstat(opened.fileno()).st_size > MAP_ABOVE
        content = (
            mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) if large else bytearray(opened.read())
        )
    return np.ndarray(buffer=content, **_array_form(file))


class _NotFetched(Exception):
    """Carries the blob's key."""


_fetched: ContextVar[dict[str, bool] | None] = ContextVar("fetched", default=None)
"""Within `fetching_outside`, by key: whether the store had the blob."""


def fetching_outside(reading: Callable[[], T]) -> T:
    """For work that opens a transaction and can be repeated, so that it holds no connection during a download.

    Where it meets arrays that this host lacks, it is left, and begun again once they are here. Its last try
    fetches them in place, since a pool may have hundreds.
    """
    fetched: dict[str, bool] = {}
    while is_remote() and len(fetched) < _MOST_REPEATS:
        token = _fetched.set(fetched)
        try:
            return reading()
        except _NotFetched as lacking:
            fetched[key := lacking.args[0]] = False
        finally:
            _fetched.reset(token)
        with suppress(FileNotFoundError):  # which `reading` may have an answer to
            load_arrays(key)
            fetched[key] = True
    return reading()


def load_arrays(key: str, only: Iterable[str] | None = None) -> Arrays:
    if is_small(key):
        return {name: _unpacked(key)[name] for name in only or _unpacked(key)}
    fetched = _fetched.get()
    if fetched is not None and not (fetched.get(key) or (_root() / key / "0.npy").exists()):
        raise FileNotFoundError(key) if key in fetched else _NotFetched(key)
    names = _array_names(key)
    return {name: _load_array(path(key, f"{names.index(name)}.npy")) for name in only or names}


def _erase(key: str) -> None:
    if is_small(key):
        return
    if is_remote():
        for found in _bucket().list(key):
            paths = [entry["path"] for entry in found]
            try:
                _bucket(retries=0).delete(paths)
            except (BlobStoreError, OSError):  # not every make of server deletes in bulk
                _bucket(disable_bulk_delete=True).delete(paths)
    with suppress(FileNotFoundError):
        shutil.rmtree(_root() / key)


def collect_garbage() -> None:
    """A key is forgotten only once its files are gone, and one that resists does not hold up the others."""
    due = select(blobs.c.key).where(blobs.c.delete_after < Now()).order_by(blobs.c.delete_after).limit(500)
    while True:
        with read() as db:
            keys = db.scalars(due).all()
        erased: list[str] = []
        resisting: list[str] = []
        for key in keys:
            try:
                _erase(key)
                erased.append(key)
            except (BlobStoreError, OSError) as error:
                log.warning("could not delete a blob", blob=key, error=str(error))
                resisting.append(key)
                if len(resisting) == 10:  # the store itself may be down
                    break
        if not keys:
            return
        with write() as db:
            later = blobs.c.key.in_(resisting), blobs.c.delete_after.is_not(None)
            db.execute(update(blobs).where(*later).values(delete_after=Now() + 60 * settings().retry_scale))
            db.execute(delete(blobs).where(blobs.c.key.in_(erased)))
        if not erased:
            return
        forget_deleted()


def drop_stale_copies() -> None:
    """Remove this host's copies of remote blobs: deleted ones at once, unused ones soon, idle ones in the end."""
    if not is_remote():
        return
    copies = {str(copy.relative_to(_root())): copy for copy in _root().glob("*/*")}
    with read() as db:
        in_use = {
            key: delete_after is None
            for some in slices(list(copies))
            for key, delete_after in db.execute(
                select(blobs.c.key, blobs.c.delete_after).where(blobs.c.key.in_(some))
            )
        }
        # A released folder within a blob holds a deleted item's images.
        within = select(blobs.c.key).where(blobs.c.delete_after.is_not(None), blobs.c.key.like("%/%/%"))
        stale = [_root() / key for key in db.scalars(within)]
    for key, copy in copies.items():
        with suppress(FileNotFoundError):
            needed = in_use.get(key) or any(copy.glob("*.partial"))
            idle = time.time() - copy.stat().st_mtime
            if key not in in_use or idle > (settings().job_seconds if needed else CACHE_GRACE):
                stale.append(copy)
    for copy in stale:
        shutil.rmtree(copy, ignore_errors=True)


def probe() -> None:
    """Raise unless this host's disk and the store take a write."""
    with _creating(_root() / "probe") as file:
        file.write(b"ok")
    if is_remote():
        _bucket(retries=0).put("probe", b"ok")


def drop_unkept(keys: list[str]) -> None:
    """Free at once the local files of reserved blobs that nothing came to refer to."""
    with read() as db:
        unkept = db.scalars(
            select(blobs.c.key).where(blobs.c.key.in_(keys), blobs.c.delete_after.is_not(None))
        ).all()
    for key in unkept:
        shutil.rmtree(_root() / key, ignore_errors=True)
