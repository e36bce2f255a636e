"""Asking for a check of recall, and what is stored of it: the samples, and which rows each was drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sqlalchemy import Connection, Row, insert, select, update

from schemas import kinds
from schemas.problem import Refusal
from schemas.recall import NewRecallCheck
from schemas.settings import within_limit
from service.catalog import bulk, classes, sought
from service.catalog.pool import LockedPool, Pool
from service.loop.recall.bound import Sample
from service.loop.recall.series import Answers, Series, Standing
from service.queue import jobs
from service.store import blobs
from service.store.tables import labels, recall_checks


def request(db: Connection, pool: LockedPool, new: NewRecallCheck) -> str:
    if pool.task.marks_text:
        raise Refusal(
            f"A check of recall counts whole items of a class, and does not work on {pool.task.kind}. "
            "An audit estimates their recall."
        )
    within_limit("max_batch", new.size, field="size")
    # A class may yet come with labels that were sent before.
    waits = jobs.pending(db, pool, kinds.Upload, kinds.StoreLabels)
    class_id = sought.find(db, pool, new.class_) if waits else sought.require(db, pool, new.class_, "class")
    return jobs.submit(db, pool, kinds.CheckRecall(**new.model_dump(), class_id=class_id))


def history(db: Connection, pool: Pool) -> Sequence[Row]:
    """The pool's checks, oldest first."""
    query = select(recall_checks).where(recall_checks.c.pool_id == pool.id)
    return db.execute(query.order_by(recall_checks.c.number)).all()


@dataclass(frozen=True)
class Evidence:
    """The pool's latest series, and its labels."""

    pool: Pool
    names: classes.Names
    checks: list[Row]
    """One for each of the series' samples."""
    series: Series
    labels: Sequence[Row]
    held: np.ndarray
    """A mask of the rows that hold an item."""

    @classmethod
    def read(cls, db: Connection, pool: Pool, past: Sequence[Row]) -> Self:
        checks = [check for check in past if check.since == past[-1].since]
        series = Series(
            [Sample(check.frame, check.drawn, check.stake) for check in checks],
            [check.class_id for check in checks],
            **(blobs.load_arrays(past[-1].blob) if past else Series.empty().arrays()),
        )
        c = labels.c
        query = select(c.row, c.state, c.label, c.replaced).where(
            c.pool_id == pool.id, c.row < pool.row_count
        )
        grown = Series(series.samples, series.class_ids, **series.arrays(pool.row_count))
        return cls(
            pool, classes.Names(db, pool), checks, grown, db.execute(query).all(), bulk.with_items(db, pool)
        )

    @property
    def since(self) -> int:
        """The revision at which the series began."""
        return self.checks[0].since if self.checks else self.pool.revision

    def standing(self, class_id: int) -> Standing:
        def mask(rows: list[int]) -> np.ndarray:
            marked = np.zeros(len(self.series.frames), bool)
            marked[rows] = True
            return marked

        given = {label for _, state, label, _ in self.labels if state == "labelled"}
        having, since = {label for label in given if class_id in self.pool.task.classes_in(label)}, self.since
        labelled = mask([row for row, state, _, _ in self.labels if state == "labelled"])
        positive = labelled & mask([row for row, _, label, _ in self.labels if label in having])
        answers = Answers(
            positive=positive,
            negative=labelled & ~positive,
            unread=self.held & ~labelled,
            skipped=mask([row for row, state, _, _ in self.labels if state == "skipped"]),
            replaced=mask([row for row, _, _, replaced in self.labels if replaced > since]),
        )
        merged = {old for old, now in self.names.successors.items() if now == class_id}
        return Standing(self.series, answers, merged)


def record(db: Connection, pool: LockedPool, series: Series, blob: str, since: int, **more: object) -> None:
    """Store the series' newest sample. `blob` holds its arrays, and replaces those of the check before."""
    earlier = recall_checks.c.pool_id == pool.id, recall_checks.c.blob.is_not(None)
    blobs.release(db, db.scalars(select(recall_checks.c.blob).where(*earlier)).all())
    db.execute(update(recall_checks).where(*earlier).values(blob=None))
    sample = series.samples[-1]
    sizes = {"frame": sample.frame, "drawn": sample.drawn, "stake": sample.stake}
    own = {"pool_id": pool.id, "class_id": series.class_ids[-1], "since": since, "blob": blob}
    db.execute(insert(recall_checks).values(**own, **sizes, **more))
    blobs.keep(db, blob)
