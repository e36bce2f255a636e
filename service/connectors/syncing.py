"""A sync brings a pool and its tool up to each other's current state. It may be killed at any point."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import case, delete, select
from structlog.contextvars import bound_contextvars

from schemas.problem import Refusal
from schemas.settings import settings
from service.base import faults
from service.base.chunks import Vote
from service.base.faults import Away
from service.base.logs import log
from service.catalog import annotators
from service.catalog.items import ids_of
from service.connectors import hints, mirror, naming, predicted, pushing
from service.connectors.pulling import pull
from service.connectors.sync import Sync, claim
from service.connectors.tools import ToolConnection
from service.loop import labels
from service.loop.changes import Change, follow
from service.ops.housekeeping import delete_gradually
from service.outbox import broker
from service.store.claims import Superseded
from service.store.database import Now, read, slices, write
from service.store.sealing import unseal
from service.store.tables import destinations, tasks, votes

LONGEST_WAIT = 30
GIVE_UP_AFTER = 3 * 24 * 3600 // LONGEST_WAIT
"""Failed tries at putting a project's settings back, after which its token is forgotten all the same."""
_threads = threading.Semaphore(24)
"""Tools that hang must leave some of the queue's threads to webhooks."""


def _subscribe(sync: Sync) -> None:
    url = sync.state.hook
    if url and sync.details.webhook is None:
        try:
            sync.tool.subscribe(url, {hints.HEADER: unseal(sync.connection.secret)})
            sync.details.webhook = url
        except Refusal as error:
            sync.details.webhook = f"None, so labels come by polling alone. {error}"


def _count_annotators(sync: Sync) -> None:
    """Autopilot must keep more items leased than annotators hold open, or one of them finds nothing to do."""
    if abs(time.time() - sync.state.counted_at) < 6 * settings().poll_seconds:
        return
    sync.state.counted_at = time.time()
    try:
        held_open = sync.tool.held_open()
    except Away:  # labels must flow all the same
        return
    with read() as db:
        known = sync.pool(db).held_open
    if held_open != known:
        with sync.locked() as (db, pool):
            if db.scalar(select(destinations.c.disconnecting).where(destinations.c.id == sync.connection.id)):
                return
            pool.update(db, held_open=held_open)
            follow(db, pool, Change.NOTHING)


def _resume_encoding(sync: Sync) -> None:
    """Encoding gives up when the tool that holds the images stays away."""
    with sync.locked() as (db, pool):
        follow(db, pool, Change.ENCODING_WANTED)


def _exchange(sync: Sync) -> None:
    _subscribe(sync)
    _count_annotators(sync)
    tasks_before = sync.details.tasks
    if not pull(sync):
        return
    if sync.connection.failures:
        _resume_encoding(sync)
    if sync.details.tasks != tasks_before:
        pushing.drop_twins(sync)
    pushing.push(sync)
    predicted.pull(sync)


def _free_items_without_tasks(sync: Sync) -> None:
    annotator = f"{sync.source}:{mirror.NO_TASK}"
    if (pool_id := sync.connection.pool_id) is None:
        return
    query = select(votes.c.row).where(
        votes.c.pool_id == pool_id, votes.c.annotator_id.in_(annotators.with_role(pool_id, "no-task"))
    )
    with read() as db:
        rows = db.scalars(query.distinct()).all()
    for some in slices(rows, 2000):
        with sync.locked() as (db, pool):
            ids = ids_of(db, pool, some).values()
            labels.record(
                db, pool, [Vote(item, kind="withdraw", annotator=annotator, role="no-task") for item in ids]
            )


def _leave(sync: Sync) -> None:
    if sync.connection.failures < GIVE_UP_AFTER:
        if sync.connection.pool_id and sync.details.tasks is not None:
            with suppress(Refusal):  # the last labels are welcome, but a broken config must not hold us here
                pull(sync)
                with sync.locked() as (db, pool):  # a connection that 0.1.0 made is not on record
                    naming.remember(db, pool, sync.source, sync.connection.kind, sync.tool)
        sync.tool.restore(sync.state.hook)
    _free_items_without_tasks(sync)
    delete_gradually(tasks, sync.its_tasks)
    with write() as db:
        db.execute(delete(destinations).where(destinations.c.number == sync.connection.number))


def _explain(error: Exception, connection: ToolConnection) -> str:
    if isinstance(error, Away | Refusal):
        return str(error)
    log.error("sync raised", exc_info=error)
    problem = faults.transient(error)
    return problem.detail if problem else f"An internal error. The log has it under {connection.id}."


def _take(sync: Sync) -> None:
    connection, wait = sync.connection, settings().poll_seconds
    try:
        with sync.renewing():
            if connection.disconnecting:
                _leave(sync)
                return
            _exchange(sync)
        outcome = {"failures": 0, "problem": sync.problem, "synced_at": Now()}
    except Superseded:
        outcome = {}
    except Exception as error:
        outcome = {"failures": connection.failures + 1, "problem": _explain(error, connection)}
        wait = max(wait, min(wait * 2 ** min(connection.failures, 10), LONGEST_WAIT))
        log.warning("sync failed", problem=outcome["problem"])
    sooner = destinations.c.sync_at < Now() + wait
    with suppress(Superseded), write() as db:
        sync.save(
            db,
            claimed_until=None,
            sync_at=case((sooner, destinations.c.sync_at), else_=Now() + wait),
            **outcome,
        )


def run_due(stopping: Callable[[], bool]) -> None:
    if not _threads.acquire(blocking=False):
        return
    try:
        while not stopping() and (connection := claim()):
            broker.wake_now("deliver")  # another thread takes the next while this one waits for its tool
            with bound_contextvars(destination=connection.id):
                _take(Sync(connection))
    finally:
        _threads.release()
