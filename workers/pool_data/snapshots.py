"""A pool as learning sees it. Recently used pools stay warm, and only what changed is read again."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection, select

from schemas.problem import Refusal
from schemas.results import Match, Matches
from schemas.settings import settings
from service.catalog import classes, items, leases
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Predictions
from service.loop import audits
from service.store.database import read
from service.store.tables import labels as labels_table
from workers.attempt import Attempt, Finish
from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.pool_data import preparing, segments
from workers.pool_data.segments import Layout

UNLABELLED, LABELLED, SKIPPED, DELETED = range(4)
STATES = {"unlabelled": UNLABELLED, "labelled": LABELLED, "skipped": SKIPPED, "deleted": DELETED}
VERDICT = np.dtype([("code", np.int32), ("disagreement", np.float32), ("reviewed", bool)])
IDLE_SECONDS = 3600


@dataclass
class Warm:
    layout: Layout = field(default_factory=lambda: Layout([]))
    features: Features | None = None
    revision: int = 0
    states: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8))
    """By row, as is `verdicts`."""
    verdicts: np.ndarray = field(default_factory=lambda: np.zeros(0, VERDICT))
    codes: dict[str | None, int] = field(default_factory=dict)
    used_at: float = 0

    def follow(self, db: Connection, pool: Pool) -> None:
        """Read the labels that changed, and those that came with new items."""
        c, seen = labels_table.c, len(self.states)
        query = select(c.row, c.state, c.label, c.disagreement, c.reviewed).where(c.pool_id == pool.id)
        changed = db.execute(query.where(c.revision > self.revision)).all() if seen else []
        if pool.row_count > seen:
            changed = [*changed, *db.execute(query.where(c.row >= seen, c.row < pool.row_count))]
            self.states = np.concatenate([self.states, np.zeros(pool.row_count - seen, np.int8)])
            self.verdicts = np.concatenate([self.verdicts, np.zeros(pool.row_count - seen, VERDICT)])
        rows = [verdict[0] for verdict in changed]
        self.states[rows] = [STATES[verdict[1]] for verdict in changed]
        verdicts = [(self.codes.setdefault(label, len(self.codes)), *rest) for _, _, label, *rest in changed]
        self.verdicts[rows] = np.array(verdicts, VERDICT)
        self.revision = pool.revision

    def nbytes(self) -> int:
        if self.features is None:
            return 0
        per_row = sum(
            int(np.prod(rows.shape)) * rows.dtype.itemsize for rows in self.features.arrays.values()
        )
        return per_row + sum(array.nbytes for array in self.features.basis.values())


_warm: dict[int, Warm] = {}


def _warm_up(pool_id: int) -> Warm:
    """Take the pool to the front, and let go of others that are idle or past the budget."""
    warm = _warm.pop(pool_id, None) or Warm()
    warm.used_at, budget = time.monotonic(), settings().warm_bytes
    for place, (other_id, other) in enumerate(reversed(list(_warm.items()))):
        budget -= other.nbytes()
        if budget < 0 or place >= 200 or other.used_at < warm.used_at - IDLE_SECONDS:
            del _warm[other_id]
    _warm[pool_id] = warm
    return warm


@dataclass(frozen=True)
class Snapshot:
    """Masks and `labels` are by position in `layout`."""

    pool: Pool
    layout: Layout
    maybe_features: Features | None
    states: np.ndarray
    labels: Labels
    verdicts: np.ndarray
    """One for each of `labels`."""
    class_ids: list[int]
    """Of each class number. Learning numbers all the pool's classes, whether they have labels or not."""
    leased: np.ndarray
    automatic: np.ndarray
    stored: Sequence[str | None]
    """By the `code` of a verdict."""

    @property
    def features(self) -> Features:
        if self.maybe_features is None:
            raise Refusal("The pool has no items. Add some first.", "no_items")
        return self.maybe_features

    def free(self) -> np.ndarray:
        mask = self.states == UNLABELLED
        mask[self.leased] = mask[self.automatic] = False
        return mask

    def stored_labels(self) -> list[str]:
        """One for each of `labels`, which holds only their classes."""
        return [self.stored[code] or "" for code in self.verdicts["code"].tolist()]

    def by_row(
        self, given: Predictions, positions: np.ndarray, chosen: np.ndarray | slice = slice(None)
    ) -> Predictions:
        """`given[chosen]` is about `positions`."""
        rows = self.layout.rows[positions]

        def spread(array: np.ndarray, gap: int = 0) -> np.ndarray:
            whole = np.full((self.pool.row_count, *array.shape[1:]), gap, array.dtype)
            whole[rows] = array[chosen]
            return whole

        ranked, chances = (None if one is None else spread(one) for one in (given.ranked, given.chances))
        return Predictions(spread(given.codes, -1), spread(given.confidence), given.labels, ranked, chances)

    def matches(self, positions: np.ndarray, scores: np.ndarray) -> Finish[Matches]:
        """A ranking as a job's result, without the items that have been deleted meanwhile."""

        def finish(db: Connection, pool: LockedPool) -> Matches:
            ids = items.ids_of(db, pool, ranked := self.layout.rows[positions].tolist())
            alive = [
                (ids[row], float(score)) for row, score in zip(ranked, scores, strict=True) if row in ids
            ]
            return Matches(
                items=[Match(id=id_, rank=rank, score=score) for rank, (id_, score) in enumerate(alive, 1)]
            )

        return finish


