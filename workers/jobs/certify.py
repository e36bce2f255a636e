"""Judges an audit by the answers that it has now, and stores the automatic labels that it allows."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, func, select, update

from schemas import kinds
from schemas.audits import AutoLabelRun
from service.catalog import classes
from service.catalog.answers import UPHELD, Answer, judge, last_word
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Predictions
from service.catalog.votes import histories
from service.catalog.voting import counting
from service.loop import audits, splits, verdicts
from service.loop.changes import Change, follow
from service.outbox import events
from service.queue import jobs
from service.reports import pool_reports, run_reports
from service.store import blobs, tables
from service.store.database import read
from service.store.tables import labels
from workers.attempt import Attempt, Finish
from workers.learning.audit import quality, verdict
from workers.learning.audit.guarantee import Plan, Promise
from workers.learning.audit.sample import Sample
from workers.learning.audit.verdict import Verdict
from workers.pool_data import learners
from workers.pool_data.learners import Measured

_LIVE = ("auditing", *verdicts.JUDGED)


def _answers(
    db: Connection, pool: Pool, run: Row, names: classes.Names, predicted: dict[int, str]
) -> dict[int, Answer] | None:
    """None if nobody has answered yet.

    Only a new vote changes an answer: deleting its item or merging classes afterwards must not undo an error.
    """
    earlier, asked = audits.answers(db, run)
    since = labels.c.pool_id == pool.id, labels.c.revision > run.revision
    # A vote on content that has been replaced says nothing about the frozen prediction.
    gone = (labels.c.state == "deleted") | (labels.c.replaced > run.revision)
    touched = {
        one.row: one.gone for one in db.execute(select(labels.c.row, gone.label("gone")).where(*since))
    }
    history, answers = histories(db, pool, list(predicted)), {}
    if not earlier and touched.keys().isdisjoint(history):
        return None
    for row, label in predicted.items():
        if touched.get(row):
            answers[row] = last_word(earlier.get(row), label)
            continue
        ballots = history[row] if row in touched else []
        older = [
            one for one in ballots if max(pool.task.classes_in(one.label or ""), default=0) <= run.last_class
        ]
        # A prediction whose class was split is judged by the classes of its time, if it was answered in those.
        if counting(older) and not audits.still_meant(pool, run, names, [label])[0]:
            ballots = older
            if row in earlier and earlier[row].votes > len(ballots):
                del earlier[row]
        if row in earlier and len(ballots) <= earlier[row].votes:
            answers[row] = earlier[row]
        else:
            answers[row] = judge(ballots, names.current(label) or label, asked.get(row, ()))
    return answers


def _known(db: Connection, pool: Pool, run: Row, runs: list[Row]) -> list[tuple[str, int]]:
    """People's labels among the run's arrivals. Each offsets the losses of one run only."""
    before = [other for other in runs if other.number < run.number and other.status == "applied"]
    start = max((other.end_row for other in runs if other.end_row <= run.first_row), default=0)
    used = max((other.judged_at or other.revision for other in before if other.end_row > start), default=-1)
    mine = labels.c.pool_id == pool.id, labels.c.state == "labelled", labels.c.row + 0 >= start
    query = select(labels.c.label, func.count()).where(*mine, labels.c.row + 0 < run.end_row)
    if used >= 0:
        query = query.where(labels.c.revision > used)
    return [(label, count) for label, count in db.execute(query.group_by(labels.c.label))]


def _open(db: Connection, pool: Pool, run: Row, runs: list[Row], rows: np.ndarray) -> np.ndarray:
    """A mask of the candidates that a verdict may label. What a run has labelled stays within its reach."""
    free = np.ones(pool.row_count, bool)
    free[audits.changed_rows(db, pool, run)] = False
    mask = free[rows]
    for later in (other for other in runs if other.number > run.number and other.first_row < run.end_row):
        mask &= Predictions.load(later.frozen_blob).codes_at(rows) < 0
    return mask | (Predictions.load(run.labels_blob).codes_at(rows) >= 0) if run.labels_blob else mask


class _Coding:
    """Numbers labels and classes for learning, so that labels that now have the same classes get one code."""

    def __init__(self, pool: Pool, names: classes.Names) -> None:
        self._pool, self._names = pool, names
        self._codes: dict[tuple[int, ...], int] = {}
        self._classes: dict[int, int] = {}
        self.sets: list[tuple[int, ...]] = []

    def current(self, stored: str) -> str:
        return self._names.current(stored) or stored

    def code(self, stored: str) -> int:
        if (ids := self._pool.task.classes_in(self.current(stored))) not in self._codes:
            self._codes[ids] = len(self.sets)
            self.sets.append(tuple(self._classes.setdefault(c, len(self._classes)) for c in ids))
        return self._codes[ids]

    def twin(self, code: int) -> int:
        """Another code with the same meaning."""
        self.sets.append(self.sets[code])
        return len(self.sets) - 1

    @property
    def class_ids(self) -> list[int]:
        return list(self._classes)


def _sample(
    plan: Plan, coding: _Coding, codes: np.ndarray, answers: list[Answer], known: list[tuple[str, int]]
) -> Sample:
    given = np.array([-1 if answer.label is None else coding.code(answer.label) for answer in answers])
    upheld, predicted = np.array([answer.mark in UPHELD for answer in answers]), codes[plan.audit]
    # A wrong answer may have the classes that were predicted: on other words, or since a later merge.
    merged = np.flatnonzero(~upheld & (given == predicted))
    given[upheld], given[merged] = predicted[upheld], [coding.twin(code) for code in predicted[merged]]
    counts = [(coding.code(label), count) for label, count in known]
    sizes = np.zeros(len(coding.class_ids))
    for code, count in counts:
        sizes[list(coding.sets[code])] += count
    return Sample(plan, coding.sets, codes, given, sizes)


def _outcome(sample: Sample, found: Verdict, marks: Counter[str], open_rows: int) -> dict[str, Any]:
    labelled, most_wrong = len(found.proof.rows), found.proof.most_wrong
    complete = not marks["unanswered"] and len(sample.rows)
    return {
        "errors": int((~sample.correct).sum()),
        "wrong": marks["wrong"] + marks["unconfirmed"],
        "skipped": marks["skipped"],
        "unanswered": marks["unanswered"],
        "removed": marks["removed"],
        "unconfirmed": marks["unconfirmed"],
        "overturned": marks["overturned"] + marks["corrected"],
        "labelled": labelled,
        "coverage": labelled / max(open_rows, 1),
        "bound": (labelled - most_wrong) / labelled if labelled else None,
        "most_wrong": most_wrong if labelled else None,
        "held_back": found.held_back,
        "accuracy": quality.accuracy(sample)._asdict() if complete else None,
        "cause": found.cause,
    }


def _quality(sample: Sample, found: Verdict, ids: list[int], measured: Measured) -> dict[str, Any]:
    shares = {"precision": measured.precisions, "recall": measured.recalls, "lost": found.losses}
    labelled = sample.count(found.proof.rows)
    return measured.more | {
        "classes": [
            {"id": ids[c], "labelled": int(labelled[c])}
            | {name: of[c]._asdict() if c in of else None for name, of in shares.items()}
            for c in sorted(range(len(ids)), key=ids.__getitem__)
            if labelled[c] or c in measured.precisions or c in measured.recalls or c in found.held_for
        ],
        "held_for": [ids[c] for c in found.held_for],
    }


def _judge(attempt: Attempt[kinds.Certify]) -> tuple[Row, int, dict[str, Any]]:
    """The run, the revision at which it was judged, and its new columns."""
    with read() as db:
        pool = attempt.pool(db)
        run = db.execute(audits.of_pool(pool).where(tables.audits.c.batch_id == attempt.work.batch_id)).one()
        if run.status not in _LIVE:
            return run, pool.revision, {}
        arrays, frozen = blobs.load_arrays(run.plan_blob), Predictions.load(run.frozen_blob)
        plan, rows, names = Plan.from_arrays(arrays), arrays["pool rows"], classes.Names(db, pool)
        asked, runs = rows[plan.audit].tolist(), list(audits.counted(db, pool))
        answers = _answers(db, pool, run, names, {row: frozen.labels[frozen.codes[row]] for row in asked})
        if answers is None:
            return run, pool.revision, {"status": "abandoned"}
        known, unlabelled = _known(db, pool, run, runs), _open(db, pool, run, runs, rows)
        if plan.promise.budget is not None:
            counts = pool_reports.counts(db, pool)
            others = audits.most_wrong([pair for pair in audits.standing(db, pool) if pair[0].id != run.id])
            left = Promise.of(run.target, run.promise, counts.items - counts.skipped, others).budget
            # Later runs were given their errors on top of this one's, so they take none of its own away.
            granted = run.outcome["most_wrong"] if run.status == "applied" else 0
            plan = replace(plan, promise=Promise.of_errors(max(left or 0, granted)))
    coding, marks = _Coding(pool, names), Counter[str](answer.mark for answer in answers.values())
    codes = np.array([coding.code(label) for label in frozen.labels])[frozen.codes[rows]]
    sample = _sample(plan, coding, codes, list(answers.values()), known)
    unseen = verdict.unseen_share(len(asked), marks["overturned"], marks["corrected"])
    found = verdict.reach(sample, unlabelled, run.promise, run.class_loss, unseen)
    key, unlabelled[plan.audit] = None, False
    if len(chosen := rows[found.proof.rows]):
        given = Predictions.empty(len(frozen.codes), frozen.labels)
        given.codes[chosen], given.confidence[chosen] = frozen.codes[chosen], frozen.confidence[chosen]
        given.save(key := attempt.new_blob())
    merged = sorted({now for class_id, now in names.successors.items() if class_id != now})
    pairs = [
        (
            coding.current(frozen.labels[frozen.codes[row]]),
            coding.current(answer.label),
            answer.mark in UPHELD,
        )
        for row, answer in answers.items()
        if answer.label is not None
    ]
    # Whoever stops early may have left the hard items, so a partial audit gives no precision or recall.
    measured = learners.of_task(pool.task).measure(
        sample,
        [(said, said if upheld else truth) for said, truth, upheld in pairs],
        coding.class_ids,
        complete=bool(pairs) and not marks["unanswered"],
    )
    values = {
        "status": "applied" if key else "rejected",
        "labels_blob": key,
        "answers": answers,
        "judged_at": run.judged_at or pool.revision,
        "outcome": _outcome(sample, found, marks, int(unlabelled.sum())),
        "quality": _quality(sample, found, coding.class_ids, measured) | {"merged": merged},
    }
    return run, pool.revision, values


def run(attempt: Attempt[kinds.Certify]) -> Finish[AutoLabelRun]:
    splits.follow_labels(attempt.job.pool_id)
    judged, revision, values = _judge(attempt)

    def finish(db: Connection, pool: LockedPool) -> AutoLabelRun:
        now = audits.find(db, pool, judged.id)
        if not values or now.status not in _LIVE:
            return run_reports.as_judged(db, pool, now.id)
        db.execute(update(tables.audits).where(tables.audits.c.id == now.id).values(values))
        blobs.release(db, [now.labels_blob])
        if key := values.get("labels_blob"):
            blobs.keep(db, key)
        pool.update(db, audited=True)
        follow(db, pool, Change.NOTHING if values["status"] == "abandoned" else Change.ITEMS_FREED)
        if now.split != judged.split or now.batch_id in verdicts.outdated(db, pool, revision):
            jobs.submit(db, pool, attempt.work)
        described = run_reports.as_judged(db, pool, now.id)
        if (now.status, now.outcome) != (values["status"], values.get("outcome")):
            events.emit(db, pool, "audit.finished", described.model_dump(mode="json"))
        return described

    return finish
