"""One worker's sync of one tool: its claim, its state, and transactions that commit only while the claim holds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from schemas.problem import Refusal
from schemas.settings import settings
from service.catalog.pool import LockedPool, Pool, load_pool, lock_pool
from service.connectors import naming
from service.connectors.tools import ToolConnection
from service.store import claims
from service.store.database import Now, write
from service.store.tables import destinations, tasks

A_WORKSPACE = 4
"""Syncs under way, so that one workspace's tools cannot take every thread by hanging."""
NEVER = 1e12
"""`sync_at` during a sync. Anything earlier means that more was asked for meanwhile."""


def due() -> ColumnElement[bool]:
    """A sync whose worker's claim has lapsed is due again."""
    set_back = and_(destinations.c.synced_at > Now(), destinations.c.failures == 0)  # the clock, since then
    idle = destinations.c.claimed_until.is_(None), or_(destinations.c.sync_at <= Now(), set_back)
    wanted = or_(destinations.c.enabled, destinations.c.disconnecting)
    other = destinations.alias("other")
    syncing = (
        select(other.c.workspace_id).where(other.c.claimed_until >= Now()).group_by(other.c.workspace_id)
    )
    has_room = destinations.c.workspace_id.not_in(syncing.having(func.count() >= A_WORKSPACE))
    return and_(
        destinations.c.sync_at.is_not(None),
        wanted,
        has_room,
        or_(and_(*idle), destinations.c.claimed_until < Now()),
    )


def claim() -> ToolConnection | None:
    first = claims.first_due(destinations, due(), destinations.c.sync_at)
    claimed = claims.claim(destinations, first, sync_at=NEVER, claimed_until=claims.renewed())
    return ToolConnection.of(claimed) if claimed else None


class Sync:
    def __init__(self, connection: ToolConnection) -> None:
        self.connection, self.state, self.details = connection, connection.state, connection.details
        self.tool = connection.tool()
        self.mode = self.tool.options.mode
        self.source = self.state.source or naming.plain(connection.kind, self.tool.project)
        self.its_tasks = tasks.c.destination == connection.number
        self.problem: str | None = None
        """Trouble that does not stop the sync."""

    def pool(self, db: Connection) -> Pool:
        try:
            return load_pool(db, self.connection.pool_id or 0)
        except Refusal:
            raise claims.Superseded from None

    def hold(self, db: Connection, **values: Any) -> None:
        """Renew the claim, which also fences the transaction. Raises Superseded."""
        live = destinations.c.claimed_until.is_not(None)
        claims.hold(db, destinations, self.connection.number, self.connection.attempt, live, **values)

    def save(self, db: Connection, **values: Any) -> None:
        self.state.tool = self.tool.memory.model_dump()
        self.hold(db, state=self.state.model_dump(), details=self.details.model_dump(), **values)

    def confirm(self) -> None:
        """Call before changing anything in the tool."""
        with write() as db:
            self.save(db)

    @contextmanager
    def locked(self) -> Iterator[tuple[Connection, LockedPool]]:
        with write() as db:
            pool = lock_pool(db, self.connection.pool_id or 0)
            self.hold(db)
            yield db, pool

    @contextmanager
    def renewing(self) -> Iterator[None]:
        def renew() -> None:
            with write() as db:
                self.hold(db)

        ended = threading.Event()
        threading.Thread(
            target=claims.renew_until, args=(ended, renew, settings().lease_seconds / 4), daemon=True
        ).start()
        try:
            yield
        finally:
            ended.set()
