"""A pool's 2-D map: coordinates that a job draws and caches, and a bounded sample of them to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select

from schemas import kinds
from service.catalog import classes, leases
from service.catalog.pool import LockedPool, Pool, lock_pool
from service.catalog.predictions import Predictions
from service.loop import audits, models
from service.queue import jobs
from service.store import blobs, tables
from service.store.database import read, upsert, write
from service.store.tables import batch_items, caches, items, labels, segments

CACHE = "map"
BACKGROUND, LABELLED, PICKED = 4000, 2500, 300
"""The most dots of each kind that a view holds."""


class Edition(NamedTuple):
    """Tells apart the states of a pool's arrays."""

    revision: int
    size: int


@dataclass(frozen=True)
class Map:
    points: np.ndarray
    """(rows, 2), within the unit square. NaN for a row that is not on the map."""
    anchors: np.ndarray
    """The rows that were laid out. The others were placed among them."""
    laid_out_at: int
    """The pool's size at that time."""
    edition: Edition

    def save(self, key: str) -> None:
        blobs.save_arrays(key, {name: np.asarray(value) for name, value in vars(self).items()})


class Dot(NamedTuple):
    x: float
    y: float
    kind: str
    """`labelled`, `auto` or `unlabelled`."""
    class_id: int | None
    """The first class of its label or, while it has none, of the model's suggestion."""


class Pick(NamedTuple):
    x: float
    y: float
    id: str
    rank: int


def edition(db: Connection, pool: Pool) -> Edition:
    visible = segments.c.pool_id == pool.id, segments.c.revision.is_not(None)
    query = select(func.max(segments.c.revision), func.sum(segments.c.size)).where(*visible)
    return Edition(*(int(number or 0) for number in db.execute(query).one()))


def _blob(db: Connection, pool: Pool) -> str | None:
    return db.scalar(select(caches.c.blob).where(caches.c.pool_id == pool.id, caches.c.name == CACHE))


def load(db: Connection, pool: Pool) -> Map | None:
    if (key := _blob(db, pool)) is None:
        return None
    try:
        arrays = blobs.load_arrays(key)
    except FileNotFoundError:
        return None
    return Map(
        arrays["points"], arrays["anchors"], int(arrays["laid_out_at"]), Edition(*arrays["edition"].tolist())
    )


def keep(db: Connection, pool: LockedPool, key: str) -> None:
    blobs.release(db, [_blob(db, pool)], blobs.CACHE_GRACE)
    db.execute(upsert(caches, "blob").values(pool_id=pool.id, name=CACHE, blob=key))
    blobs.keep(db, key)


def ensure(pool: Pool) -> str | None:
    """The job that must end before the map is up to date, queued if need be. Opens transactions of its own.

    A job that failed or was cancelled stands until the items change, or an open page would repeat it for ever.
    """
    with read() as db:
        wanted, drawn = edition(db, pool), load(db, pool)
        if not wanted.size or (drawn and drawn.edition == wanted):
            return None
        mine = select(tables.jobs).where(
            tables.jobs.c.pool_id == pool.id, tables.jobs.c.kind == kinds.DrawMap.KIND
        )
        last = db.execute(mine.order_by(tables.jobs.c.number.desc()).limit(1)).first()
    work = kinds.DrawMap(revision=wanted.revision, size=wanted.size)
    if last and last.status != "succeeded" and (last.ended_at is None or jobs.Job.of(last).work == work):
        return last.id
    with write() as db:
        return jobs.submit(db, lock_pool(db, pool.id), work)


def _placed(drawn: Map, rows: Sequence[int]) -> dict[int, tuple[float, float]]:
    index = np.array([row for row in rows if row < len(drawn.points)], np.int64)
    index = index[~np.isnan(drawn.points[index, 0])]
    return dict(zip(index.tolist(), drawn.points[index].tolist(), strict=True))


def dots(db: Connection, pool: Pool, drawn: Map, labelled: int) -> list[Dot]:
    """A uniform sample of the pool, and another of its `labelled` items."""
    size = len(drawn.points)
    sample = np.random.default_rng(0).choice(size, min(size, BACKGROUND), replace=False).tolist()
    guesses = (models.predictions(models.newest(db, pool)) or Predictions.empty()).at(sample)
    shown: dict[int, tuple[str, str | None]] = {
        row: ("auto", auto.label) if auto else ("unlabelled", guess and guess.label)
        for row, auto, guess in zip(sample, audits.automatic(db, pool).at(sample), guesses, strict=True)
    }
    mine = labels.c.pool_id == pool.id
    voted = select(labels.c.row, labels.c.state).where(mine, labels.c.row.in_(sample))
    for row, state in db.execute(voted):
        if state in ("labelled", "deleted"):
            del shown[row]
    # A hash of the row, since every k-th row would miss classes in a file that lists them in turn.
    drawn_by_lot = labels.c.row * 2654435761 % 2**32 < 2**32 * LABELLED // max(labelled, 1)
    given = select(labels.c.row, labels.c.label).where(mine, labels.c.state == "labelled", drawn_by_lot)
    shown |= {row: ("labelled", label) for row, label in db.execute(given.limit(2 * LABELLED))}
    names = classes.Names(db, pool)
    first = {
        label: next(iter(pool.task.classes_in(names.current(label or ""))), None)
        for _, label in set(shown.values())
    }
    return [
        Dot(x, y, shown[row][0], first[shown[row][1]]) for row, (x, y) in _placed(drawn, list(shown)).items()
    ]


def picks(db: Connection, drawn: Map, batch_id: str) -> list[Pick]:
    """The best-ranked items of a batch."""
    query = select(items.c.row, items.c.id, batch_items.c.rank).select_from(leases.WITH_ITEMS)
    which = batch_items.c.batch_id == batch_id, batch_items.c.rank <= PICKED
    found = db.execute(query.where(*which)).all()
    placed = _placed(drawn, [item.row for item in found])
    return [Pick(*placed[item.row], item.id, item.rank) for item in found if item.row in placed]
