"""Selects a batch."""

from typing import Any

import numpy as np
from sqlalchemy import Connection

from schemas import kinds
from schemas.batches import BatchSummary
from service.base.wording import listed
from service.catalog import classes, sought
from service.catalog.pool import LockedPool
from service.catalog.predictions import Guess, Predictions
from service.loop import autopilot, batches, models
from service.loop.batches import Picks
from service.loop.changes import Change, follow
from service.store.database import read
from workers.attempt import Attempt, Finish, Overtaken
from workers.learning.strategies import Query, Selection
from workers.pool_data import learners, snapshots
from workers.pool_data.learners import Learner
from workers.pool_data.reviewing import reviewable
from workers.pool_data.snapshots import Snapshot


def _guesses(learner: Learner, stored: Predictions, positions: np.ndarray) -> list[Guess | None]:
    guesses = stored.at(learner.snapshot.layout.rows[positions].tolist())
    if None in guesses and learner.trainable:  # a retrain is still to come
        fresh = learner.quick_guesses(positions).at(range(len(positions)))
        guesses = [old or new for old, new in zip(guesses, fresh, strict=True)]
    return guesses


def _options(wanted: kinds.Select, snapshot: Snapshot) -> tuple[dict[str, Any], list[str]]:
    """As learning takes them, which knows a class by its number, and any notes on them."""
    if "class" not in wanted.options:
        return wanted.options, []
    with read() as db:
        names = classes.Names(db, snapshot.pool)
        class_id = names.successors.get(wanted.class_id or -1) or sought.class_id(db, snapshot.pool, wanted)
    notes = []
    if class_id is None and names.of:
        notes.append(
            f"{wanted.options['class']!r} is not yet among the pool's classes ({listed(names.of.values())})."
        )
    labelled = {snapshot.class_ids[number]: number for number in snapshot.labels.classes.tolist()}
    return {"class_": labelled.get(class_id or -1, -1)}, notes


def _pick(attempt: Attempt[kinds.Select], snapshot: Snapshot, predictions: Predictions) -> Picks:
    wanted = attempt.work
    review = wanted.strategy == "review"
    chosen = Selection(np.empty(0, np.int64), np.empty(0), wanted.strategy, ("The pool has no items.",))
    options, notes = _options(wanted, snapshot)
    learner = learners.of(attempt, snapshot)
    if len(snapshot.layout):
        query = Query(
            features=snapshot.features,
            labels=snapshot.labels,
            leased=snapshot.leased,
            free=reviewable(snapshot, wanted.annotator) if review else snapshot.free(),
            size=wanted.size,
            seed=wanted.seed,
            progress=attempt.stage("selecting"),
            disagreement=snapshot.verdicts["disagreement"],
        )
        chosen = learner.select(wanted.strategy, query, options)
    notes, pool = [*notes, *chosen.notes], snapshot.pool
    if pool.unencoded:
        notes.append(
            f"Picked from a random sample: {pool.unencoded:,} of the pool's {pool.item_count:,} items "
            "are still being encoded."
        )
    return Picks(
        rows=snapshot.layout.rows[chosen.rows].tolist(),
        scores=chosen.scores.astype(float).tolist(),
        # A second opinion is worth most when nothing prompts it.
        guesses=[None] * len(chosen.rows) if review else _guesses(learner, predictions, chosen.rows),
        purpose="review" if review else "label",
        strategy=chosen.strategy,
        seed=wanted.seed,
        notes=notes,
        revision=pool.revision,
        annotator=wanted.annotator,
    )


def run(attempt: Attempt[kinds.Select]) -> Finish[BatchSummary | None]:
    snapshot = snapshots.take(attempt)
    with read() as db:
        model = models.newest(db, snapshot.pool)
        predictions = models.of_known_content(db, snapshot.pool, model)
    lost_model = model is not None and predictions is None
    picks = _pick(attempt, snapshot, predictions or Predictions.empty())
    by_autopilot = attempt.work.autopilot

    def finish(db: Connection, pool: LockedPool) -> BatchSummary | None:
        follow(db, pool, Change.ENCODING_WANTED | Change.MODEL if lost_model else Change.ENCODING_WANTED)
        # Another batch may have got in first, or autopilot been turned off.
        if by_autopilot and not autopilot.wants_batch(db, pool):
            return None
        if not attempt.redone and batches.overtaken(db, pool, picks):
            raise Overtaken
        if not picks.rows:
            if picks.purpose == "label" and not pool.unencoded and not (by_autopilot and pool.exhausted):
                batches.announce_exhausted(db, pool)
            if by_autopilot and pool.revision == picks.revision + 1:  # else something came up meanwhile
                pool.update(db, resting=True)
            if by_autopilot:
                return None
        return batches.issue(db, pool, picks, attempt.work.expires_in)

    return finish
