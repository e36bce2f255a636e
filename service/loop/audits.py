"""Runs of guaranteed auto-labelling.

A run's labels stay in its own array file and lie underneath the votes. So one update applies or undoes a run
of any size, and a machine's label cannot overwrite a person's.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Select, or_, select, update

from schemas import kinds
from schemas.audits import RISK, Automatic, NewAudit
from schemas.problem import Refusal
from schemas.settings import within_limit
from service.access import owned
from service.catalog import classes
from service.catalog.answers import Answer, parting
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Predictions
from service.catalog.votes import histories
from service.loop import verdicts
from service.loop.batches import close
from service.loop.changes import Change, follow
from service.queue import jobs
from service.store import blobs
from service.store.tables import audits, batch_items, batches, labels

_FIRST_SHARE = 0.9
_BRIEF = [column for column in audits.c if column.name not in ("answers", "asked", "quality")]


def of_pool(pool: Pool, *columns: Any) -> Select:
    """`asking` is a run's open batch of second opinions."""
    return select(*_BRIEF, verdicts.ASKING.scalar_subquery().label("asking"), *columns).where(
        audits.c.pool_id == pool.id
    )


def find(db: Connection, pool: Pool, audit_id: str, *columns: Any) -> Row:
    return owned.find(db, of_pool(pool, *columns), audits, audit_id, "auto-labelling run")


def counted(db: Connection, pool: Pool) -> Sequence[Row]:
    """The runs that have spent their risk, oldest first. An abandoned one has not, as it saw no answer."""
    return db.execute(of_pool(pool).where(audits.c.status != "abandoned").order_by(audits.c.number)).all()


def applied(db: Connection, pool: Pool) -> Sequence[Row]:
    if not pool.audited:
        return []
    return db.execute(of_pool(pool).where(audits.c.status == "applied").order_by(audits.c.number)).all()


def answers(db: Connection, run: Row) -> tuple[dict[int, Answer], dict[int, list[int]]]:
    """By row: the answers as last judged, and the length of its history whenever it was asked about again."""
    stored, asked = db.execute(select(audits.c.answers, audits.c.asked).where(audits.c.id == run.id)).one()
    return (
        {int(row): Answer(*answer) for row, answer in (stored or {}).items()},
        {int(row): places for row, places in (asked or {}).items()},
    )


def keep_answers(db: Connection, pool: LockedPool, rows: Sequence[int]) -> None:
    """Before these rows' votes are deleted. A run that has been judged has its answers already."""
    if run := db.execute(of_pool(pool).where(audits.c.status == "auditing")).first():
        its = db.scalars(select(batch_items.c.row).where(batch_items.c.batch_id == run.batch_id))
        if history := histories(db, pool, list(set(its).intersection(rows))):
            kept = answers(db, run)[0] | {row: parting(ballots) for row, ballots in history.items()}
            db.execute(update(audits).where(audits.c.id == run.id).values(answers=kept))


def request(db: Connection, pool: LockedPool, new: NewAudit) -> str:
    within_limit("max_batch", new.audit_size or 1, field="audit_size")
    if jobs.pending(db, pool, kinds.Audit):
        raise Refusal("An audit is being drawn for this pool already.", "audit_open")
    require_none_open(db, pool)
    # A repeated seed would draw much the same sample, which a later model has been trained on.
    seed = secrets.randbits(48) if new.seed is None else new.seed
    return jobs.submit(db, pool, kinds.Audit(**dict(new) | {"seed": seed}))


def wait_for(pool: Pool, what: str) -> str:
    return f"{'resume the pool' if pool.paused else 'wait'} for {what}"


def next_step(db: Connection, pool: Pool, batch_id: str) -> str:
    """For an audit that has no verdict yet."""
    if db.scalar(select(batches.c.status).where(batches.c.id == batch_id)) == "open":
        return "Finish the audit batch: its last label sets off the auto-labelling."
    if jobs.pending(db, pool, kinds.Certify):
        return f"The audit batch has closed: {wait_for(pool, 'its verdict')}."
    return (
        "The audit's verdict failed or was cancelled: retry its job, or release the audit batch to ask anew."
    )


def require_none_open(db: Connection, pool: Pool) -> None:
    if batch_id := db.scalar(
        select(audits.c.batch_id).where(audits.c.pool_id == pool.id, audits.c.status == "auditing")
    ):
        raise Refusal(f"An audit is under way, on {batch_id}. {next_step(db, pool, batch_id)}", "audit_open")


