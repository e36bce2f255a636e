"""Takes deleted and replaced content out of a pool's array files, and merges small ones."""

import numpy as np
from sqlalchemy import Connection, select, update

from schemas import kinds
from schemas.results import Purged
from service.catalog import annotators
from service.catalog.pool import LockedPool
from service.ops import housekeeping
from service.store import blobs, tables
from service.store.database import read
from service.store.tables import labels
from workers.attempt import Attempt, Finish
from workers.pool_data import collecting, preparing, segments, upkeep


def run(attempt: Attempt[kinds.Purge]) -> Finish[Purged]:
    housekeeping.forget_deleted_ids(attempt.job.pool_id)
    with read() as db:
        layout = segments.Layout(segments.visible(db, pool := attempt.pool(db)))
        unused_names = annotators.unused(db, pool)
        deleted = db.scalars(
            select(labels.c.row).where(labels.c.pool_id == attempt.job.pool_id, labels.c.state == "deleted")
        ).all()
    live = layout.current & ~np.isin(layout.rows, deleted)
    kept = {
        segment: np.flatnonzero(live[start : start + segment.size])
        for segment, start in zip(layout.segments, layout.starts, strict=False)
    }
    progress, after = attempt.stage("rewriting", 0, 0.2), []
    covered = preparing.partition(layout.segments, preparing.known_caches(attempt)).covered
    if any(len(kept[segment]) < segment.size for segment in layout.segments[:covered]):
        covered = 0  # the fit is lost anyway
    fitted = set(layout.segments[:covered])
    for run in upkeep.runs([segment for segment in layout.segments if len(kept[segment])], covered):
        last = run[-1]
        if len(run) > 1 or len(kept[last]) < last.size or (blobs.is_small(last.blob) and last not in fitted):
            content = segments.joined([segments.load(segment).take(kept[segment]) for segment in run])
            segments.save(key := attempt.new_blob(), content)
            last = last._replace(blob=key, size=len(content.rows), words=content.word_count)
        after.append(last)
        progress(len(after) / len(layout.segments))
    preparing.features(attempt, segments.Layout(after), 0.2, 1)  # so that no batch has to wait for them
    swap_predictions = collecting.purge(attempt)

    def finish(db: Connection, pool: LockedPool) -> Purged:
        rewritten = {segment.id: segment for segment in after}
        segments.drop(db, [old for old in layout.segments if old.id not in rewritten])
        for old in layout.segments:
            if (new := rewritten.get(old.id, old)) != old:
                db.execute(
                    update(tables.segments)
                    .where(tables.segments.c.id == old.id)
                    .values(blob=new.blob, size=new.size, words=new.words)
                )
                blobs.keep(db, new.blob)
                blobs.release(db, [old.blob])
        swap_predictions(db)
        preparing.drop_unused(db, pool)
        annotators.forget(db, pool, unused_names)
        return Purged(removed=int((~live).sum()))

    return finish
