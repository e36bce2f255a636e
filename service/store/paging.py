from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select

from schemas.base import Page, Paging

T = TypeVar("T")


def page(
    db: Connection,
    query: Select,
    order: ColumnElement,
    paging: Paging,
    describe: Callable[[Sequence[Row]], list[T]],
    *,
    newest_first: bool = False,
) -> Page[T]:
    """One page of `query`. The cursor is the last value of `order`, so pages hold still as rows come and go."""
    if paging.after is not None:
        query = query.where(order < paging.after if newest_first else order > paging.after)
    query = query.add_columns(order.label("cursor")).order_by(order.desc() if newest_first else order)
    rows = db.execute(query.limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    return Page(results=describe(shown), next=str(shown[-1].cursor) if len(rows) > len(shown) else None)


def page_of(everything: Sequence[T], paging: Paging) -> Page[T]:
    """One page of a short list that is in memory."""
    start = paging.after or 0
    stop = start + paging.limit
    return Page(results=everything[start:stop], next=str(stop) if stop < len(everything) else None)
