"""Batches as callers and webhooks see them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, func, select

from schemas.base import Page, Paging
from schemas.batches import WITHOUT_CONTENT, Batch, BatchFilter, BatchItem, BatchSummary
from service.access import owned
from service.catalog import classes, content, leases
from service.catalog.pool import Pool, load_pool
from service.catalog.predictions import Guess
from service.loop.batches import summary, with_remaining
from service.store.paging import page
from service.store.tables import batch_items, batches, items

INLINE_BYTES = 2**20


def _members(batch: Row, *columns: ColumnElement | Table) -> Select:
    return select(*columns).select_from(leases.WITH_ITEMS).where(batch_items.c.batch_id == batch.id)


def _items(db: Connection, batch: Row, rows: Sequence[Row], *, with_content: bool) -> list[BatchItem]:
    names = classes.Names(db, load_pool(db, batch.pool_id))
    return [
        BatchItem(
            id=row.id,
            rank=row.rank,
            score=row.score,
            leased=row.leased,
            suggestion=None
            if row.suggestion is None
            else names.suggestion(Guess(row.suggestion, row.confidence, row.ranked or ())),
            **(content.content(batch.pool, row) if with_content else {}),
        )
        for row in rows
    ]


def describe(db: Connection, batch: Row) -> Batch:
    characters = db.scalar(_members(batch, func.sum(content.SIZE))) or 0

    def build(with_content: bool) -> Batch:
        query = _members(batch, batch_items, items.c.id, *(content.COLUMNS if with_content else ()))
        rows = db.execute(query.order_by(batch_items.c.rank)).all()
        return Batch(**dict(summary(batch)), items=_items(db, batch, rows, with_content=with_content))

    # Counting characters first keeps a huge batch's content from being loaded only to be measured.
    if characters <= INLINE_BYTES and len((whole := build(True)).model_dump_json().encode()) <= INLINE_BYTES:
        return whole
    bare = build(False)
    bare.without_content = True
    bare.notes.append(WITHOUT_CONTENT)
    return bare


def item_page(db: Connection, batch: Row, paging: Paging) -> Page[BatchItem]:
    query = _members(batch, batch_items, items.c.id, *content.COLUMNS)
    return page(
        db,
        query,
        batch_items.c.rank,
        paging,
        lambda rows: _items(db, batch, rows, with_content=True),
        size=content.SIZE,
    )


def listing(db: Connection, pool: Pool, wanted: BatchFilter) -> Page[BatchSummary]:
    query = owned.matching(
        with_remaining().where(batches.c.pool_id == pool.id), wanted, status=batches.c.status
    )
    return page(db, query, batches.c.number, wanted, lambda rows: list(map(summary, rows)), newest_first=True)
