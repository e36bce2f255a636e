"""What a pool's arrays call for after an upload: features to be built, or small segments to be merged."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from schemas import kinds
from service.catalog.pool import Pool
from service.loop.changes import Change
from service.store import blobs
from service.store.tables import jobs
from workers.pool_data import preparing, segments
from workers.pool_data.segments import Segment

SMALL = 1_000
"""Neighbouring segments of fewer rows get merged, since every new snapshot opens them all."""
MANY = 64
"""Segments that a merge must save."""
_NEXT_KIND = (
    select(jobs.c.kind)
    .where(jobs.c.pool_id == bindparam("pool"), jobs.c.status == "queued", jobs.c.lane == kinds.ORDER)
    .order_by(jobs.c.position, jobs.c.number)
    .limit(1)
)


def _bulk(segment: Segment) -> int:
    """In rows. The states of four words, at a byte a column, take the room of a row's vector."""
    return segment.size + segment.words // 4


def _neighbours(listed: Sequence[Segment]) -> list[list[Segment]]:
    """Small neighbours together, and every other segment alone."""
    found: list[list[Segment]] = []
    rows = 0
    for before, segment in zip([None, *listed], listed, strict=False):
        alike = (
            before and before.background == segment.background and max(_bulk(before), _bulk(segment)) < SMALL
        )
        if not alike or rows >= 10 * SMALL:
            found.append([])
            rows = 0
        found[-1].append(segment)
        rows += _bulk(segment)
    return found


def runs(listed: Sequence[Segment], covered: int) -> list[list[Segment]]:
    """The segments that are to become one. To merge the first `covered` costs a new fit, so they wait until many."""
    if covered - len(_neighbours(listed[:covered])) >= MANY:
        return _neighbours(listed)
    return [[segment] for segment in listed[:covered]] + _neighbours(listed[covered:])


def upload_follows(db: Connection, pool: Pool) -> bool:
    """That one will see to the features."""
    return db.scalar(_NEXT_KIND, {"pool": pool.id}) == kinds.Upload.KIND


def wanted(db: Connection, pool: Pool, *, prepared: bool = False) -> Change:
    listed, known = segments.visible(db, pool), preparing.caches_of(db, pool.id)
    planned, change = preparing.partition(listed, known), Change.NOTHING
    in_database = sum(_bulk(one) for one in listed[planned.covered :] if blobs.is_small(one.blob))
    if in_database >= SMALL or len(listed) - len(runs(listed, planned.covered)) >= MANY:
        change |= Change.FRAGMENTED
    if not (prepared or planned.is_built(known) or upload_follows(db, pool)):
        change |= Change.UNPREPARED
    return change
