"""What webhooks and annotation tools share, as the places where batches and events go."""

import time
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, Row, Select, insert, select, update

from schemas.base import Page, Paging
from schemas.destinations import Destination, Outward
from schemas.problem import Refusal
from service.access import owned
from service.access.keys import Caller
from service.base import outbound
from service.catalog.pool import LockedPool, Pool, lock_pool
from service.outbox import events
from service.store.database import new_id, read
from service.store.paging import page
from service.store.sealing import seal, unseal
from service.store.tables import deliveries, destinations, pools

REMOVED = "removed"
"""The kind of a deleted destination, until the sweeper has erased its deliveries or tasks."""
STEP = 5_000


def vet(caller: Caller, new: Outward) -> None:
    """Looks a name up, so call it before opening a transaction."""
    if new.allow_private:
        caller.require("admin", operator=True)
    outbound.check(str(new.url), new.allow_private)


def add(
    db: Connection, caller: Caller, pool: Pool | None, kind: str, new: Outward, secret: str, **values: object
) -> Row:
    destination_id = new_id("dest")
    db.execute(
        insert(destinations).values(
            id=destination_id,
            workspace_id=caller.workspace_id,
            pool_id=pool.id if pool else None,
            kind=kind,
            secret=seal(db, secret),
            approved=new.allow_private,
            **values,
        )
    )
    return find(db, caller, destination_id)


def _visible(caller: Caller) -> Select:
    query = select(destinations, pools.c.name.label("pool")).outerjoin(
        pools, pools.c.id == destinations.c.pool_id
    )
    return query.where(caller.sees(destinations.c.workspace_id), destinations.c.kind != REMOVED)


def find(db: Connection, caller: Caller, destination_id: str) -> Row:
    return owned.find(db, _visible(caller), destinations, destination_id, "destination")


def full_url(destination: Row) -> str:
    return destination.url + unseal(destination.url_rest) if destination.url_rest else destination.url


def shown_url(caller: Caller, destination: Row) -> str:
    """The rest of a URL may hold a token, which a key that may only read must not learn."""
    if caller.may("write"):
        with suppress(Refusal):
            return full_url(destination)
    return f"{destination.url}…" if destination.url_rest else destination.url


def describe(caller: Caller, destination: Row) -> Destination:
    return Destination(**{**destination._mapping, "url": shown_url(caller, destination)})


def listing(
    db: Connection, caller: Caller, pool: Pool | None, paging: Paging, *where: ColumnElement[bool]
) -> Page[Destination]:
    query = _visible(caller).where(destinations.c.pool_id == pool.id) if pool else _visible(caller)
    return page(
        db,
        query.where(*where),
        destinations.c.number,
        paging,
        lambda rows: [describe(caller, row) for row in rows],
    )


def set_enabled(db: Connection, destination_id: str, enabled: bool, problem: str | None = None) -> None:
    db.execute(
        update(destinations)
        .where(destinations.c.id == destination_id)
        .values(enabled=enabled, problem=problem)
    )
    if not enabled:
        waiting = deliveries.c.destination_id == destination_id, deliveries.c.status == "pending"
        some = select(deliveries.c.number).where(*waiting).limit(STEP)  # any others fail as they come due
        db.execute(
            update(deliveries).where(deliveries.c.number.in_(some.correlate(None))).values(status="failed")
        )


def _discard(db: Connection, *which: ColumnElement[bool]) -> None:
    idle = dict.fromkeys(("pool_id", "target", "token", "sync_at", "claimed_until", "problem"))
    off = {"enabled": False, "disconnecting": False, "failures": 0, "attempt": destinations.c.attempt + 1}
    db.execute(update(destinations).where(*which).values(kind=REMOVED, **idle, **off))


def _remove(db: Connection, which: ColumnElement[bool], **values: object) -> None:
    """A tool's row stays until a worker has put the project's settings back."""
    _discard(db, which, destinations.c.kind == "webhook")
    events.sync_soon(db, which := which & (destinations.c.kind != REMOVED))
    db.execute(
        update(destinations).where(which).values(disconnecting=True, failures=0, problem=None, **values)
    )


def remove(db: Connection, destination: Row, *, force: bool = False) -> None:
    mine = destinations.c.id == destination.id
    if destination.kind != "webhook" and destination.pool_id:
        lock_pool(db, destination.pool_id).update(db, held_open=0)
    if force:
        _discard(db, mine)
    else:
        _remove(db, mine)


def remove_all(db: Connection, pool: LockedPool) -> None:
    _remove(db, destinations.c.pool_id == pool.id, pool_id=None)


def wait_until_gone(caller: Caller, destination_id: str, seconds: float) -> Destination | None:
    """The destination, if it is still there after that time or its tool cannot be reached."""
    deadline = time.monotonic() + seconds
    while True:
        with read() as db:
            found = db.execute(_visible(caller).where(destinations.c.id == destination_id)).first()
        if found is None or found.problem or time.monotonic() > deadline:
            return describe(caller, found) if found else None
        time.sleep(0.1)
