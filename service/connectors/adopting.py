"""Makes items of a tool's tasks. They travel as one upload, so that its first sample is drawn from them all."""

import base64
import io
import json
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import select, update

from schemas.base import is_name, is_storable
from schemas.results import ItemsStored
from schemas.settings import settings
from service.catalog.pool import Pool
from service.connectors import mirror
from service.connectors.base import Json, Question, ToolTask
from service.connectors.sync import Sync
from service.ingest import uploads
from service.queue import lifecycle
from service.store import tables
from service.store.database import now, read, write
from service.store.tables import tasks

RETRY_SECONDS = 60


def mark(source: str) -> str:
    """The stored `data` of an item made from a task. Only such an item is replaced or deleted with its task."""
    return json.dumps({"source": source}, separators=(",", ":"))


def fits(pool: Pool, question: Question) -> bool:
    """Whether a task's text or image alone makes an item of this pool."""
    shape = pool.shape
    if shape is None:
        return True
    return not (shape.views or shape.cells) and (shape.text, shape.image) == (
        question.medium == "text",
        question.medium == "image",
    )


def valid_id(item: str | None) -> bool:
    return item is not None and is_name(item)


def flaw(task: ToolTask, question: Question) -> str | None:
    """Why an upload would refuse the task. One bad task must not keep out the rest."""
    content = task.content
    if content is None:
        return f"it has no {question.medium} under {question.key!r}"
    if not is_storable(content):
        return f"its {question.medium} holds a NUL or a broken character"
    limit = f"max_{question.medium}_bytes"
    if len(content.encode()) > getattr(settings(), limit):
        return f"its {question.medium} is past NEXTBATCH_{limit.upper()}"
    if question.medium == "image" and not content.lower().startswith(("http://", "https://")):
        try:
            base64.b64decode(
                content.partition(";base64,")[2] if content.startswith("data:") else "?", validate=True
            )
        except ValueError:
            return "its image is not an http(s) URL or a base64 data: URL"
    return None


class Upload:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._items: dict[str, Json] = {}
        self._size = 0

    def add(self, task: ToolTask) -> None:
        assert task.item and task.content is not None
        source = self._sync.source
        content = {"id": task.item, self._sync.tool.question.medium: task.content, "data": {"source": source}}
        item = self._items.setdefault(task.item, content)
        for user, answer in mirror.latest(task.answers).items():
            said = (
                {"skipped": True}
                if answer.label is None
                else {"label": answer.label, "ground_truth": answer.ground_truth}
            )
            at = datetime.fromtimestamp(answer.at, UTC).isoformat()
            item.setdefault("votes", []).append({"annotator": f"{source}:{user}", "at": at, **said})
        self._size += len(task.content) + 100

    @property
    def full(self) -> bool:
        return self._size > settings().max_body_bytes

    def submit(self, cursor: Any) -> None:
        """Queue what has been added, and move the cursor in the same transaction."""
        sync = self._sync
        if not self._items:
            sync.state.cursor = cursor
            return
        with read() as db:
            pool = sync.pool(db)
        body = {"items": list(self._items.values()), "replace": True, "skip_broken": True}
        blob = uploads.spool(pool, io.BytesIO(json.dumps(body).encode()))
        with sync.locked() as (db, pool):
            queued = [*sync.state.uploads, uploads.submit_json(db, pool, blob)]
            sync.hold(
                db, state=sync.state.model_copy(update={"uploads": queued, "cursor": cursor}).model_dump()
            )
        sync.state.uploads, sync.state.cursor = queued, cursor
        self._items, self._size = {}, 0


def watch_uploads(sync: Sync) -> bool:
    """Look after the uploads of earlier syncs. Returns whether one has yet to succeed."""
    if not sync.state.uploads:
        return False
    with read() as db:
        found = db.execute(select(tables.jobs).where(tables.jobs.c.id.in_(sync.state.uploads))).all()
        moment = now(db)
    for job in found:
        if job.status == "succeeded":
            with write() as db:
                for broken in ItemsStored(**job.result).left_out:
                    which = sync.its_tasks, tasks.c.item == broken.id
                    db.execute(update(tasks).where(*which).values(left_out=f"its image: {broken.reason}"))
        elif job.status == "cancelled":
            sync.problem = f"The job {job.id}, which adds tasks to the pool, was cancelled. Retry it."
        elif job.status == "failed":
            sync.problem = f"Adding tasks to the pool failed, and will be tried again. {job.error['detail']}"
            if moment > job.ended_at + RETRY_SECONDS * settings().retry_scale:
                with write() as db:
                    lifecycle.retry(db, job.id)
    if len(found) < len(sync.state.uploads):  # cleared away before it could succeed
        sync.state.cursor = None
    sync.state.uploads = [job.id for job in found if job.status != "succeeded"]
    return bool(sync.state.uploads)
