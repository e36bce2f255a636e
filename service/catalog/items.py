"""Adding and finding items."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select

from schemas.problem import Refusal
from service.base.wording import listed
from service.catalog.pool import Pool
from service.store.database import slices
from service.store.tables import items

_BY_ID = select(items.c.id, items.c.row, items.c.digest).where(
    items.c.pool_id == bindparam("pool"), items.c.id.in_(bindparam("ids"))
)


def add(db: Connection, records: Sequence[Mapping[str, Any]]) -> None:
    """Straight to the driver: SQLAlchemy would spend twice as long on each row as the database does."""
    statement = insert(items).compile(db, column_keys=list(records[0]))
    names = getattr(statement, "positiontup", None)
    db.exec_driver_sql(str(statement), list(map(itemgetter(*names), records) if names else records))


def find(db: Connection, pool: Pool, item_id: str) -> Row:
    mine = items.c.pool_id == pool.id, items.c.id == item_id, items.c.row < pool.row_count
    item = db.execute(select(items).where(*mine)).first()
    if item is None:
        raise Refusal(f"The pool has no item {item_id!r}.", "item_not_found")
    return item


def lookup(db: Connection, pool: Pool, ids: Sequence[str]) -> dict[str, Row]:
    """The `row` and `digest` of each known id."""
    found = (item for some in slices(ids) for item in db.execute(_BY_ID, {"pool": pool.id, "ids": some}))
    return {item.id: item for item in found if item.row < pool.row_count}


def rows_of(db: Connection, pool: Pool, ids: Sequence[str]) -> dict[str, int]:
    return {item_id: item.row for item_id, item in lookup(db, pool, ids).items()}


def require_rows(db: Connection, pool: Pool, ids: Sequence[str]) -> dict[str, int]:
    rows = rows_of(db, pool, ids)
    if unknown := [item_id for item_id in dict.fromkeys(ids) if item_id not in rows]:
        raise Refusal(f"The pool has no item {listed(unknown, 5)}. Add the items first.", "unknown_item")
    return rows


def ids_of(db: Connection, pool: Pool, rows: Sequence[int]) -> dict[int, str]:
    query = select(items.c.row, items.c.id).where(items.c.pool_id == pool.id)
    return {
        row: item_id
        for some in slices(rows)
        for row, item_id in db.execute(query.where(items.c.row.in_(some)))
    }
