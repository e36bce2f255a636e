"""Who votes in a pool: people, and the service itself when it sets an item aside."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, insert, select, update

from service.base.chunks import AnnotatorRole
from service.catalog.pool import LockedPool, Pool
from service.catalog.votes import Unused
from service.store.database import slices
from service.store.tables import annotators, votes

_COLUMNS = annotators.c.id, annotators.c.name, annotators.c.role
_BY_NAME = select(*_COLUMNS).where(
    annotators.c.pool_id == bindparam("pool"), annotators.c.name.in_(bindparam("names"))
)


class Annotator(NamedTuple):
    id: int
    name: str
    role: AnnotatorRole


def enrol(db: Connection, pool: LockedPool, roles: Mapping[str, AnnotatorRole]) -> dict[str, Annotator]:
    """The annotators of these names, added if need be. Callers may vote under a name of the service's own."""
    found = {
        row.name: Annotator(*row)
        for some in slices(list(roles))
        for row in db.execute(_BY_NAME, {"pool": pool.id, "names": some})
    }
    if new := [
        {"pool_id": pool.id, "name": name, "role": roles[name]} for name in roles if name not in found
    ]:
        found |= {
            row.name: Annotator(*row) for row in db.execute(insert(annotators).returning(*_COLUMNS), new)
        }
    for name, role in roles.items():
        if role not in ("person", found[name].role):
            db.execute(update(annotators).where(annotators.c.id == found[name].id).values(role=role))
            found[name] = found[name]._replace(role=role)
    return found


def with_role(pool_id: int, role: AnnotatorRole) -> Select:
    """Their ids."""
    return select(annotators.c.id).where(annotators.c.pool_id == pool_id, annotators.c.role == role)


def _voters(db: Connection, among: ColumnElement[bool]) -> set[int]:
    return set(db.scalars(select(votes.c.annotator_id).where(among).distinct()))


def unused(db: Connection, pool: Pool) -> Unused:
    known = set(db.scalars(select(annotators.c.id).where(annotators.c.pool_id == pool.id)))
    return Unused(known - _voters(db, votes.c.pool_id == pool.id), pool)


def forget(db: Connection, pool: LockedPool, found: Unused) -> None:
    """A name is personal too, and goes with the last item that it voted on."""
    for some in slices(list(set(found.ids) - _voters(db, found.later_votes())) if found.ids else []):
        db.execute(delete(annotators).where(annotators.c.pool_id == pool.id, annotators.c.id.in_(some)))
