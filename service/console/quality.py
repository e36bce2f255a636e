"""How good a pool's labels are: its classes, annotators and sources, its audits, and its checks of recall."""

from flask import redirect, request
from werkzeug import Response

from schemas import kinds
from schemas.audits import RISK, NewAudit
from schemas.base import Paging
from schemas.batches import DAY
from schemas.recall import NewRecallCheck
from service.api.routing import Call
from service.catalog import classes
from service.console import charts
from service.console.batches import answers_to
from service.console.pools import POOL, render_in, under_way
from service.console.routing import PAGE, done, link, parse, route, started
from service.loop import audits, batches, second_opinions
from service.loop.recall import checks
from service.reports import pool_reports, recall_reports, run_reports, source_reports
from service.store.paging import page_of

CLASSES_A_PAGE = 100


@route(f"GET {POOL}/classes")
def pool_classes(call: Call, pool: str) -> str:
    """With the estimates of the run that is named, or else of the newest that has some."""
    found, words = call.pool(pool), request.args.get("q", "").casefold().split()
    bars = charts.balance(pool_reports.class_counts(call.db, found))
    matching = [
        bar for bar in bars if all(word in f"{bar.name} {bar.description or ''}".casefold() for word in words)
    ]
    runs = (
        [run_reports.get(call.db, found, wanted)]
        if (wanted := request.args.get("run"))
        else run_reports.listing(call.db, found, Paging(limit=PAGE)).results
    )
    run = next((run for run in runs if run.classes or run.confusions), None)
    return render_in(
        call,
        found,
        "pool_classes",
        page=page_of(matching, parse(Paging, limit=CLASSES_A_PAGE)),
        total=len(bars),
        run=run,
        quality={one.name: one for one in run.classes} if run else {},
    )


@route(f"GET {POOL}/annotators")
def pool_annotators(call: Call, pool: str) -> str:
    found = call.pool(pool)
    page = pool_reports.annotator_page(call.db, found, parse(Paging, limit=PAGE))
    sources = source_reports.listing(call.db, found, Paging(limit=1000)).results
    return render_in(call, found, "pool_annotators", page=page, sources=sources)


@route(f"GET {POOL}/recall")
def pool_recall(call: Call, pool: str) -> str:
    found = call.pool(pool)
    listed = recall_reports.listing(call.db, found)
    latest = (batches.load(call.db, check.samples[-1].batch) for check in listed if check.samples)
    return render_in(
        call,
        found,
        "pool_recall",
        checks=listed,
        waiting={batch.id for batch in latest if batch.status == "open"},
        jobs=under_way(call, found, kinds.CheckRecall),
        classes=classes.Names(call.db, found).of.values(),
    )


@route(f"POST {POOL}/recall")
def check_recall(call: Call, pool: str) -> Response:
    return started(call, checks.request(call.db, call.lock(pool), parse(NewRecallCheck)), follow=1)


@route(f"GET {POOL}/auto-labels")
def pool_runs(call: Call, pool: str) -> str:
    found = call.pool(pool)
    runs = run_reports.listing(call.db, found, parse(Paging, limit=PAGE))
    drawn = {run.id: batches.load(call.db, run.batch) for run in runs.results if run.status == "auditing"}
    return render_in(
        call,
        found,
        "pool_runs",
        page=runs,
        open_audits=drawn,
        answered={run_id: len(answers_to(call, found, batch)) for run_id, batch in drawn.items()},
        jobs=under_way(call, found, kinds.Audit, kinds.Certify),
        defaults=NewAudit(),
        total_risk=RISK,
    )


@route(f"POST {POOL}/auto-labels")
def start_run(call: Call, pool: str) -> Response:
    target = "accuracy" if request.form.get("target") == "accuracy" else "precision"
    new = parse(NewAudit, **{target: request.form.get("promise")})
    return started(call, audits.request(call.db, call.lock(pool), new), follow=1)


@route(f"POST {POOL}/auto-labels/<id>/second-opinions")
def ask_second_opinions(call: Call, pool: str, id: str) -> Response:
    return redirect(link("batch", id=second_opinions.request(call.db, call.lock(pool), id, DAY).id), 303)


@route(f"POST {POOL}/auto-labels/<id>/undo")
def undo_run(call: Call, pool: str, id: str) -> Response:
    audits.undo(call.db, call.lock(pool), id)
    return done("undone")
