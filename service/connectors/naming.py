"""A project's name in a pool. It begins its annotators' names, and marks the items made from its tasks.

A sync withdraws every vote under that name which the project lacks, so two projects must never share one.
"""

from itertools import count

from sqlalchemy import BigInteger, Connection, func, select

from service.catalog.pool import LockedPool
from service.connectors.base import Survey, Tool
from service.store.tables import annotators, votes


def plain(kind: str, project: str) -> str:
    return f"{kind}:{project}"


def _has_anothers_votes(db: Connection, pool: LockedPool, name: str, survey: Survey) -> bool:
    """0.1.0 kept no identities. The project that cast a name's votes has an answer from the moment of one."""
    theirs = select(annotators.c.id).where(
        annotators.c.pool_id == pool.id,
        annotators.c.role != "no-task",
        annotators.c.name.startswith(f"{name}:", autoescape=True),
    )
    cast = select(votes.c.id).where(votes.c.pool_id == pool.id, votes.c.annotator_id.in_(theirs)).limit(1)
    if not db.scalar(theirs.limit(1)):
        return False
    moments = [round(answer.at * 1e6) for answer in survey.answers]
    return not db.scalar(cast.where(func.round(votes.c.at * 1e6).cast(BigInteger).in_(moments)))


def _identity(kind: str, tool: Tool) -> str | None:
    return f"{plain(kind, tool.project)} {own}" if (own := tool.identity()) else None


def remember(db: Connection, pool: LockedPool, name: str, kind: str, tool: Tool) -> None:
    if identity := _identity(kind, tool):
        pool.update(db, projects=(pool.projects or {}) | {name: identity})


def take(db: Connection, pool: LockedPool, kind: str, tool: Tool, survey: Survey) -> str:
    """The name that the project has had in this pool, or else the first that is free."""
    first, taken = plain(kind, tool.project), pool.projects or {}
    if (identity := _identity(kind, tool)) is None:
        return first
    if known := next((name for name in taken if taken[name] == identity), None):
        return known
    names = (f"{first}-{number}" if number > 1 else first for number in count(1))
    name = next(one for one in names if one not in taken and not _has_anothers_votes(db, pool, one, survey))
    remember(db, pool, name, kind, tool)
    return name
