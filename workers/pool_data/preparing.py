"""A pool's features: a cache, built from its segments and mapped into memory.

A fit covers the first segments, and later ones are only embedded. The cache's name says which those are, so every
worker arrives at the same features.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import IO, TYPE_CHECKING

import numpy as np
from sqlalchemy import Connection, delete, func, select
from xxhash import xxh3_128, xxh3_128_hexdigest

from service.catalog.pool import LockedPool
from service.store import blobs
from service.store.blobs import Arrays
from service.store.database import read, upsert
from service.store.tables import caches
from workers import parts
from workers.attempt import Attempt, Finish
from workers.learning import features as learning
from workers.learning.features.novelty import has_new_kinds
from workers.learning.numerics.rows import Progress, Rows, spans
from workers.pool_data import segments
from workers.pool_data.hints import HINTS
from workers.pool_data.segments import Layout, Segment

if TYPE_CHECKING:
    import pyarrow as pa

VERSION = 2
"""Raise it when the column encoders change."""
OUTGROWN = 1.2
"""A pool is fitted anew when it has grown by this factor. Sooner, if the new rows are of new kinds."""
LOOK_AGAIN = 1.1
"""Those are looked for whenever the rows beyond the fit have grown by this factor."""
PART = 16 * learning.BLOCK
"""The fitted positions are embedded and stored in runs of this many."""
PREFIX = "features "
DERIVED = " + "
"""A cache that is named after a fit or a part, then this and more, lasts as long as that one."""


@dataclass(frozen=True)
class Partition:
    fit: str
    covered: int
    fitted: int
    """The number of segments, and of positions, that the fit sees."""
    parts: list[tuple[str, int, int]]
    """The name, start and stop of each run of embedded positions."""
    fleeting: set[str]
    """The parts that are not stored: a stream's latest items, which are few and soon merged."""
    look: str | None
    """The cache which says that the rows beyond the fit have been looked at lately for new kinds."""

    def is_built(self, known: Container[str]) -> bool:
        stored = (name for name, _, _ in self.parts if name not in self.fleeting)
        return all(name in known for name in (self.fit, self.look or self.fit, *stored))


def _name(*parts: object) -> str:
    return PREFIX + xxh3_128_hexdigest(repr(parts).encode())


def _fit_names(listed: Sequence[Segment]) -> Iterator[str]:
    """For each segment, the name of a fit that ends with it."""
    digest = xxh3_128()
    for segment in listed:
        digest.update(segment.blob.encode())
        yield _name(VERSION, learning.VERSION, digest.hexdigest())


def partition(listed: Sequence[Segment], known: Container[str]) -> Partition:
    """Around the last fit that growth calls for, or a later one among the `known` caches."""
    names = list(_fit_names(listed))
    covered = fitted = grown = total = count = looked = 0
    for _, together in groupby(listed, key=lambda segment: segment.revision):
        for segment in together:
            total, count = total + segment.size, count + 1
        # Growth is counted from fits that growth called for, so that it does not depend on what is cached.
        if total > OUTGROWN * grown:
            covered, fitted, grown, looked = count, total, total, 0
        elif names[count - 1] in known:
            covered, fitted, looked = count, total, 0
        elif total - fitted > LOOK_AGAIN * looked:
            looked = total - fitted

    fit = names[covered - 1] if listed else ""
    runs = [(_name(fit, span.start), span.start, span.stop) for span in spans(fitted, PART)]
    start, fleeting = fitted, set()
    for is_small, alike in groupby(listed[covered:], key=lambda segment: blobs.is_small(segment.blob)):
        for joined in [list(alike)] if is_small else ([segment] for segment in alike):
            name = _name(fit, *(segment.blob for segment in joined))
            runs.append((name, start, start := start + sum(segment.size for segment in joined)))
            if is_small:
                fleeting.add(name)
    return Partition(fit, covered, fitted, runs, fleeting, f"{fit}{DERIVED}look {looked}" if looked else None)


def caches_of(db: Connection, pool_id: int) -> dict[str, str]:
    return dict(db.execute(select(caches.c.name, caches.c.blob).where(caches.c.pool_id == pool_id)).all())


def known_caches(attempt: Attempt) -> dict[str, str]:
    with read() as db:
        return caches_of(db, attempt.job.pool_id)


def _remember(db: Connection, pool: LockedPool, name: str, key: str) -> str:
    replaced = db.scalar(select(caches.c.blob).where(caches.c.pool_id == pool.id, caches.c.name == name))
    blobs.release(db, [replaced], blobs.CACHE_GRACE)
    db.execute(upsert(caches, "blob").values(pool_id=pool.id, name=name, blob=key))
    blobs.keep(db, key)
    return key


def _load(known: dict[str, str], name: str) -> Arrays | None:
    try:
        return blobs.load_arrays(known[name]) if name in known else None
    except FileNotFoundError:
        return None


def cached(attempt: Attempt, known: dict[str, str], name: str, build: Callable[[str], None]) -> Arrays:
    if (arrays := _load(known, name)) is not None:
        return arrays
    build(key := attempt.new_blob())
    with attempt.locked() as (db, pool):
        known[name] = _remember(db, pool, name, key)
    return blobs.load_arrays(key)


