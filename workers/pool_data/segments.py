"""A pool's raw arrays: immutable segments, each holding the views of some rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, insert, select, update

from service.catalog.pool import LockedPool, Pool
from service.queue.jobs import Job
from service.store import blobs
from service.store.tables import segments
from workers.attempt import Attempt
from workers.learning.tagging.words import Words

if TYPE_CHECKING:
    import pyarrow as pa

VIEW = "view:"
_WORDS = ("lengths", "words")


class Segment(NamedTuple):
    id: int
    blob: str
    size: int
    background: bool
    revision: int | None
    words: int = 0


@dataclass(frozen=True)
class Content:
    rows: np.ndarray
    digests: np.ndarray
    views: dict[str, np.ndarray]
    table: "pa.Table | None"
    """Texts and cells, whose views depend on the whole pool."""
    words: Words | None = None

    @property
    def word_count(self) -> int:
        return len(self.words or ())

    def take(self, index: np.ndarray) -> "Content":
        views = {name: view[index] for name, view in self.views.items()}
        return Content(
            self.rows[index],
            self.digests[index],
            views,
            None if self.table is None else self.table.take(index),
            None if self.words is None else self.words.take(index),
        )


def joined(parts: Sequence[Content]) -> Content:
    views = {name: np.concatenate([part.views[name] for part in parts]) for name in parts[0].views}
    table = None
    if parts[0].table is not None:
        import pyarrow as pa

        table = pa.concat_tables([part.table for part in parts])
    rows, digests = (
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.digests for part in parts]),
    )
    words = [part.words for part in parts if part.words is not None]
    return Content(rows, digests, views, table, Words.joined(words) if words else None)


def _narrowest(view: np.ndarray) -> np.ndarray:
    """float32 unless that would lose something, as it does with timestamps."""
    narrow = view.astype(np.float32, copy=False)
    return narrow if narrow is view or np.array_equal(narrow, view) else view.astype(np.float64, copy=False)


def _arrays(content: Content) -> blobs.Arrays:
    arrays = {"rows": content.rows, "digests": content.digests}
    arrays |= {VIEW + name: _narrowest(view) for name, view in content.views.items()}
    if content.words is not None:
        arrays |= dict(zip(_WORDS, (content.words.lengths, content.words.records), strict=True))
    if content.table is not None:
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, content.table.schema) as writer:
            writer.write_table(content.table)
        arrays["table"] = np.frombuffer(sink.getvalue(), np.uint8)
    return arrays


def save(key: str, content: Content) -> None:
    blobs.save_arrays(key, _arrays(content))


def packed(content: Content) -> bytes:
    """For a small blob."""
    return blobs.pack_arrays(_arrays(content))


def load(segment: Segment) -> Content:
    arrays, table = blobs.load_arrays(segment.blob), None
    if "table" in arrays:
        import pyarrow as pa

        table = pa.ipc.open_stream(pa.py_buffer(arrays["table"])).read_all()
    views = {name.removeprefix(VIEW): array for name, array in arrays.items() if name.startswith(VIEW)}
    words = Words(*(arrays[name] for name in _WORDS)) if _WORDS[0] in arrays else None
    return Content(arrays["rows"], arrays["digests"], views, table, words)


def _listed(db: Connection, *which: ColumnElement[bool]) -> list[Segment]:
    query = select(*(segments.c[name] for name in Segment._fields)).where(*which)
    return [
        Segment(*row)
        for row in db.execute(query.order_by(segments.c.revision, segments.c.place, segments.c.id))
    ]


def visible(db: Connection, pool: Pool) -> list[Segment]:
    return _listed(db, segments.c.pool_id == pool.id, segments.c.revision.is_not(None))


def staged(db: Connection, job: Job) -> list[Segment]:
    return _listed(
        db, segments.c.pool_id == job.pool_id, segments.c.job_id == job.id, segments.c.revision.is_(None)
    )


def enter(
    db: Connection, job: Job, key: str, content: Content, background: bool = False, place: int = 0
) -> None:
    """Stage a saved segment. A job's segments are ordered by `place`, and then as they were entered."""
    values = {"pool_id": job.pool_id, "job_id": job.id, "background": background, "place": place}
    db.execute(
        insert(segments), values | {"blob": key, "size": len(content.rows), "words": content.word_count}
    )
    blobs.keep(db, key)


