"""The class that `find` looks for. In an open pool it need not exist yet."""

from sqlalchemy import Connection

from schemas.problem import Refusal
from schemas.strategies import StrategyChoice
from service.base.wording import listed
from service.catalog.classes import Names
from service.catalog.pool import LockedPool, Pool
from service.tasks.spelling import Known


def find(db: Connection, pool: Pool, name: str) -> int | None:
    """The class of that name or else, as with a label, the one that is spelt alike."""
    ids = {known: class_id for class_id, known in Names(db, pool).of.items()}
    found = Known(ids).matches(name)
    return ids[found[0]] if len(found) == 1 else None


def class_id(db: Connection, pool: Pool, choice: StrategyChoice) -> int | None:
    """None if the choice names no class, or one that the pool does not have."""
    return find(db, pool, choice.options["class"]) if "class" in choice.options else None


def require(db: Connection, pool: Pool, name: str, field: str) -> int:
    if (found := find(db, pool, name)) is None:
        names = Names(db, pool)
        known = (
            f"is not among the pool's classes ({listed(names.of.values())})"
            if names.of
            else "has no label yet"
        )
        raise Refusal(f"{name!r} {known}.", "unknown_class", field=field)
    return found


def check(db: Connection, pool: Pool, choice: StrategyChoice, field: str) -> None:
    """Refuse a class that no item could ever be given."""
    if "class" in choice.options and not pool.open_classes:
        require(db, pool, choice.options["class"], field)


def follow_rename(db: Connection, pool: LockedPool, renamed: int, name: str) -> None:
    """Call it before the class loses its name."""
    if pool.autopilot and class_id(db, pool, pool.autopilot) == renamed:
        pool.update(db, autopilot=pool.autopilot.model_copy(update={"options": {"class": name}}))
