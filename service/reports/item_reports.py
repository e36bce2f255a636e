"""Items with their labels, as callers see them."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, Select, and_, or_, select

from schemas.base import Page
from schemas.items import Item, ItemDetail, ItemFilter, VoteRecord
from schemas.problem import Refusal
from service.catalog import bulk, classes, content
from service.catalog.items import find
from service.catalog.pool import Pool
from service.catalog.predictions import Predictions
from service.catalog.votes import histories, visible_labels
from service.catalog.voting import OPEN
from service.loop import audits, models
from service.reports import source_reports
from service.store.database import slices
from service.store.paging import MOST_COUNTED, Listed, Place, fitting, page
from service.store.tables import items, labels

_STEP = 5_000


def with_labels(pool: Pool, *columns: ColumnElement, rows: Sequence[int] | None = None) -> Select:
    """The pool's visible items, or those of `rows`."""
    same_item = and_(labels.c.pool_id == items.c.pool_id, labels.c.row == items.c.row)
    query = select(items.c.row, items.c.id, labels.c.label, *columns).select_from(
        items.outerjoin(labels, same_item)
    )
    query = query.where(items.c.pool_id == pool.id)
    # Given both conditions, SQLite would scan the range.
    return (
        query.where(items.c.row < pool.row_count)
        if rows is None
        else query.where(items.c.row.in_(rows)).order_by(items.c.row)
    )


def _query(pool: Pool, rows: Sequence[int] | None = None) -> Select:
    return with_labels(pool, labels.c.state, labels.c.disagreement, *content.COLUMNS, rows=rows)


def _describe(db: Connection, pool: Pool, found: Sequence[Row]) -> list[Item]:
    names, rows = classes.Names(db, pool), [item.row for item in found]
    guesses = (models.suggestions(db, pool, models.newest(db, pool)) or Predictions.empty()).at(rows)
    described = []
    for item, auto, guess in zip(found, audits.automatic(db, pool).at(rows), guesses, strict=True):
        is_open = (item.disagreement or 0) >= OPEN
        described.append(
            Item(
                id=item.id,
                state="auto" if auto else item.state or "unlabelled",
                label=names.label(auto.label if auto else item.label),
                disputed=is_open,
                dispute="open" if is_open else "settled" if item.disagreement else None,
                suggestion=names.suggestion(guess) if item.label is None else None,
                **content.content(pool.name, item),
            )
        )
    return described


def _in_state(state: str) -> ColumnElement[bool]:
    return labels.c.disagreement >= OPEN if state == "disputed" else labels.c.state == state


def _holding(word: str) -> ColumnElement[bool]:
    columns = items.c.id, items.c.text
    if word.isascii():
        return or_(*(column.icontains(word, autoescape=True) for column in columns))
    # A database may know the cases of ASCII's letters only.
    cases = [
        sorted({one for one in (letter, letter.lower(), letter.upper()) if len(one) == 1}) for letter in word
    ]
    pattern = "".join(f"[{''.join(forms)}]" if len(forms) > 1 else re.escape(forms[0]) for forms in cases)
    return or_(*(column.regexp_match(pattern) for column in columns))


def _chosen(db: Connection, pool: Pool, wanted: ItemFilter) -> np.ndarray:
    """A mask of the rows in the state and with the class. Automatic labels are in no table, so SQL cannot tell."""
    automatic, chosen = audits.automatic(db, pool), np.zeros(pool.row_count, bool)
    codes = automatic.codes_at(np.arange(pool.row_count))
    voted = select(labels.c.row).where(visible_labels(pool))
    if wanted.label is None:
        if wanted.state == "auto":
            return codes >= 0
        chosen[list(db.scalars(voted.where(labels.c.state != "unlabelled")))] = True
        return bulk.with_items(db, pool) & ~chosen & (codes < 0)
    names = classes.Names(db, pool)
    class_id = next((c for c, name in names.of.items() if name == classes.tidy(wanted.label)), None)
    if class_id is None:
        raise Refusal(f"the pool has no class {wanted.label!r}.", "unknown_class", field="label")

    def has_class(stored: str) -> bool:
        return class_id in pool.task.classes_in(names.current(stored))

    if wanted.state in (None, "auto"):
        chosen = np.array([*map(has_class, automatic.labels), False])[codes]
    voted = voted.where(labels.c.state == "labelled", _in_state(wanted.state or "labelled"))
    for some in slices(
        list(filter(has_class, db.scalars(voted.with_only_columns(labels.c.label).distinct())))
    ):
        chosen[list(db.scalars(voted.where(labels.c.label.in_(some))))] = True
    return chosen


def listing(db: Connection, pool: Pool, wanted: ItemFilter) -> Page[Item]:
    words = [_holding(word) for word in (wanted.q or "").split()]
    if wanted.label is None and wanted.state not in ("unlabelled", "auto"):
        query = _query(pool).where(*words, *([_in_state(wanted.state)] if wanted.state else []))
        order = labels.c.row if wanted.state else items.c.row
        return page(db, query, order, wanted, lambda rows: _describe(db, pool, rows), size=content.SIZE)
    rows = np.flatnonzero(_chosen(db, pool, wanted))
    earlier, onward = np.split(
        rows, [np.searchsorted(rows, -1 if wanted.after is None else wanted.after, "right")]
    )

    def matching(among: np.ndarray) -> Iterator[int]:
        mine = select(items.c.row).where(items.c.pool_id == pool.id, *words)
        for start in range(0, len(among), _STEP):
            some = among[start : start + _STEP].tolist()
            yield from sorted(db.scalars(mine.where(items.c.row.in_(some)))) if words else some

    def locate() -> Place:
        before, rest = list(matching(earlier)), sum(1 for _ in islice(matching(onward), MOST_COUNTED + 1))
        return Place(len(before), rest, before[-wanted.limit - 1] if len(before) > wanted.limit else None)

    shown = list(islice(matching(onward), wanted.limit + 1))
    limit = fitting(db, _query(pool, shown[: wanted.limit]), content.SIZE)
    more, shown = len(shown) > limit, shown[:limit]
    found = db.execute(_query(pool, shown)).all()
    return Listed(results=_describe(db, pool, found), next=str(shown[-1]) if more else None, locate=locate)


def get(db: Connection, pool: Pool, item_id: str) -> ItemDetail:
    row, names = find(db, pool, item_id).row, classes.Names(db, pool)
    [item] = _describe(db, pool, db.execute(_query(pool, [row])).all())
    history = [
        VoteRecord(
            annotator=ballot.annotator or None,
            kind=ballot.kind,
            label=names.label(ballot.label),
            at=ballot.at,
            ground_truth=ballot.ground_truth,
        )
        for ballot in histories(db, pool, [row])[row]
    ]
    return ItemDetail(**dict(item), votes=history, predictions=source_reports.of_item(db, pool, row, names))