def stage(attempt: Attempt, content: Content) -> None:
    save(key := attempt.new_blob(), content)
    with attempt.staging() as db:
        enter(db, attempt.job, key, content)


def publish(db: Connection, pool: LockedPool, job: Job) -> None:
    mine = segments.c.pool_id == pool.id, segments.c.job_id == job.id, segments.c.revision.is_(None)
    db.execute(update(segments).where(*mine).values(revision=pool.revision))


def drop(db: Connection, unwanted: Sequence[Segment], grace: float | None = None) -> None:
    blobs.release(db, [segment.blob for segment in unwanted], grace)
    db.execute(segments.delete().where(segments.c.id.in_([segment.id for segment in unwanted])))


class Layout:
    """Segments laid end to end. Learning knows an item by its position in this order."""

    def __init__(self, listed: Sequence[Segment]) -> None:
        self.segments = list(listed)
        self.starts = np.cumsum([0, *(segment.size for segment in listed)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def rows(self) -> np.ndarray:
        """The row at each position."""
        parts = (blobs.load_arrays(segment.blob, ["rows"])["rows"] for segment in self.segments)
        return np.concatenate([np.empty(0, np.int64), *map(np.array, parts)])

    @cached_property
    def _positions(self) -> np.ndarray:
        # A replaced item is in several segments. The last upload's counts: encoding in the background may end
        # later, but it began from older content. The extra entry answers for rows that no segment holds yet.
        positions = np.full(self.rows.max(initial=-1) + 2, -1)
        for index in sorted(range(len(self.segments)), key=lambda index: not self.segments[index].background):
            span = np.arange(self.starts[index], self.starts[index + 1])
            positions[self.rows[span]] = span
        return positions

    def positions(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """-1 for a row that is not encoded."""
        return self._positions.take(np.asarray(rows, np.int64), mode="clip")

    @cached_property
    def current(self) -> np.ndarray:
        """A mask of the positions that no later content has replaced."""
        return self.positions(self.rows) == np.arange(len(self))

    def around(self, first: int, last: int) -> tuple[list[Segment], int]:
        """The segments that hold these positions, and where the first of them lies in those."""
        start, stop = np.searchsorted(self.starts, first, "right") - 1, np.searchsorted(self.starts, last)
        return self.segments[start:stop], first - int(self.starts[start])

    def _spread(self, positions: np.ndarray) -> Iterator[tuple[Segment, np.ndarray]]:
        """The segments that hold any of these ascending positions, and their places in each."""
        cuts = np.searchsorted(positions, self.starts)
        for segment, start, first, last in zip(self.segments, self.starts, cuts, cuts[1:], strict=False):
            if first < last:
                yield segment, positions[first:last] - start

    def read(self, positions: np.ndarray) -> tuple[dict[str, np.ndarray], "pa.Table | None"]:
        """The views and table at ascending positions. Files are unmapped again, to keep memory flat."""
        whole = joined([replace(load(one), words=None).take(at) for one, at in self._spread(positions)])
        return whole.views, whole.table

    # Where the segments hold words, these two make it a `Corpus`.

    @cached_property
    def lengths(self) -> np.ndarray:
        parts = (blobs.load_arrays(segment.blob, _WORDS[:1])[_WORDS[0]] for segment in self.segments)
        return np.concatenate([np.empty(0, np.int64), *map(np.array, parts)])

    def take(self, texts: np.ndarray, most: int | None = None) -> Words:
        wanted = list(self._spread(texts)) or [(self.segments[0], texts)]
        return Words.joined(
            [Words(*blobs.load_arrays(one.blob, _WORDS).values()).take(at, most) for one, at in wanted]
        )
