"""Deleting items."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete

from service.catalog.pool import LockedPool
from service.catalog.votes import write_verdicts
from service.catalog.voting import Verdict
from service.loop import audits, batches
from service.loop.changes import Change, follow
from service.store import blobs
from service.store.database import slices
from service.store.tables import items, votes


def delete_items(db: Connection, pool: LockedPool, rows: Sequence[int]) -> None:
    """Delete items with their votes. A job then takes them out of the array files."""
    removed = 0
    audits.keep_answers(db, pool, rows)
    for some in slices(rows):
        mine = items.c.pool_id == pool.id, items.c.row.in_(some), items.c.row < pool.row_count
        gone = db.execute(delete(items).where(*mine).returning(items.c.row, items.c.image_blob)).all()
        if not gone:
            continue
        removed += len(gone)
        blobs.release(db, [item.image_blob for item in gone])
        db.execute(delete(votes).where(votes.c.pool_id == pool.id, votes.c.row.in_(some)))
        write_verdicts(db, pool, {item.row: Verdict("deleted") for item in gone}, pool.revision)
    if removed:
        pool.update(db, item_count=pool.item_count - removed)
        batches.end_leases(db, pool, rows)
        follow(db, pool, Change.ITEMS_REMOVED)
