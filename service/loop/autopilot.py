"""Issues the next batch before the annotators run out."""

from sqlalchemy import Connection, func, select

from schemas.kinds import Select
from service.catalog import leases, sought
from service.catalog.pool import LockedPool, Pool
from service.catalog.votes import visible_labels
from service.queue import jobs
from service.store.tables import labels


def wants_batch(db: Connection, pool: Pool) -> bool:
    if pool.autopilot is None or not pool.item_count:
        return False
    return leases.count(db, pool) < max(pool.autopilot.refill_below, pool.held_open + 1)


def _labelled(db: Connection, pool: Pool) -> int:
    mine = visible_labels(pool), labels.c.state == "labelled"
    return db.execute(select(func.count()).where(*mine)).scalar_one()


def refill(db: Connection, pool: LockedPool) -> None:
    """Queue a batch if one is due."""
    if pool.autopilot is None or pool.resting or not wants_batch(db, pool):
        return
    if not any(queued.autopilot for queued in jobs.unfinished(db, pool, Select)):
        pilot, size = pool.autopilot, pool.autopilot.batch_size
        if pilot.budget:
            if (left := pilot.budget - _labelled(db, pool)) <= 0:
                pool.update(db, resting=True)
            if (size := min(size, left - leases.count(db, pool))) <= 0:
                return
        wanted = Select(
            size=size,
            strategy=pilot.strategy,
            options=pilot.options,
            class_id=sought.class_id(db, pool, pilot),
            autopilot=True,
        )
        jobs.submit(db, pool, wanted)