def _within(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def with_column_views(columns: Arrays, views: Arrays, table: "pa.Table | None") -> Arrays:
    if table is None:
        return views
    from workers.encoders.columns import column_views

    return views | column_views(columns, table)


def columns_of(features: learning.Features) -> Arrays:
    """The state of the column encoders that these were made with."""
    return _within("columns ", features.basis)


def _reader(attempt: Attempt, layout: Layout, columns: Arrays) -> learning.Read:
    def read_views(positions: np.ndarray) -> Arrays:
        attempt.step()
        return with_column_views(columns, *layout.read(positions))

    return read_views


def _fit(attempt: Attempt, layout: Layout, n: int, newest: int, progress: Progress) -> Arrays:
    columns: Arrays = {}
    if layout.read(np.arange(1))[1] is not None:
        from workers.encoders.columns import fit_columns

        _, sample = layout.read(learning.sample(n, 50_000, newest))
        assert sample is not None
        columns = fit_columns(sample)
    basis = learning.fit(_reader(attempt, layout, columns), n, HINTS, progress, newest)
    return {f"basis {name}": array for name, array in basis.items()} | {
        f"columns {name}": array for name, array in columns.items()
    }


def save_blocks(key: str, n: int, blocks: Iterator[Arrays]) -> None:
    """Write arrays of n rows as their blocks come, so that they are never in memory whole."""
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}
        for block in blocks:
            for name, array in block.items():
                if name not in files:
                    files[name] = stack.enter_context(blobs.writing(key, f"{len(files)}.npy"))
                    header = {
                        "descr": array.dtype.str,
                        "fortran_order": False,
                        "shape": (n, *array.shape[1:]),
                    }
                    np.lib.format.write_array_header_1_0(files[name], header)
                files[name].write(np.ascontiguousarray(array).data)
    blobs.name_arrays(key, files)


def _blocks(attempt: Attempt, fit: Arrays, layout: Layout, first: int, last: int) -> Iterator[Arrays]:
    basis, read_views = _within("basis ", fit), _reader(attempt, layout, _within("columns ", fit))
    for span in spans(last - first, learning.BLOCK):
        yield learning.embed(basis, read_views, first + span.start, first + span.stop)


class Embedding(parts.Part[str]):
    """Stores the cache `name`, of `size` positions from `first` on. Its result is the blob."""

    name: str
    fit: str
    listed: list[Segment]
    first: int
    size: int

    def run(self, attempt: Attempt) -> Finish[str]:
        fit, key = blobs.load_arrays(self.fit), attempt.new_blob()
        blocks = _blocks(attempt, fit, Layout(self.listed), self.first, self.first + self.size)
        save_blocks(key, self.size, blocks)
        return lambda db, pool: _remember(db, pool, self.name, key)


def _fitted(
    attempt: Attempt, layout: Layout, known: dict[str, str], start: float, stop: float
) -> tuple[Partition, Arrays]:
    def fitted(planned: Partition, newest: int = 0) -> tuple[Partition, Arrays]:
        def fit(key: str) -> None:
            progress = attempt.stage("fitting features", start, stop)
            blobs.save_arrays(key, _fit(attempt, layout, planned.fitted, newest, progress))

        return planned, cached(attempt, known, planned.fit, fit)

    planned, fit = fitted(partition(layout.segments, known))
    if planned.look and planned.look not in known:
        read_views = _reader(attempt, layout, _within("columns ", fit))
        if has_new_kinds(_within("basis ", fit), read_views, planned.fitted, len(layout)):
            whole = partition(layout.segments, set(_fit_names(layout.segments)))
            return fitted(whole, len(layout) - planned.fitted)
        with attempt.locked() as (db, pool):
            _remember(db, pool, planned.look, blobs.put_small(db, pool.id, b""))
    return planned, fit


def features(attempt: Attempt, layout: Layout, start: float = 0, stop: float = 1) -> learning.Features | None:
    """Map the features of these segments, building what is missing. None for an empty pool."""
    if not len(layout):
        return None
    middle, known = (start + stop) / 2, known_caches(attempt)
    planned, fit = _fitted(attempt, layout, known, start, middle)
    found: dict[str, list[Arrays]] = {}
    missing = []
    for name, first, last in planned.parts:
        if name in planned.fleeting:
            found[name] = list(_blocks(attempt, fit, layout, first, last))
        elif arrays := _load(known, name):
            found[name] = [arrays]
        else:
            listed, within = layout.around(first, last)
            missing.append(
                Embedding(name=name, fit=known[planned.fit], listed=listed, first=within, size=last - first)
            )
    if missing:
        do = parts.share if sum(part.size for part in missing) > 4 * learning.BLOCK else parts.in_turn
        keys = do(attempt, missing, attempt.stage("computing features", middle, stop))
        found |= {part.name: [blobs.load_arrays(key)] for part, key in zip(missing, keys, strict=True)}
    every = [arrays for name, _, _ in planned.parts for arrays in found[name]]
    by_name = {name: Rows([arrays[name] for arrays in every]) for name in every[0]}
    return learning.Features({name.removeprefix("basis "): array for name, array in fit.items()}, by_name)


def drop_unused(db: Connection, pool: LockedPool) -> None:
    planned = partition(segments.visible(db, pool), caches_of(db, pool.id))
    used = [planned.fit, *(name for name, _, _ in planned.parts)]
    origin = func.substr(caches.c.name, 1, len(planned.fit))
    unused = caches.c.pool_id == pool.id, caches.c.name.startswith(PREFIX), origin.not_in(used)
    blobs.release(
        db, db.scalars(delete(caches).where(*unused).returning(caches.c.blob)).all(), blobs.CACHE_GRACE
    )
