"""When an audit is judged: as its batch closes, and again whenever its answers change."""

from sqlalchemy import Connection, bindparam, or_, select

from schemas.kinds import Certify
from service.catalog.pool import LockedPool, Pool
from service.queue import jobs
from service.store.tables import audits, batch_items, batches, labels

JUDGED = ("applied", "rejected")
ASKING = select(batches.c.id).where(batches.c.id == audits.c.recheck_id, batches.c.status == "open")
"""A run's open batch of second opinions."""
_TOUCHED = select(labels.c.row).where(
    labels.c.pool_id == bindparam("pool"), labels.c.revision > bindparam("since")
)
_OUTDATED = (
    select(audits.c.batch_id)
    .join(batch_items, batch_items.c.batch_id == audits.c.batch_id)
    .where(batch_items.c.pool_id == bindparam("pool"), batch_items.c.row.in_(_TOUCHED))
    .where(audits.c.status.in_(JUDGED), ~ASKING.exists())
    .distinct()
)


def outdated(db: Connection, pool: Pool, since: int) -> list[str]:
    """The batches of the judged audits whose items changed after this revision, unless more answers are due."""
    return list(db.scalars(_OUTDATED, {"pool": pool.id, "since": since}))


def awaited(db: Connection, pool: Pool) -> set[str]:
    """The batches of the audits that are about to be judged."""
    return {queued.batch_id for queued in jobs.unfinished(db, pool, Certify)}


def request(db: Connection, pool: LockedPool, batch_id: str) -> None:
    """A job that is running already looks for later answers as it ends."""
    if batch_id not in awaited(db, pool):
        jobs.submit(db, pool, Certify(batch_id=batch_id))


def after_votes(db: Connection, pool: LockedPool) -> None:
    if pool.audited:
        for batch_id in outdated(db, pool, pool.revision - 1):
            request(db, pool, batch_id)


def after_batch(db: Connection, pool: LockedPool, batch_id: str) -> None:
    its = or_(audits.c.batch_id == batch_id, audits.c.recheck_id == batch_id)
    live = audits.c.status.in_(("auditing", *JUDGED))
    if audit_batch := db.scalar(select(audits.c.batch_id).where(audits.c.pool_id == pool.id, its, live)):
        request(db, pool, audit_batch)
