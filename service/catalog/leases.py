"""A lease keeps an item in one open batch at a time."""

from sqlalchemy import Connection, func, select

from service.catalog.pool import Pool
from service.store.tables import batch_items, items

WITH_ITEMS = batch_items.join(
    items, (items.c.pool_id == batch_items.c.pool_id) & (items.c.row == batch_items.c.row)
)
"""The members of batches, but for those that have been deleted."""


def count(db: Connection, pool: Pool) -> int:
    return db.execute(
        select(func.count()).where(batch_items.c.pool_id == pool.id, batch_items.c.leased)
    ).scalar_one()


def rows(db: Connection, pool: Pool) -> list[int]:
    return list(
        db.scalars(select(batch_items.c.row).where(batch_items.c.pool_id == pool.id, batch_items.c.leased))
    )
