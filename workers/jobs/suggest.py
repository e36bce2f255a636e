"""Applies the pool's model to items that are not in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json
from sqlalchemy import Connection

from schemas import kinds
from schemas.predictions import ItemSuggestion, NewSuggestions
from schemas.problem import Refusal
from schemas.results import FileReport, Suggestions
from service.base.chunks import Chunk
from service.catalog import classes
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Predictions
from service.ingest import outsiders as admitting
from service.ingest import uploads
from service.loop import models
from service.reports.job_reports import Overflow
from service.store import blobs
from service.store.database import read
from workers.attempt import Attempt, Finish
from workers.learning.numerics.rows import spans
from workers.pool_data import learners, snapshots
from workers.pool_data.learners import Model
from workers.pool_data.outsiders import Outsiders
from workers.pool_data.snapshots import Snapshot
from workers.pool_data.unreadable import Unreadable

INLINE = 1000
"""More suggestions go into a file, so that no transaction grows with them."""


def _model(attempt: Attempt, snapshot: Snapshot) -> tuple[Model, Predictions]:
    """The pool's newest, and its predictions. Models are not stored, so a worker trains it again, and keeps it."""
    with read() as db:
        newest = models.newest(db, snapshot.pool)
        stored = models.of_known_content(db, snapshot.pool, newest) or Predictions.empty()

    def train() -> Model:
        (learner := learners.of(attempt, snapshot)).require_trainable()
        if (weights := stored.weights) is not None:
            weights = np.pad(weights, (0, max(snapshot.pool.row_count - len(weights), 0)), constant_values=1)
            weights = weights[snapshot.layout.rows[snapshot.labels.rows]].astype(float)
        attempt.stage("training")
        return learner.train(snapshot.pool.model, weights)

    edition = newest.id if newest else None, None if newest else snapshot.pool.revision, snapshot.class_ids
    return snapshot.features.memo("model", train, edition), stored


def _open(attempt: Attempt[kinds.Suggest], pool: Pool) -> tuple[Iterator[Chunk], bool, dict[str, Any] | None]:
    """The items, whether broken images are left out, and how a file was read."""
    if (work := attempt.work).filename is None:
        new = NewSuggestions.model_validate_json(uploads.input_bytes(attempt.job))
        return iter([admitting.as_chunk(pool, new)]), new.skip_broken, None
    from workers.readers import Target, read_items

    with read() as db:
        target = Target(pool.task, list(classes.Names(db, pool).of.values()), pool.first_file or {})
    reading = read_items(path := uploads.input_file(attempt.job), work.filename, work.options, target)
    # A pass that only checks, so that a fault in the last row does not wait for the encoding of all the others.
    count = 0
    for chunk in attempt.stepping(filter(len, reading.chunks)):
        count += len(admitting.admit(pool, chunk, count))
    if not count and not reading.report.get("image_paths"):
        raise Refusal(f"{work.filename}: The file holds no items.", "unreadable_file")
    return (
        read_items(path, work.filename, work.options, target).chunks,
        work.options.skip_broken,
        reading.report,
    )


def run(attempt: Attempt[kinds.Suggest]) -> Finish[Suggestions]:
    snapshot = snapshots.take(attempt, 0.1)
    pool, _ = snapshot.pool, snapshot.features  # which refuses a pool without items
    chunks, skip_broken, report = _open(attempt, pool)
    (model, stored), broken = _model(attempt, snapshot), Unreadable(attempt, skip_broken)
    with read() as db:
        names = classes.Names(db, pool)
    found: list[ItemSuggestion] = []
    before = 0
    for chunk in filter(len, chunks):
        chunk = admitting.admit(pool, chunk, before)
        for span in spans(len(chunk), 200 if chunk.images else 2000):
            attempt.stage(f"suggesting for item {before + span.start + 1:,}")
            for item_id, guess in model.guesses(
                Outsiders(attempt, snapshot, chunk, span, before, broken), stored
            ):
                if (suggestion := names.suggestion(guess)) is None:
                    raise Refusal("The pool's classes have just changed. Ask again.", "pool_busy")
                found.append(ItemSuggestion.model_construct(id=item_id, **vars(suggestion)))
        before += len(chunk)
    overflow = Overflow(blob=attempt.new_blob()) if len(found) > INLINE else None
    if overflow:
        blobs.save(overflow.blob, Overflow.FILE, to_json(found))

    def finish(db: Connection, pool: LockedPool) -> Suggestions:
        if overflow:
            blobs.release(db, [overflow.blob], Overflow.SECONDS)
            attempt.save_checkpoint(db, overflow)
        return Suggestions(
            items=[] if overflow else found,
            count=len(found),
            left_out=broken.listed(),
            notes=report["notes"] if report else [],
            file=FileReport(**report) if report else None,
        )

    return finish
