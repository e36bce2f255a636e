"""Runs of auto-labelling as callers see them."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row

from schemas.audits import RISK, AutoLabelRun
from schemas.base import Page, Paging
from service.base.wording import listed
from service.catalog import classes
from service.catalog.pool import Pool
from service.loop import audits, verdicts
from service.store import tables
from service.store.paging import page

_QUALITY = tables.audits.c.quality


def _advice(run: AutoLabelRun) -> str | None:
    promise = f"{'a' if run.target == 'precision' else 'an'} {run.target} of {100 * run.promise:g}%"
    silent = {"not answered": run.unanswered, "skipped": run.skipped, "deleted or replaced": run.removed}
    answered = run.audit_size - sum(filter(None, silent.values()))
    agreed = f"The model agreed with {answered - (run.wrong or 0):,} of the audit's {answered:,} answers"
    if run.cause == "overtaken":
        return (
            "Too many of the candidates have been labelled, replaced or taken by another run since the audit was "
            f"drawn, so it cannot show {promise} for the rest: label those in batches, or start another audit."
        )
    if run.cause == "unanswered":
        counts = " and ".join(
            f"{count:,} {'was' if count == 1 else 'were'} {what}" for what, count in silent.items() if count
        )
        mend = "label those that are left, and the audit is judged again"
        return (
            f"{agreed}, but of its other items {counts}, and those cannot vouch for it: "
            f"{mend if run.unanswered or run.skipped else 'start another audit'}."
        )
    if run.cause == "class":
        return (
            f"The audit showed {promise}, but not that the model can tell {listed(run.held_for, 3) or 'each class'} "
            "from the rest, so too much of that might be labelled otherwise: label more batches before the next "
            "audit, ask for a larger one, or raise class_loss."
        )
    if run.cause == "auditor" and run.unconfirmed:
        return (
            f"{agreed}. The others fall even on its surest predictions, so slips in the answers are the likelier "
            f"cause: ask for second opinions on the {run.unconfirmed:,} that are unconfirmed, or correct them. "
            "The audit is then judged again, at no further risk."
        )
    if run.status != "rejected" or run.cause is None:
        return None
    doubt = " If you doubt the answers, ask for second opinions." if run.unconfirmed else ""
    if run.cause == "audit_size":
        return (
            f"{agreed}, but an audit of {run.audit_size:,} items was too small to show {promise}: "
            f"ask for a larger audit or a lower {run.target}.{doubt}"
        )
    return (
        f"{agreed}, and its surest predictions did not show {promise}: "
        f"label more batches before the next audit, or ask for a lower {run.target}.{doubt}"
    )


def _named(run: Row, names: classes.Names) -> dict[str, Any]:
    """Figures about a class that has since been merged are no longer about any class."""
    quality = run.quality or {}
    merged = {now for class_id, now in names.successors.items() if class_id != now}
    merged -= set(quality.get("merged", ()))
    pairs = [
        (names.label(said), names.label(truth), count) for said, truth, count in quality.get("confusions", ())
    ]
    pairs += [
        (names.of.get(names.successors.get(said, 0)), names.of.get(names.successors.get(truth, 0)), count)
        for said, truth, count in quality.get("confused classes", ())
    ]
    return {
        "spans": quality.get("spans"),
        "classes": [
            one | {"name": names.of[one["id"]]}
            for one in quality.get("classes", ())
            if one["id"] in names.of and one["id"] not in merged
        ],
        "confusions": [
            {"predicted": said, "answered": truth, "count": count}
            for said, truth, count in pairs
            if said != truth and None not in (said, truth)
        ],
        "held_for": [names.of[c] for c in quality.get("held_for", ()) if c in names.of],
        "split": [names.of[c] for c in run.split or () if c in names.of],
    }


def _describe(
    db: Connection, pool: Pool, runs: Sequence[Row], awaited: Collection[str]
) -> list[AutoLabelRun]:
    if not runs:
        return []
    counted, names = audits.counted(db, pool), classes.Names(db, pool)
    standing = {run.id: count for run, count in audits.standing(db, pool)}
    described = []
    for run in runs:
        overlapping = [other for other in counted if other.first_row < run.end_row]
        one = AutoLabelRun(
            **{**run._mapping, **(run.outcome or {}), **_named(run, names)},
            pool=pool.name,
            batch=run.batch_id,
            precision=run.promise if run.target == "precision" else None,
            risk_left=max(RISK - audits.risk_spent(overlapping, run.first_row), 0),
            second_opinions=run.asking,
            standing=standing.get(run.id, 0),
        )
        if run.status in verdicts.JUDGED and not run.asking:
            again = f"The audit is being judged again: {audits.wait_for(pool, 'its new verdict')}."
            one.advice = again if run.batch_id in awaited else one.advice or _advice(one)
        described.append(one)
    return described


def get(db: Connection, pool: Pool, run_id: str) -> AutoLabelRun:
    return _describe(db, pool, [audits.find(db, pool, run_id, _QUALITY)], verdicts.awaited(db, pool))[0]


def as_judged(db: Connection, pool: Pool, run_id: str) -> AutoLabelRun:
    """For the job that gives its verdict, and so must not advise to wait for one."""
    return _describe(db, pool, [audits.find(db, pool, run_id, _QUALITY)], ())[0]


def listing(db: Connection, pool: Pool, paging: Paging) -> Page[AutoLabelRun]:
    query, order = audits.of_pool(pool, _QUALITY), tables.audits.c.number
    awaited = verdicts.awaited(db, pool)
    return page(db, query, order, paging, lambda rows: _describe(db, pool, rows, awaited), newest_first=True)
