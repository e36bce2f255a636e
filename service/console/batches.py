"""A pool's batches, and one batch: its items, its sheet, and the labels that come back."""

import csv
import io
from typing import NamedTuple, cast, get_args

from flask import request, send_file
from sqlalchemy import Row, and_, func, select
from werkzeug import Response

from schemas import kinds
from schemas.base import AnyLabel, Paging
from schemas.batches import BatchFilter, BatchItem, BatchStatus, NewBatch
from schemas.files import LabelFileOptions
from schemas.problem import Refusal
from schemas.settings import settings
from service.api.items import add_labels
from service.api.routing import Accepted, Call
from service.base import sheet_rows
from service.catalog import classes, leases
from service.catalog.pool import Pool, load_pool
from service.console.items import ITEMS_A_PAGE, pictured
from service.console.pools import POOL, render_in, under_way
from service.console.routing import PAGE, done, link, parse, route, started
from service.loop import batches
from service.outbox import destinations
from service.reports import batch_reports
from service.store import tables
from service.store.tables import batch_items, labels, votes

_TOOL = tables.destinations.c
_CONNECTED = _TOOL.kind != "webhook", _TOOL.enabled, ~_TOOL.disconnecting


class ItemState(NamedTuple):
    state: str
    label: AnyLabel | None


def answers_to(call: Call, pool: Pool, batch: Row) -> dict[int, ItemState]:
    """By rank, for the items with a vote since the batch was issued. A review's items had labels before."""
    c, names = batch_items.c, classes.Names(call.db, pool)
    query = select(c.rank, votes.c.kind, labels.c.label).select_from(batch_items)
    for table in (votes, labels):
        query = query.join(table, and_(table.c.pool_id == c.pool_id, table.c.row == c.row))
    since = c.batch_id == batch.id, ~c.leased, votes.c.created_at >= batch.created_at
    latest = {
        rank: (kind, label) for rank, kind, label in call.db.execute(query.where(*since).order_by(votes.c.id))
    }
    return {
        rank: ItemState("labelled", names.label(label)) if kind == "label" else ItemState("skipped", None)
        for rank, (kind, label) in latest.items()
        if kind != "withdraw"
    }


def _living(call: Call, batch: Row) -> int:
    """Its items that have not been deleted."""
    living = select(func.count()).select_from(leases.WITH_ITEMS).where(batch_items.c.batch_id == batch.id)
    return call.db.execute(living).scalar_one()


@route(f"GET {POOL}/batches")
def pool_batches(call: Call, pool: str) -> str:
    found = call.pool(pool)
    return render_in(
        call,
        found,
        "pool_batches",
        page=batch_reports.listing(call.db, found, parse(BatchFilter, limit=PAGE)),
        jobs=under_way(call, found, kinds.Select, kinds.Audit, kinds.CheckRecall),
        classes=classes.Names(call.db, found).of.values(),
        statuses=get_args(BatchStatus),
    )


@route(f"POST {POOL}/batches")
def request_batch(call: Call, pool: str) -> Response:
    strategy = request.form.get("strategy")
    named = strategy == "find" and request.form.get("class")
    new = parse(
        NewBatch,
        options={"class": named} if named else {},
        **{} if strategy == "review" else {"annotator": None},
    )
    return started(call, batches.request(call.db, call.lock(pool), new), follow=1)


@route("GET /batches/<id>")
def batch(call: Call, id: str) -> str:
    found = batches.find(call.db, call.caller, id)
    pool = load_pool(call.db, found.pool_id)
    page = batch_reports.item_page(call.db, found, parse(Paging, limit=ITEMS_A_PAGE))
    return render_in(
        call,
        pool,
        "batch",
        batch=batches.summary(found),
        annotator=found.annotator,
        page=page,
        living=_living(call, found),
        pictured=pictured(call, pool, page.results),
        answers=answers_to(call, pool, found),
        tools=destinations.listing(call.db, call.caller, pool, Paging(), *_CONNECTED).results,
    )


def _for_sheet(item: BatchItem, is_pictured: bool) -> BatchItem:
    text = item.text and item.text[: sheet_rows.LONGEST_CELL + 1]
    return item.model_copy(update={"image": None if is_pictured else item.image, "text": text})


def _picture(batch: Row, item: BatchItem) -> str:
    """The API's address of an image needs a key. This one needs only the browser's session."""
    home = (settings().public_url or request.host_url).rstrip("/")
    return home + link("thumbnail", workspace=batch.workspace, pool=batch.pool, id=item.id, large=1)


@route("GET /batches/<id>/sheet")
def sheet(call: Call, id: str) -> Response:
    """The items that wait. Of a closed batch, those that got no label or, if there are none, all, to be corrected."""
    found = batches.find(call.db, call.caller, id)
    pool, left, held = load_pool(call.db, found.pool_id), [], set[str]()
    labelled = {rank for rank, answer in answers_to(call, pool, found).items() if answer.state == "labelled"}
    labelled = labelled if len(labelled) < _living(call, found) else set()
    after: str | None = "0"
    while after:
        page = batch_reports.item_page(call.db, found, Paging(after=int(after), limit=1000))
        after, held = page.next, held | pictured(call, pool, page.results)
        wanted = (
            one
            for one in page.results
            if (one.leased if found.status == "open" else one.rank not in labelled)
        )
        left += [_for_sheet(one, one.id in held) for one in wanted]
    rows = sheet_rows.rows_of(left)
    if held:
        links = ["view", *(_picture(found, one) if one.id in held else "" for one in left)]
        rows = [[*row, cell] for row, cell in zip(rows, links, strict=True)]
    csv.writer(text := io.StringIO()).writerows(rows)
    content = io.BytesIO(text.getvalue().encode("utf-8-sig", "backslashreplace"))
    return send_file(
        content, "text/csv", as_attachment=True, download_name=f"{pool.name}-{found.id[6:12]}.csv"
    )


@route(f"POST {POOL}/labels", file=True)
def send_labels(call: Call, pool: str) -> Response:
    if not request.files.get("file"):
        raise Refusal("Choose the sheet that you have filled in.")
    job = cast(Accepted, add_labels(call, pool, parse(LabelFileOptions)))
    return started(call, job.job_id, batch=request.form.get("batch"))


@route("POST /batches/<id>/release")
def release_batch(call: Call, id: str) -> Response:
    batches.release(call.db, found := batches.find(call.db, call.caller, id))
    if "verdict" in request.form:  # releasing an audit's closed batch asks for that anew
        return done("judging")
    return done("released" if found.status in ("open", "released") else "closed")