def risk_spent(runs: Sequence[Row], first_row: int) -> float:
    """The most that the `counted` runs have spent on any row from this one on."""
    starts = {first_row, *(run.first_row for run in runs if run.first_row > first_row)}
    return max(sum(run.risk for run in runs if run.first_row <= row < run.end_row) for row in starts)


def risk_for(spent: float) -> float:
    """Most items take part in one run, so that gets most of the risk. Each later one gets half of what is left."""
    return round(_FIRST_SHARE * RISK, 12) if spent == 0 else max(RISK - spent, 0.0) / 2


def undo(db: Connection, pool: LockedPool, audit_id: str) -> None:
    """The frozen predictions stay on record; only the labels are dropped."""
    audit = find(db, pool, audit_id)
    if audit.status == "auditing":
        raise Refusal(
            f"This run has labelled nothing yet. To end it, release its batch {audit.batch_id}.",
            "wrong_state",
        )
    if audit.status == "applied":
        db.execute(update(audits).where(audits.c.id == audit.id).values(status="undone", labels_blob=None))
        blobs.release(db, [audit.labels_blob])
        if audit.asking:
            close(db, pool, audit.asking, "released")
        follow(db, pool, Change.ITEMS_FREED)


def changed_rows(db: Connection, pool: Pool, run: Row) -> list[int]:
    """The run's rows that have been voted on, deleted or given new content since it began."""
    changed = or_(labels.c.state != "unlabelled", labels.c.replaced > run.revision)
    since = labels.c.pool_id == pool.id, labels.c.revision > run.revision, labels.c.row + 0 < run.end_row
    return list(db.scalars(select(labels.c.row).where(*since, changed)))


def still_meant(pool: Pool, run: Row, names: classes.Names, stored: Sequence[str]) -> np.ndarray:
    """A mask of the labels that hold no class that was split or removed since the run."""
    if names.intact and not run.split:
        return np.ones(len(stored), bool)
    gone = {None, *(names.successors.get(c) for c in run.split or ())}
    return np.array([gone.isdisjoint(map(names.successors.get, pool.task.classes_in(one))) for one in stored])


def _standing(db: Connection, pool: Pool) -> Iterator[tuple[Row, Predictions, np.ndarray]]:
    """Each applied run, newest first, with its labels and the rows on which they stand."""
    if not (runs := applied(db, pool)):
        return
    names, taken = classes.Names(db, pool), np.zeros(pool.row_count, bool)
    for run in reversed(runs):
        given = Predictions.load(run.labels_blob)
        stands = np.zeros(pool.row_count, bool)
        stands[: len(given.codes)] = np.append(still_meant(pool, run, names, given.labels), False)[
            given.codes
        ]
        stands[changed_rows(db, pool, run)] = False
        rows = np.flatnonzero(stands & ~taken)
        taken[rows] = True
        yield run, given, rows


def automatic(db: Connection, pool: Pool) -> Predictions:
    """The automatic labels that stand."""
    names: list[str] = []
    merged = Predictions.empty(pool.row_count if pool.audited else 0, names)
    for _, given, rows in _standing(db, pool):
        merged.codes[rows] = given.codes[rows] + len(names)
        merged.confidence[rows] = given.confidence[rows]
        names += given.labels
    return merged


def standing(db: Connection, pool: Pool) -> list[tuple[Row, int]]:
    """The runs whose labels stand, and how many do."""
    return [(run, len(rows)) for run, _, rows in _standing(db, pool) if len(rows)]


def most_wrong(runs: Sequence[tuple[Row, int]]) -> int:
    """Among the labels of these `standing` runs. People may have replaced only right ones, so no bound shrinks."""
    return sum(min(run.outcome["most_wrong"], count) for run, count in runs)


def proven(runs: Sequence[tuple[Row, int]], exported: int) -> Automatic | None:
    """`exported` items will have a label in the end."""
    if not runs:
        return None
    items, wrong = sum(count for _, count in runs), most_wrong(runs)
    return Automatic(
        items=items,
        most_wrong=wrong,
        precision=(items - wrong) / items,
        export_accuracy=(exported - wrong) / exported,
        runs=len(runs),
        risk=min(sum(run.risk for run, _ in runs), 1),
    )