def as_labels(
    pool: Pool,
    positions: np.ndarray,
    codes: np.ndarray,
    stored: Sequence[str | None],
    others: Iterable[int] = (),
) -> tuple[Labels, list[int]]:
    """The classes in the labels `stored[codes]`, and the ids of their classes and of the `others`.

    Classes and sets are numbered in sorted order, so the numbers do not depend on this worker's past.
    """
    used, inverse = np.unique(codes, return_inverse=True)
    sets = [pool.task.classes_in(stored[code] or "") for code in used]
    class_ids = sorted({class_id for members in sets for class_id in members}.union(others))
    number = {class_id: index for index, class_id in enumerate(class_ids)}
    code_of = {members: code for code, members in enumerate(sorted(set(sets)))}
    codes = np.array([code_of[members] for members in sets], np.int64)[inverse]
    numbered = [tuple(number[class_id] for class_id in members) for members in code_of]
    return Labels(positions, codes, numbered, pool.task.multi_label), class_ids


def take(attempt: Attempt, share: float = 0.5) -> Snapshot:
    """`share` of the job's progress goes to building features, if any are missing."""
    warm = _warm_up(attempt.job.pool_id)
    with read() as db:
        pool = attempt.pool(db)
        listed = segments.visible(db, pool)
        warm.follow(db, pool)
        named = classes.Names(db, pool).of
        leased = np.array(leases.rows(db, pool), np.int64)
        automatic = np.flatnonzero(audits.automatic(db, pool).codes >= 0)
    if listed != warm.layout.segments:
        warm.layout, warm.features = Layout([]), None  # unmap the old features before mapping the new
        layout = Layout(listed)
        warm.layout, warm.features = layout, preparing.features(attempt, layout, 0, share)
    layout = warm.layout
    states = np.where(layout.current, warm.states[layout.rows], DELETED)
    labelled = np.flatnonzero(states == LABELLED)
    verdicts = warm.verdicts[layout.rows[labelled]]
    labels, class_ids = as_labels(pool, labelled, verdicts["code"], stored := list(warm.codes), named)
    leased_at, automatic_at = (
        np.sort(found[found >= 0]) for found in map(layout.positions, (leased, automatic))
    )
    return Snapshot(
        pool, layout, warm.features, states, labels, verdicts, class_ids, leased_at, automatic_at, stored
    )
