"""Reading a pool's rows by the million."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Table, Text, cast, func, select
from xxhash import xxh3_64_intdigest

from service.catalog.pool import Pool
from service.store.database import is_sqlite, read
from service.store.tables import items, labels

STEP = 20_000


def gather(
    db: Connection, pool: Pool, table: Table, span: range, *columns: ColumnElement
) -> tuple[np.ndarray, list[list[Any]]]:
    """The table's rows in the span, ascending, and these columns. As JSON arrays they cost a tenth of result rows."""
    gathered = func.json_group_array if is_sqlite() else func.json_agg
    query = select(*(cast(gathered(column), Text) for column in (table.c.row, *columns)))
    query = query.where(table.c.pool_id == pool.id, table.c.row >= span.start, table.c.row < span.stop)
    listed, *cells = (from_json(array or "[]", cache_strings=False) for array in db.execute(query).one())
    rows = np.array(listed, np.int64)
    if (np.diff(rows) < 0).any():
        order = rows.argsort()
        rows, cells = rows[order], [[column[at] for at in order.tolist()] for column in cells]
    return rows, cells


def with_items(db: Connection, pool: Pool) -> np.ndarray:
    """A mask of the rows that hold an item. An image that an upload left out has left a gap, and no tombstone."""
    held = np.ones(pool.row_count, bool)
    if pool.item_count < pool.row_count:
        deleted = select(labels.c.row).where(labels.c.pool_id == pool.id, labels.c.state == "deleted")
        held[list(db.scalars(deleted))] = False
    if np.count_nonzero(held) > pool.item_count:
        held[:] = False
        held[gather(db, pool, items, range(pool.row_count))[0]] = True
    return held


def _hashes(ids: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


class IdIndex:
    """Finds items by the hashes of their ids, in 16 bytes an item. One scan costs as much as looking up a tenth."""

    def __init__(self, pool: Pool, step: Callable[[], None]) -> None:
        found = [(np.empty(0, np.int64), _hashes([]))]
        for start in range(0, pool.row_count, STEP):
            step()
            with read() as db:
                rows, [ids] = gather(
                    db, pool, items, range(start, min(start + STEP, pool.row_count)), items.c.id
                )
            found.append((rows, _hashes(ids)))
        rows, hashes = map(np.concatenate, zip(*found, strict=True))
        order = hashes.argsort()
        self._rows, self._hashes = np.append(rows[order], -1), hashes[order]

    def rows(self, ids: Sequence[str]) -> list[int]:
        """-1 where not exactly one item has that hash."""
        wanted = _hashes(ids)
        first, last = (np.searchsorted(self._hashes, wanted, side) for side in ("left", "right"))
        return np.where(last - first == 1, self._rows[first], -1).tolist()
