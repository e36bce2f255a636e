"""The job that takes deleted and replaced content out of a pool's array files."""

import numpy as np
from sqlalchemy import Connection, Row, select, update

from service import housekeeping
from service.store import blobs, tables
from service.store.database import read
from service.store.tables import labels
from workers import preparing, segments
from workers.attempt import Attempt, Done, Finish


def purge(attempt: Attempt) -> Finish:
    housekeeping.forget_deleted_ids(attempt.job.pool_id)
    with read() as db:
        layout = segments.Layout(segments.visible(db, attempt.pool(db)))
        deleted = db.scalars(
            select(labels.c.row).where(labels.c.pool_id == attempt.job.pool_id, labels.c.state == "deleted")
        ).all()
    live = layout.current & ~np.isin(layout.rows, deleted)
    progress, after = attempt.stage("rewriting", 0, 0.2), []
    for segment, start in zip(layout.segments, layout.starts, strict=False):
        kept = np.flatnonzero(live[start : start + segment.size])
        if 0 < len(kept) < segment.size:
            segments.save(key := attempt.new_blob(), segments.load(segment).take(kept))
            after.append(segment._replace(blob=key, size=len(kept)))
        elif len(kept):
            after.append(segment)
        progress(start / len(layout))
    preparing.features(attempt, segments.Layout(after), 0.2, 1)  # so that no batch has to wait for them

    def finish(db: Connection, pool: Row) -> Done:
        rewritten = {segment.id: segment for segment in after}
        segments.drop(db, [old for old in layout.segments if old.id not in rewritten])
        for old in layout.segments:
            if (new := rewritten.get(old.id, old)) != old:
                db.execute(
                    update(tables.segments)
                    .where(tables.segments.c.id == old.id)
                    .values(blob=new.blob, size=new.size)
                )
                blobs.keep(db, new.blob)
                blobs.release(db, [old.blob])
        preparing.drop_unused(db, pool)
        return Done({"removed": int((~live).sum())})

    return finish
