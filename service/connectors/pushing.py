"""Brings a tool up to its pool's state: every leased item has an open task, and those tasks come first."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection, Row, func, null, select

from schemas.base import Span
from schemas.problem import Refusal
from service.base import images
from service.base.chunks import Label
from service.catalog import classes, items, leases, pictures
from service.catalog.pool import Pool
from service.connectors import mirror
from service.connectors.base import Draft, Pick
from service.connectors.sync import Sync
from service.store import tables
from service.store.database import read, slices, upsert
from service.store.tables import batch_items, batches, tasks
from service.tasks.forms import class_names, has_spans
from service.tasks.spelling import look


def _edition(db: Connection, pool: Pool) -> list[int]:
    """Changes when a batch is issued or withdrawn. A tool drops a labelled task from its queue by itself."""
    withdrawn = func.count().filter(batches.c.status.in_(("released", "expired")))
    query = select(func.count().filter(batches.c.size > 0), withdrawn).where(batches.c.pool_id == pool.id)
    return list(db.execute(query).one())


def _queue(db: Connection, pool: Pool) -> Sequence[Row]:
    """The leased items, oldest batch first."""
    table = tables.items
    text = (table.c.text if pool.task.marks_text else null()).label("text")
    query = select(
        table.c.id, text, batch_items.c.batch_id, batch_items.c.suggestion, batch_items.c.confidence
    )
    query = query.select_from(leases.WITH_ITEMS).join(batches, batches.c.id == batch_items.c.batch_id)
    leased = batch_items.c.pool_id == pool.id, batch_items.c.leased
    return db.execute(query.where(*leased).order_by(batches.c.number, batch_items.c.rank)).all()


def _tasks_by_item(db: Connection, sync: Sync, queue: Sequence[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for some in slices([lease.id for lease in queue]):
        query = select(tasks).where(sync.its_tasks, tasks.c.item.in_(some))
        for task in db.execute(query.order_by(func.length(tasks.c.id), tasks.c.id)):
            found[task.item].append(task)
    return found


def _draft(sync: Sync, item: Row, lease: Row, like: str | None) -> Draft:
    content = getattr(item, sync.tool.question.medium)
    if sync.tool.question.medium == "image" and not like:
        # An image that we hold goes inline, since an annotator's browser has no key to fetch it from us.
        with suppress(Refusal):
            shown, media_type = images.viewable(pictures.original(item))
            content = f"data:{media_type};base64,{base64.b64encode(shown).decode()}"
    data = json.loads(item.data or "null")
    return Draft(item.id, lease.batch_id, content, data if isinstance(data, dict) else {}, like)


def _make(sync: Sync, needed: Sequence[tuple[Row, str | None]]) -> dict[str, str]:
    """A crash between making a task and noting it does no harm: the next sync pulls before it pushes."""
    made: dict[str, str] = {}
    for some in slices(needed, 20 if sync.tool.question.medium == "image" else 200):
        with read() as db:
            pool = sync.pool(db)
            found = [items.find(db, pool, lease.id) for lease, _ in some]
        drafts = [_draft(sync, item, *pair) for item, pair in zip(found, some, strict=True)]
        sync.confirm()
        ids = sync.tool.add(drafts)
        common = {"destination": sync.connection.number, "pool_id": pool.id, "done": False, "answers": []}
        rows = [
            common | {"id": id_, "item": one.item, "batch": one.batch}
            for id_, one in zip(ids, drafts, strict=True)
        ]
        with sync.locked() as (db, _):
            db.execute(upsert(tasks), rows)
            sync.details.tasks = (sync.details.tasks or 0) + len(rows)
            sync.save(db)
        made |= {draft.item: id_ for id_, draft in zip(ids, drafts, strict=True)}
    return made


def drop_twins(sync: Sync) -> None:
    """A request that we gave up on may still be carried out, after its repetition has been sent."""
    twin = tasks.alias("twin")
    same = (
        twin.c.destination == tasks.c.destination,
        twin.c.item == tasks.c.item,
        twin.c.batch == tasks.c.batch,
    )
    twinned = select(twin.c.id).where(*same, twin.c.id != tasks.c.id).exists()
    with read() as db:
        found = db.execute(select(tasks).where(sync.its_tasks, tasks.c.batch.is_not(None), twinned)).all()
    seen = set()
    for task in sorted(found, key=lambda task: (not task.answers, len(task.id), task.id)):
        if (task.item, task.batch) in seen and not task.answers:
            sync.confirm()
            sync.tool.delete(task.id)
            sync.state.shown = None
            with sync.locked() as (db, _):
                db.execute(tasks.delete().where(sync.its_tasks, tasks.c.id == task.id))
                sync.details.tasks = (sync.details.tasks or 0) - 1
                sync.save(db)
        seen.add((task.item, task.batch))


def _spelt(sync: Sync, label: Label | None) -> Label | None:
    """In the tool's spelling, and without classes that it does not offer."""
    offered = sync.tool.question.classes
    spelling = {look(name): name for name in offered}

    def one(name: str) -> str | None:
        return name if name in offered else spelling.get(look(name))

    if label is None or isinstance(label, str):
        return label and one(label)
    if has_spans(label):
        return [
            Span(start=span["start"], end=span["end"], label=name)
            for span in label
            if (name := one(span["label"]))
        ]
    return list(filter(None, map(one, class_names(label))))


def push(sync: Sync) -> None:
    with read() as db:
        pool = sync.pool(db)
        edition = _edition(db, pool)
    if edition == sync.state.shown and not sync.tool.drifted():
        return
    with read() as db:
        queue, names = _queue(db, pool), classes.Names(db, pool)
        known = _tasks_by_item(db, sync, queue)
    # This ends the leases on items that were answered before the pool had them, or that can have no task.
    mirror.settle(sync, [lease.id for lease in queue if lease.id in known or sync.mode == "order"])
    with read() as db:
        still = {lease.id for lease in _queue(db, pool)}
    queue = [lease for lease in queue if lease.id in still]
    task_of = {item: task.id for item, found in known.items() for task in reversed(found) if not task.done}
    needed = [
        (lease, known[lease.id][0].id if lease.id in known else None)
        for lease in queue
        if lease.id not in task_of
    ]
    task_of |= _make(sync, needed)
    spelt = {stored: _spelt(sync, names.label(stored)) for stored in {lease.suggestion for lease in queue}}
    sync.confirm()
    sync.tool.rank(
        [Pick(task_of[lease.id], spelt[lease.suggestion], lease.confidence, lease.text) for lease in queue]
    )
    sync.state.shown = edition
    sync.details.ranked, sync.details.warning = len(queue), sync.tool.warning
