"""Predictions from outside, by source. They lie in array files, and so never meet the votes.

A source is a short list of immutable parts, of which a later one overrides an earlier. A part numbers its classes
from 1, and its row in the database gives their ids, so one short transaction adds it together with any new classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlalchemy import Connection, Row, delete, func, insert, select, update

from schemas.problem import Refusal
from schemas.settings import within_limit
from service.catalog.classes import Names
from service.catalog.pool import LockedPool, Pool
from service.store import blobs
from service.store.tables import labels, source_parts, sources
from service.tasks import Task

ABSTAINED = -1
_BY_ENTRY = ("rows", "codes", "confidence", "classes", "scores")
_FIGURES = ("compared", "agreed", "accuracy")


@dataclass(frozen=True)
class Entries:
    """What a source says of some rows."""

    rows: np.ndarray
    codes: np.ndarray
    """An index into `labels`, or ABSTAINED."""
    confidence: np.ndarray
    """NaN where none was given."""
    classes: np.ndarray
    """(entries, any width): the classes that were given `scores`, and then zeros."""
    scores: np.ndarray
    labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def load(cls, key: str) -> Self:
        arrays = blobs.load_arrays(key)
        stored = arrays.pop("labels").tobytes().decode().split(";")[:-1]
        return cls(**arrays, labels=stored)

    def save(self, key: str) -> None:
        stored = np.frombuffer("".join(f"{label};" for label in self.labels).encode(), np.uint8)
        blobs.save_arrays(key, {name: getattr(self, name) for name in _BY_ENTRY} | {"labels": stored})

    def take(self, index: np.ndarray) -> "Entries":
        """Without the labels that only other entries have."""
        taken = {name: getattr(self, name)[index] for name in _BY_ENTRY}
        used, inverse = np.unique(np.append(taken["codes"], ABSTAINED), return_inverse=True)
        taken["codes"] = (inverse[:-1] - 1).astype(np.int32)
        return Entries(**taken, labels=[self.labels[code] for code in used[1:]])

    def renumbered(self, task: Task, successor: Callable[[int], int | None]) -> "Entries":
        numbers, inverse = np.unique(self.classes, return_inverse=True)
        new = np.array([number and (successor(number) or 0) for number in numbers.tolist()], np.int32)
        stored = [task.renumber(label, successor) for label in self.labels]
        return replace(self, classes=new[inverse].reshape(self.classes.shape), labels=stored)


def concatenated(parts: Sequence[Entries]) -> Entries:
    width, number = max(part.classes.shape[1] for part in parts), dict[str, int]()

    def recoded(part: Entries) -> np.ndarray:
        codes = [number.setdefault(label, len(number)) for label in part.labels]
        return np.array([*codes, ABSTAINED], np.int32)[part.codes]

    def widened(array: np.ndarray) -> np.ndarray:
        return np.pad(array, ((0, 0), (0, width - array.shape[1])))

    return Entries(
        np.concatenate([part.rows for part in parts]),
        np.concatenate([recoded(part) for part in parts]),
        np.concatenate([part.confidence for part in parts]),
        np.concatenate([widened(part.classes) for part in parts]),
        np.concatenate([widened(part.scores) for part in parts]),
        list(number),
    )


def latest(parts: Sequence[Entries]) -> Entries:
    """The last entry of each row, with the rows ascending."""
    whole = concatenated(parts)
    return whole.take(len(whole) - 1 - np.unique(whole.rows[::-1], return_index=True)[1])


def parts_of(db: Connection, pool: Pool) -> dict[str, list[Row]]:
    """By the names of the pool's sources. Both come oldest first."""
    query = select(source_parts, sources.c.name).join(sources).where(sources.c.pool_id == pool.id)
    found: dict[str, list[Row]] = {}
    for part in db.execute(query.order_by(sources.c.id, source_parts.c.id)):
        found.setdefault(part.name, []).append(part)
    return found


