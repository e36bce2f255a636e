from sqlalchemy import Connection, Row, update

from schemas.problem import Refusal
from service.store.tables import pools


def lock_pool(db: Connection, pool_id: int) -> Row:
    """Serialise changes to a pool, and give this one the next revision. Take this lock before any other."""
    statement = update(pools).where(pools.c.id == pool_id, pools.c.name.is_not(None))
    pool = db.execute(statement.values(revision=pools.c.revision + 1).returning(pools)).first()
    if pool is None:
        raise Refusal("The pool has been deleted.", 404)
    return pool


def update_pool(db: Connection, pool: Row, **values: object) -> Row:
    return db.execute(update(pools).where(pools.c.id == pool.id).values(**values).returning(pools)).one()
