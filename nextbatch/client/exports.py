"""Exports: waiting until one would hold all that is known, and saving it whole, over nobody's corrections."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from requests import Response

from nextbatch.client import records, writing
from nextbatch.client.connection import BROKEN, Connection, route
from nextbatch.client.errors import BadArgument, Conflict, Forbidden, Unavailable
from nextbatch.client.jobs import wait
from nextbatch.schemas.items import ExportedItem
from nextbatch.schemas.jobs import Job
from nextbatch.schemas.names import EXPORT_FORMATS, ExportFormat, ModelKind
from nextbatch.schemas.pools import Model
from nextbatch.schemas.pools import Pool as PoolInfo

if TYPE_CHECKING:
    from nextbatch.client.pool import Pool

FEEDING = ("upload", "labels", "predictions", "encode", "certify")
"""The kinds of job that change what an export holds, beside training."""
BLOCK = 2**16
Query = dict[str, Any]


def _yielded(job: Job, kind: ModelKind) -> bool:
    """A retrain without a result found too few labels for any model."""
    return job.status == "succeeded" and (not isinstance(job.result, Model) or job.result.kind == kind)


def _await_model(http: Connection, pool: Pool, described: PoolInfo, kind: ModelKind) -> None:
    """Wait for a model of this kind that has seen every label, asking for one only where none is on its way."""
    last = next(pool.jobs(kind="train"), None)
    if kind == described.model:
        # Asking hurries a queued retrain, but would fail it if the labels are still too few for a model.
        if last and (last.status == "running" or not described.current_model):
            last = wait(http, last)
        if last is None or _yielded(last, kind):
            return
    try:
        pool.train(kind)
    except Forbidden:  # a key that may only read can still wait
        if last:
            wait(http, last)
    except Conflict:  # too few classes for any model
        pass


def catch_up(http: Connection, pool: Pool, kind: ModelKind | None) -> None:
    described = pool.info()
    if described.paused:
        raise Conflict(f"{pool.name} is paused, so its model may be behind.", "pool_paused")
    waiting = [job for job in pool.unfinished_jobs() if job.kind in FEEDING]
    while waiting:
        for job in waiting:
            wait(http, job)
        waiting = [job for job in pool.unfinished_jobs() if job.kind == "encode"]  # each queues the next
    _await_model(http, pool, described, kind or described.model)


def query(model: ModelKind | None, include: Iterable[str], source: Iterable[str]) -> Query:
    lists = {"include": include, "source": source}
    return {"model": model} | {
        name: (one if isinstance(one, str) else ",".join(one)) or None for name, one in lists.items()
    }


def _receive(http: Connection, pool: Pool, query: Query, read: Callable[[Response], None]) -> None:
    http.receive("GET", route("pools", pool.name, "export"), read, params=query)


def _download(http: Connection, pool: Pool, query: Query, file: IO[bytes], lines: int | None) -> None:
    """Into a file of our own, which starts anew if the connection breaks."""

    def read(reply: Response) -> None:
        file.seek(0)
        file.truncate()
        done = 0
        with http.watcher.progress("Exporting") as report:
            for block in reply.iter_content(BLOCK):
                file.write(block)
                done += block.count(b"\n") if lines else 0
                report(min(done / lines, 1) if lines else None, "Exporting")

    _receive(http, pool, query, read)


def stream(http: Connection, pool: Pool, query: Query, write: Callable[[bytes], object]) -> None:
    def read(reply: Response) -> None:
        try:
            for block in reply.iter_content(BLOCK):
                write(block)
        except BROKEN:  # a second try would repeat what has been written
            raise Unavailable("The connection broke, so the export is incomplete.", "no_answer") from None

    _receive(http, pool, query, read)


def rows(http: Connection, pool: Pool, query: Query) -> Iterator[ExportedItem]:
    """Downloaded before this returns, so that a slow reader holds no connection."""

    def read() -> Iterator[ExportedItem]:
        with file:
            file.seek(0)
            yield from map(ExportedItem.model_validate_json, file)

    with ExitStack() as stack:
        _download(http, pool, query, file := stack.enter_context(tempfile.TemporaryFile()), None)
        stack.pop_all()
    return read()


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2**16)
    if not head.startswith(b"PAR1"):
        return bool(re.match(rb'id,label,source,confidence\r\n|\{"id":.*,"source":"\w+","confidence":', head))
    try:
        import pyarrow.parquet as pq

        return pq.read_schema(path).names == ["id", "label", "source", "confidence"]
    except (ImportError, ValueError):
        return False


def _must_be_kept(path: Path) -> bool:
    """Whether this is an export that may hold corrections. Refuses unsent ones, and any other file."""
    if not records.holds_anything(path):
        return False
    if (record := records.of(path)) and record.export:
        if not record.is_spent(path):
            raise Conflict(
                f"{path} has been changed since it was exported. Send the corrections with `label`, choose another "
                "path, or give force=True.",
                "export_changed",
            )
        return not record.is_untouched(path)
    if not _is_export(path):
        raise Conflict(
            f"{path} exists and is not an export. Choose another path, or give force=True.", "file_exists"
        )
    return True


def check(out: Path, format: ExportFormat | None, force: bool) -> ExportFormat:
    """Refuse, before any wait, a path that cannot take the export. Gives its format."""
    writing.require_writable(out)
    if not (format := format or EXPORT_FORMATS.get(out.suffix.lower())):
        raise BadArgument(f"End the name in one of {', '.join(EXPORT_FORMATS)}, or give `format`.")
    if not force:
        _must_be_kept(out)
    return format


def save(http: Connection, pool: Pool, query: Query, out: Path, force: bool) -> Path | None:
    """Whole or not at all. Returns the new name of a file that was in the way."""
    info = pool.info()
    countable = query["format"] in ("jsonl", "csv") and not query["source"]
    with writing.replacing(out) as file:
        _download(http, pool, query, file, info.counts.items if countable else None)
        # Asked again, since the wait may have been long.
        kept = records.set_aside(out, "earlier") if not force and _must_be_kept(out) else None
    created = info.created_at.isoformat()
    records.remember(out, records.Record(pool.name, records.digest(out), export=True, created=created))
    return kept