def void_rows(db: Connection, pool: Pool, part: Row) -> list[int]:
    """The rows that have been deleted, or given new content since the part was stored."""
    mine, since = select(labels.c.row).where(labels.c.pool_id == pool.id), part.revision
    return [
        *db.scalars(mine.where(labels.c.state == "deleted")),
        *db.scalars(mine.where(labels.c.revision > since, labels.c.replaced > since)),
    ]


def standing(
    db: Connection, pool: Pool, parts: Sequence[Row], names: Names, row: int | None = None
) -> Entries:
    """What these parts of a source say of the items as they are now, or of one, in the ids of today's classes."""

    def current(part: Row) -> Entries:
        entries = Entries.load(part.blob)
        entries = entries if row is None else entries.take(entries.rows == row)
        if len(entries):
            entries = entries.take(~np.isin(entries.rows, void_rows(db, pool, part)))
        return entries.renumbered(pool.task, lambda number: names.successors.get(part.class_ids[number - 1]))

    whole = latest(list(map(current, parts)))
    # Nothing is left of a label whose class has been dropped.
    lost = np.array([*(pool.task.show(label, names.of) is None for label in whole.labels), True])
    return replace(whole, codes=np.where(lost[whole.codes], ABSTAINED, whole.codes).astype(np.int32))


def has_any(db: Connection, pool: Pool) -> bool:
    return db.scalar(select(sources.c.id).where(sources.c.pool_id == pool.id).limit(1)) is not None


def _id_of(db: Connection, pool: Pool, name: str) -> int | None:
    return db.scalar(select(sources.c.id).where(sources.c.pool_id == pool.id, sources.c.name == name))


def require_room(db: Connection, pool: Pool, name: str) -> None:
    others = select(func.count()).where(sources.c.pool_id == pool.id, sources.c.name != name)
    within_limit("max_sources", db.execute(others).scalar_one() + 1, f"Sources in the pool, with {name!r}")


def _drop_parts(db: Connection, source_id: int, first_id: int = 0) -> None:
    later = delete(source_parts).where(source_parts.c.source_id == source_id, source_parts.c.id >= first_id)
    blobs.release(db, db.scalars(later.returning(source_parts.c.blob)).all())


@dataclass(frozen=True)
class NewPart:
    source: str
    blob: str
    size: int
    supersedes: int | None
    """The id of the first of the source's parts that it takes the place of."""


def add_part(db: Connection, pool: LockedPool, part: NewPart, class_ids: list[int]) -> None:
    require_room(db, pool, part.source)
    if (source_id := _id_of(db, pool, part.source)) is None:
        made = insert(sources).values(pool_id=pool.id, name=part.source)
        source_id = db.execute(made.returning(sources.c.id)).scalar_one()
    if part.supersedes is not None:
        _drop_parts(db, source_id, part.supersedes)
    values = {"blob": part.blob, "size": part.size, "class_ids": class_ids, "revision": pool.revision}
    db.execute(insert(source_parts).values(pool_id=pool.id, source_id=source_id, **values))
    blobs.keep(db, part.blob)


def bring_forward(db: Connection, pool: LockedPool, name: str) -> None:
    """Let the source's newest part stand for the content that this transaction has replaced."""
    newest = select(func.max(source_parts.c.id)).where(source_parts.c.source_id == _id_of(db, pool, name))
    db.execute(
        update(source_parts).where(source_parts.c.id == db.scalar(newest)).values(revision=pool.revision)
    )


def remove(db: Connection, pool: LockedPool, name: str) -> None:
    if (source_id := _id_of(db, pool, name)) is None:
        raise Refusal(f"The pool has no source {name!r}.", "not_found")
    _drop_parts(db, source_id)
    db.execute(delete(sources).where(sources.c.id == source_id))


def set_figures(db: Connection, pool: LockedPool, figures: dict[str, dict[str, float | None]]) -> None:
    """What a retrain has found of each source, by name."""
    mine = update(sources).where(sources.c.pool_id == pool.id)
    db.execute(mine.values(dict.fromkeys(_FIGURES)))
    for name, found in figures.items():
        db.execute(mine.where(sources.c.name == name).values({one: found[one] for one in _FIGURES}))
