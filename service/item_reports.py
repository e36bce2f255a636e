"""Items with their labels, as callers see them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, select

from schemas.base import Page
from schemas.batches import Suggestion
from schemas.items import Item, ItemDetail, ItemFilter, VoteRecord
from service import audits, classes, content, models
from service.items import find
from service.labels import histories
from service.predictions import Predictions
from service.store.paging import page
from service.store.tables import items, labels


def with_labels(pool: Row, *columns: ColumnElement) -> Select:
    same_item = and_(labels.c.pool_id == items.c.pool_id, labels.c.row == items.c.row)
    query = select(items.c.row, items.c.id, labels.c.label, *columns).select_from(
        items.outerjoin(labels, same_item)
    )
    return query.where(items.c.pool_id == pool.id, items.c.row < pool.row_count)


def _query(pool: Row) -> Select:
    return with_labels(pool, labels.c.state, labels.c.disagreement, *content.COLUMNS)


def _describe(db: Connection, pool: Row, found: Sequence[Row]) -> list[Item]:
    names, rows = classes.names(db, pool), [item.row for item in found]
    guesses = (models.predictions(models.newest(db, pool)) or Predictions.empty()).at(rows)
    described = []
    for item, auto, guess in zip(found, audits.automatic(db, pool).at(rows), guesses, strict=True):
        suggested = names.label(guess.label) if guess and item.label is None else None
        described.append(
            Item(
                id=item.id,
                state="auto" if auto else item.state or "unlabelled",
                label=names.label(auto.label if auto else item.label),
                disputed=bool(item.disagreement),
                suggestion=Suggestion(label=suggested, confidence=guess.confidence)
                if guess and suggested is not None
                else None,
                **content.content(pool.name, item),
            )
        )
    return described


def listing(db: Connection, pool: Row, wanted: ItemFilter) -> Page[Item]:
    query = _query(pool)
    if wanted.state == "disputed":
        query = query.where(labels.c.disagreement > 0)
    elif wanted.state:
        query = query.where(labels.c.state == wanted.state)
    return page(
        db,
        query,
        labels.c.row if wanted.state else items.c.row,
        wanted,
        lambda rows: _describe(db, pool, rows),
    )


def get(db: Connection, pool: Row, item_id: str) -> ItemDetail:
    row, names = find(db, pool, item_id).row, classes.names(db, pool)
    [item] = _describe(db, pool, db.execute(_query(pool).where(items.c.row == row)).all())
    history = [
        VoteRecord(
            annotator=ballot.annotator or None,
            kind=ballot.kind,
            label=names.label(ballot.label),
            at=ballot.at,
        )
        for ballot in histories(db, pool, [row])[row]
    ]
    return ItemDetail(**dict(item), votes=history)
