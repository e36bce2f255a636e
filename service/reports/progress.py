"""When to stop: how the model has settled, what the audits showed, and what to do next."""

import math

from sqlalchemy import Connection, Row

from schemas.audits import RISK, AutoLabelRun, Automatic, HistoryPoint, Progress, State
from schemas.base import Paging
from schemas.pools import Counts
from service.base.wording import listed
from service.catalog.pool import Pool
from service.loop import audits, models, settling, verdicts
from service.reports import recall_reports, run_reports

_STALE = 1.25
"""A rejected run's advice holds until the labels have grown this much."""


def _at_least(share: float) -> str:
    return f"at least {math.floor(1000 * share + 1e-9) / 10:.1f}%"


def _proven(automatic: Automatic, runs: list[AutoLabelRun]) -> str:
    by = (
        f"{automatic.runs:,} audits, each at a risk of {RISK:.0%} at most"
        if automatic.runs > 1
        else "an audit"
    )
    whole = ""
    if any(run.standing and run.target == "accuracy" for run in runs):
        whole = f", so the finished export is {_at_least(automatic.export_accuracy)} right"
    return (
        f"{automatic.items:,} {'item is' if automatic.items == 1 else 'items are'} auto-labelled at a precision "
        f"of {_at_least(automatic.precision)}{whole}. That is proven by {by}; figures for single classes are estimates."
    )


def _learning(pool: Pool, counts: Counts, newest: Row | None, milestones: list[Row]) -> tuple[State, str]:
    """Accuracy is only ever quoted from an audit: actively chosen labels are harder than the pool."""
    if newest is None:
        if counts.labelled:
            return (
                "learning",
                f"Keep labelling: the first model is trained shortly after {pool.task.first_lesson}.",
            )
        return "learning", "Label a first batch: there is no model yet."
    if not counts.labelled:
        known = "predictions" if pool.task.marks_text else "class names or predictions"
        return "learning", f"Label a first batch: so far the model has only {known} to go by."
    unseen = min(pool.row_count - (newest.row_count or pool.row_count) + pool.unencoded, counts.unlabelled)
    if unseen > settling.SETTLED * counts.unlabelled:
        return "learning", "Keep labelling: the model has not yet seen the newest items."
    if (unrest := settling.unrest(newest, milestones)) is None:
        return "settled", (
            f"The model has settled ({milestones[0].changed:.1%} of its predictions changed with the latest labels), "
            "so start an audit to measure its accuracy and auto-label the rest."
        )
    changed, rare = (
        max(getattr(model, name) or 0 for model in (newest, *milestones[:1]))
        for name in ("changed", "rare_changed")
    )
    guesses = "suggested spans" if pool.task.marks_text else "predictions"
    return "learning", {
        "early": "Keep labelling: it is too early to tell whether the model is settling.",
        "unfamiliar": "Keep labelling: items have arrived that are unlike those labelled so far.",
        "changing": f"Keep labelling: the latest labels still changed {changed:.1%} of the {guesses}.",
        "rare": f"Keep labelling: the latest labels still changed {rare:.1%} of the predictions about rare classes.",
        "once": f"Only {changed:.1%} of the {guesses} changed, so label a little more to see if that lasts.",
    }[unrest]


def _advise(
    db: Connection, pool: Pool, counts: Counts, milestones: list[Row], runs: list[AutoLabelRun]
) -> tuple[State, str]:
    if not counts.items:
        return "empty", "Add items to begin."
    if any(run.second_opinions for run in runs):
        return "auditing", "Finish the batch of second opinions: its last label sets off a new verdict."
    run = next((run for run in runs if run.status != "abandoned"), None)
    if run and run.status == "auditing":
        return "auditing", audits.next_step(db, pool, run.batch)
    awaited = verdicts.awaited(db, pool)
    if again := next((one.advice for one in runs if one.batch in awaited and one.advice), None):
        return "auditing", again
    if not counts.unlabelled:
        return "done", "Every item is labelled or skipped, so you can export."
    state, advice = _learning(pool, counts, models.newest(db, pool), milestones)
    if state == "learning" and (met := [one.class_ for one in recall_reports.listing(db, pool) if one.met]):
        advice = (
            f"The check of recall is met for {listed(met, 3)}, so you may stop looking. "
            f"To label the other items too: {advice[0].lower()}{advice[1:]}"
        )
    if run is None:
        return state, advice
    arrived = min(pool.row_count - audits.find(db, pool, run.id).end_row, counts.unlabelled)
    if 2 * arrived > counts.unlabelled and arrived >= run.audit_size:  # the run says little of what is left
        return state, advice
    if run.advice and counts.labelled < _STALE * (run.labels_before + run.audit_size):
        return state, run.advice
    if run.standing and counts.auto > counts.unlabelled and not run.split:
        held = f" Some are held back because they may be {listed(run.held_for, 3)}." if run.held_for else ""
        return state, f"Label the remaining {counts.unlabelled:,} in batches.{held}"
    return state, advice


def report(db: Connection, pool: Pool, counts: Counts) -> Progress:
    milestones, runs = (
        models.milestones(db, pool, pool.model),
        run_reports.listing(db, pool, Paging()).results,
    )
    state, advice = _advise(db, pool, counts, milestones, runs)
    automatic = audits.proven(audits.standing(db, pool), counts.items - counts.skipped)
    return Progress(
        state=state,
        history=[HistoryPoint(**model._mapping) for model in reversed(milestones)],
        audits=runs,
        automatic=automatic,
        advice=f"{_proven(automatic, runs)} {advice}" if automatic else advice,
    )
