"""The annotation tools, and a pool's connection to one."""

from dataclasses import dataclass, fields
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import Connection, Row, select

from schemas.destinations import ToolDetails
from service.connectors.argilla import Argilla
from service.connectors.base import Json, Tool
from service.connectors.label_studio.tool import LabelStudio
from service.store.sealing import unseal
from service.store.tables import destinations

TOOLS: dict[str, type[Tool]] = {"label-studio": LabelStudio, "argilla": Argilla}
"""By the `kind` of their destinations."""


class SyncState(BaseModel):
    """What one sync leaves for the next."""

    tool: Json
    """The connector's own memory."""
    hook: str | None
    """The address that the tool is to call when labels change."""
    source: str | None = None
    """The project's name in the pool. A connection that 0.1.0 made has the plain one."""
    cursor: Any = None
    """Where the next reading starts."""
    shown: list[int] | None = [0, 0]
    """The batches that had been issued and withdrawn when the tool was last given an order."""
    counted_at: float = 0
    """When the tool's annotators were last counted."""
    uploads: list[str] = []
    """The jobs that add tasks to the pool, until they succeed."""
    versions: dict[str, int] = {}
    """The predictions that each of the user's own models had in the tool, when they were last read."""
    incomplete: dict[str, int] = {}
    """For the versions that also predicted tasks without an item: how many tasks had one."""
    predicted_at: float = 0
    """Before this time they are not read again."""


@dataclass(frozen=True)
class ToolConnection:
    """A destination that is an annotation tool."""

    number: int
    id: str
    kind: str
    pool_id: int | None
    """None once the pool has been deleted."""
    url: str
    token: str
    """Sealed, as is `secret`."""
    approved: bool
    secret: str
    options: Json
    state: SyncState
    details: ToolDetails
    attempt: int
    failures: int
    disconnecting: bool

    @classmethod
    def of(cls, row: Row) -> Self:
        stored = {field.name: getattr(row, field.name) for field in fields(cls)}
        stored["state"], stored["details"] = SyncState(**row.state), ToolDetails(**row.details)
        return cls(**stored)

    def tool(self) -> Tool:
        return TOOLS[self.kind](
            self.url, lambda: unseal(self.token), self.approved, self.options, self.state.tool
        )


def connection_of(db: Connection, pool_id: int) -> ToolConnection | None:
    found = db.execute(
        select(destinations).where(destinations.c.pool_id == pool_id, destinations.c.kind != "webhook")
    )
    return next(map(ToolConnection.of, found.all()), None)
