"""Freezes the model's predictions, and draws the audit that tests them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, Row, insert

from schemas import kinds
from schemas.batches import BatchSummary
from schemas.problem import Refusal
from schemas.settings import settings
from service.catalog import classes
from service.catalog.pool import LockedPool
from service.catalog.predictions import Predictions
from service.loop import audits, batches, models
from service.loop.batches import Picks
from service.store import blobs, tables
from service.store.database import new_id, read
from workers.attempt import Attempt, Finish, Overtaken
from workers.learning.audit import guarantee
from workers.learning.audit.guarantee import Promise
from workers.learning.audit.sample import rare
from workers.learning.labels import memberships
from workers.pool_data import learners, snapshots
from workers.pool_data.learners import Learner
from workers.pool_data.snapshots import Snapshot


def _candidates(snapshot: Snapshot, wanted: kinds.Audit, runs: Sequence[Row], promise: Promise) -> np.ndarray:
    free = np.flatnonzero(snapshot.free())
    if not len(free):
        raise Refusal(
            "No unlabelled item is free. Release the open batches, or add items.", "nothing_to_audit"
        )
    new = free[snapshot.layout.rows[free] >= max((run.end_row for run in runs), default=0)]
    if wanted.scope == "new" and not len(new):
        raise Refusal("No free, unlabelled item has arrived since the last run.", "nothing_to_audit")
    if wanted.scope is None:
        least = guarantee.smallest_audit(len(new), promise, audits.risk_for(0), settings().max_batch)
        return new if least and 2 * max(least, wanted.audit_size or 0) <= len(new) else free
    return new if wanted.scope == "new" else free


def _size(wanted: kinds.Audit, candidates: int, promise: Promise, risk: float) -> int:
    goal = f"{'a' if wanted.target == 'precision' else 'an'} {wanted.target} of {wanted.promise:g}"
    if promise.budget is not None and promise.budget < 0:
        raise Refusal(
            f"The automatic labels that stand may already hold more errors than {goal} allows. "
            "Undo a run, or ask for less.",
            "nothing_to_audit",
        )
    least = guarantee.smallest_audit(candidates, promise, risk, settings().max_batch)
    if least is None:
        raise Refusal(
            f"No audit of these {candidates:,} items can show {goal}. Label them in batches.",
            "nothing_to_audit",
        )
    size = wanted.audit_size or min(guarantee.fitting_size(candidates, least), settings().max_batch)
    if guarantee.can_pass(candidates, size, promise, risk):
        return size
    if wanted.audit_size is None:
        return least
    raise Refusal(
        f"showing {goal} takes at least {least:,} and fewer than all {candidates:,} items.",
        "audit_too_small",
        field="audit_size",
    )


def _predict(learner: Learner, free: np.ndarray) -> tuple[Predictions, np.ndarray]:
    """The predictions by row, and a margin for each of `free`. A large pool uses its model's, if they are current."""
    snapshot = learner.snapshot
    pool, rows = snapshot.pool, snapshot.layout.rows[free]
    if not learner.affords_freezing(free):
        with read() as db:
            stored = models.current_predictions(db, pool)
        if stored and (stored.codes_at(rows) >= 0).all():
            frozen = Predictions.empty(pool.row_count, stored.labels)
            frozen.codes[rows], frozen.confidence[rows] = stored.codes[rows], stored.confidence[rows]
            return frozen, frozen.confidence[rows]
    frozen, margin = learner.freeze(free, learner.attempt.stage("predicting"))
    return snapshot.by_row(replace(frozen, ranked=None, chances=None), free), margin


def _has_rare_class(snapshot: Snapshot, frozen: Predictions, rows: np.ndarray) -> bool:
    sets = [snapshot.pool.task.classes_in(label) for label in frozen.labels]
    members = memberships(sets, max(max(members, default=0) for members in [snapshot.class_ids, *sets]) + 1)
    sizes = np.bincount(frozen.codes[rows], minlength=len(sets)) @ members
    sizes[np.take(snapshot.class_ids, snapshot.labels.classes)] += snapshot.labels.targets.sum(axis=0)
    return bool(rare(sizes).any())


def run(attempt: Attempt[kinds.Audit]) -> Finish[BatchSummary]:
    snapshot, wanted = snapshots.take(attempt), attempt.work
    (learner := learners.of(attempt, snapshot)).require_trainable()
    with read() as db:
        runs, others_wrong = (
            audits.counted(db, snapshot.pool),
            audits.most_wrong(audits.standing(db, snapshot.pool)),
        )
        last_class = max(classes.Names(db, snapshot.pool).of)
    exported = snapshot.pool.item_count - int(np.count_nonzero(snapshot.states == snapshots.SKIPPED))
    promise = Promise.of(wanted.target, wanted.promise, exported, others_wrong)
    free = _candidates(snapshot, wanted, runs, promise)
    rows, left_out = snapshot.layout.rows[free], int(snapshot.free().sum()) - len(free)
    risk = audits.risk_for(audits.risk_spent(runs, first_row := int(rows.min())))
    size = _size(wanted, len(free), promise, risk)
    frozen, margin = _predict(learner, free)
    dense = wanted.class_loss < 1 and _has_rare_class(snapshot, frozen, rows)
    plan = guarantee.plan(margin, frozen.confidence[rows], promise, size, risk, wanted.seed, rare_class=dense)
    frozen.save(frozen_blob := attempt.new_blob())
    blobs.save_arrays(plan_blob := attempt.new_blob(), plan.to_arrays() | {"pool rows": rows})
    notes = [
        "An audit: a random sample, without suggestions. A skipped or unanswered item counts against the model."
    ]
    if left_out:
        notes.append(
            f"It is of the {len(free):,} items that arrived since the last run, and leaves out {left_out:,} others."
        )
    asked, revision = rows[plan.audit].tolist(), snapshot.pool.revision
    picks = Picks(asked, [0.0] * size, [None] * size, "audit", "random", wanted.seed, notes, revision)
    record = {
        "status": "auditing",
        "target": wanted.target,
        "promise": wanted.promise,
        "class_loss": wanted.class_loss,
        "scope": "new" if runs and first_row >= max(run.end_row for run in runs) else "all",
        "risk": risk,
        "first_row": first_row,
        # Items that wait for their encoding have taken part in nothing.
        "end_row": int(snapshot.layout.rows.max()) + 1,
        "last_class": last_class,
        "candidates": len(free),
        "audit_size": size,
        "labels_before": len(snapshot.labels),
        "revision": revision,
        "frozen_blob": frozen_blob,
        "plan_blob": plan_blob,
    }

    def finish(db: Connection, pool: LockedPool) -> BatchSummary:
        audits.require_none_open(db, pool)
        if not attempt.redone and batches.overtaken(db, pool, picks):
            raise Overtaken
        batch = batches.issue(db, pool, picks, wanted.expires_in)
        db.execute(
            insert(tables.audits).values(id=new_id("run"), pool_id=pool.id, batch_id=batch.id, **record)
        )
        blobs.keep(db, frozen_blob)
        blobs.keep(db, plan_blob)
        return batch

    return finish
