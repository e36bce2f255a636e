"""Issues the next batch before the annotators run out."""

from sqlalchemy import Connection, Row, func, select

from schemas.batches import NewBatch
from service import jobs
from service.store.locks import update_pool
from service.store.tables import batch_items


def wants_batch(db: Connection, pool: Row) -> bool:
    leased = select(func.count()).where(batch_items.c.pool_id == pool.id, batch_items.c.leased)
    return bool(pool.autopilot and pool.item_count) and db.scalar(leased) < pool.autopilot["refill_below"]


def steer(db: Connection, pool: Row, *, news: bool = False) -> None:
    """Queue a batch for a locked pool if one is due. `news`, such as labels or items, ends a rest."""
    if pool.autopilot is None:
        return
    if pool.resting:
        if not news:
            return
        update_pool(db, pool, resting=False)
    if wants_batch(db, pool) and not any(
        params.get("autopilot") for params in jobs.unfinished_params(db, pool, "batch")
    ):
        new = NewBatch(size=pool.autopilot["batch_size"], strategy=pool.autopilot["strategy"])
        jobs.submit(db, pool, "batch", new.model_dump() | {"autopilot": True})
