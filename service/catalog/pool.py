"""A pool's own row, and the lock under which it and all that it holds change."""

from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, Row, bindparam, select, update

from schemas.names import ModelKind
from schemas.pools import Autopilot, FeatureChoice
from schemas.problem import Refusal
from service.catalog.shapes import Shape
from service.store.tables import pools
from service.tasks import TASKS, Task

_COLUMNS = pools.c.keys()
# Statements that every label post runs are built once: building one takes longer than running it.
_LIVING = pools.c.id == bindparam("pool"), pools.c.name.is_not(None)
_LOAD = select(pools).where(*_LIVING)
LOCKING = update(pools).values(revision=pools.c.revision + 1).returning(pools)
_LOCK = LOCKING.where(*_LIVING)


@dataclass(frozen=True)
class Pool:
    """As it stood when it was read."""

    id: int
    workspace_id: int
    name: str
    task: Task
    open_classes: bool
    model: ModelKind
    features: FeatureChoice
    shape: Shape | None
    """What its items consist of. The first upload settles it."""
    first_file: dict[str, Any] | None
    """How its first file was read, so that later ones are read alike."""
    first_digest: str | None
    """Of the upload whose items were numbered from 0."""
    autopilot: Autopilot | None
    projects: dict[str, str] | None
    """Of the tools that it has been connected to: the identity of the project behind each of their names."""
    resting: bool
    exhausted: bool
    paused: bool
    audited: bool
    """Some audit has been judged, so that a vote may change a verdict."""
    held_open: int
    """The most leased items that annotators in its tool can have open, and so keep from each other."""
    row_count: int
    """Rows from here on are staged by a running upload, and invisible."""
    item_count: int
    unencoded: int
    revision: int
    """Rises each time that the pool is locked."""
    sequence: int
    """Of its latest event."""
    created_at: float

    @classmethod
    def of(cls, row: Row) -> Self:
        """From a row that begins with the columns of `pools`."""
        fields = dict(zip(_COLUMNS, row, strict=False))
        fields["task"], fields["features"] = TASKS[fields["task"]], FeatureChoice(**fields["features"])
        fields["shape"] = fields["shape"] and Shape(**fields["shape"])
        fields["autopilot"] = fields["autopilot"] and Autopilot(**fields["autopilot"])
        return cls(**fields)


class Changeable(TypedDict, total=False):
    task: Task
    open_classes: bool
    model: ModelKind
    features: FeatureChoice
    shape: Shape
    first_file: dict[str, Any]
    first_digest: str | None
    autopilot: Autopilot | None
    projects: dict[str, str]
    resting: bool
    exhausted: bool
    paused: bool
    audited: bool
    held_open: int
    row_count: int
    item_count: int
    unencoded: int
    sequence: int


@dataclass(frozen=True)
class LockedPool(Pool):
    """A pool that no other transaction can change. It keeps in step with `update`, so it is never out of date."""

    def update(self, db: Connection, **changes: Unpack[Changeable]) -> None:
        stored = {
            name: value.name if isinstance(value, Task) else to_jsonable_python(value)
            for name, value in changes.items()
        }
        if stored:
            db.execute(update(pools).where(pools.c.id == self.id).values(stored))
            vars(self).update(changes)


def _living(found: Row | None) -> Row:
    if found is None:
        raise Refusal("The pool has been deleted.", "pool_not_found")
    return found


def load_pool(db: Connection, pool_id: int) -> Pool:
    return Pool.of(_living(db.execute(_LOAD, {"pool": pool_id}).first()))


def lock_pool(db: Connection, pool_id: int) -> LockedPool:
    """Serialise changes to a pool, and give this one the next revision. Take this lock before any other."""
    return LockedPool.of(_living(db.execute(_LOCK, {"pool": pool_id}).first()))
