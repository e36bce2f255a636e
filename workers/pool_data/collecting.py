"""Gathers the predictions of one job into a new part of their source, and takes dead items out of old parts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
from sqlalchemy import Connection, update

from schemas.problem import Refusal
from schemas.settings import within_limit
from service.base.chunks import Label, Predicted
from service.catalog import classes, items, sources
from service.catalog.pool import LockedPool, Pool
from service.catalog.sources import ABSTAINED, Entries, NewPart
from service.loop.changes import Change, follow
from service.store import blobs
from service.store.database import read
from service.store.tables import source_parts
from service.tasks.classification import pack
from workers.attempt import Attempt

SCORES_KEPT = 10
"""The highest of an item, beside those of all the classes in its label."""


def _as_chances(scores: np.ndarray, low: float, high: float, multi_label: bool) -> np.ndarray:
    """Rows of probabilities, weights or logits, with NaN for a gap. The source's `low` and `high` show which."""
    if multi_label and (low < 0 or high > 1):
        scores = scores / 100 if low >= 0 and high <= 100 else (1 + np.tanh(scores / 2)) / 2
    elif low < 0:
        # The logarithms of a few classes' probabilities leave the rest to the others.
        scores = np.exp(scores - np.nanmax(scores, axis=1, keepdims=True).clip(0 if high <= 0 else None))
    scores = np.nan_to_num(scores)
    return scores if multi_label else scores / scores.sum(axis=1, keepdims=True).clip(1)


class Collector:
    """`add` all of them, `stage` outside any transaction, and `publish` in the job's last."""

    def __init__(self, attempt: Attempt, pool: Pool) -> None:
        self._attempt, self._pool = attempt, pool
        self._numbers: dict[str | int, int] = {}
        """The part's own numbers, for classes that are given by name, or by id in an earlier part."""
        self._examples: dict[str, str] = {}
        self._chunks: list[Entries] = []
        self._low, self._high = np.inf, -np.inf
        """Of all the scores so far, since a short chunk may not show their scale."""
        self._source = ""
        self._part: NewPart | None = None
        self.count = 0

    @property
    def source(self) -> str | None:
        """Of the part that has been staged."""
        return self._part.source if self._part else None

    def _number(self, item_id: str, class_: str | int) -> int:
        if class_ not in self._numbers:
            self._numbers[class_] = len(self._numbers) + 1
            if isinstance(class_, str):
                self._examples[class_] = item_id
                within_limit("max_classes", len(self._examples), f"Classes predicted, with item {item_id!r}")
        return self._numbers[class_]

    def _scores(
        self, ids: Sequence[str], given: Sequence[Mapping[str, float]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The classes and their chances, highest first."""
        lengths = np.fromiter(map(len, given), np.int64)
        filled = np.arange(lengths.max()) < lengths[:, None]
        numbers, scores = np.zeros(filled.shape, np.int32), np.full(filled.shape, np.nan)
        for item_id, one in zip(ids, given, strict=True):
            if not one.keys() <= self._numbers.keys():
                for name in one:
                    self._number(item_id, name)
        numbers[filled] = [self._numbers[name] for one in given for name in one]
        scores[filled] = [score for one in given for score in one.values()]
        self._low, self._high = min(self._low, np.nanmin(scores)), max(self._high, np.nanmax(scores))
        scores = _as_chances(scores, self._low, self._high, self._pool.task.multi_label)
        width = max(SCORES_KEPT, (scores > 0.5).sum(axis=1).max())
        best = np.argsort(-scores, axis=1, kind="stable")[:, :width]
        numbers, scores = (np.take_along_axis(array, best, axis=1) for array in (numbers, scores))
        return numbers * (scores > 0), scores

    def add(self, given: Predicted | None, rows: Sequence[int]) -> None:
        """A prediction whose row is -1 is left out."""
        if given is None:
            return
        kept = [at for at, row in enumerate(rows) if row >= 0 and given.says(at)]
        task, self._source = self._pool.task, given.source
        known: dict[str | None, int] = {None: ABSTAINED}
        stored: dict[str, int] = {}

        def code(at: int, label: Label | None) -> int:
            if not isinstance(label, list) and label in known:
                return known[label]
            assert label is not None
            parsed = task.parse(label, partial(self._number, given.ids[at]), given.ids[at])
            found = stored.setdefault(parsed, len(stored))
            return found if isinstance(label, list) else known.setdefault(label, found)

        codes = np.array([code(at, given.labels[at]) for at in kept], np.int32)
        confidence = given.confidence[kept].astype(np.float32)
        numbers, scores = np.zeros((len(kept), 0), np.int32), np.zeros((len(kept), 0), np.float32)
        if scored := {
            place: one for place, at in enumerate(kept) if given.scores and (one := given.scores[at])
        }:
            if task.marks_text:
                raise Refusal(
                    f"Item {given.ids[kept[min(scored)]]!r} has scores by class, which say nothing of {task.kind}. "
                    "Give a label, and maybe a confidence.",
                    "invalid_label",
                )
            places = np.array(list(scored))
            best, chances = self._scores([given.ids[kept[place]] for place in scored], list(scored.values()))
            shape = len(kept), best.shape[1]
            numbers, scores = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
            numbers[places], scores[places] = best, chances
            open_ = places[(codes[places] == ABSTAINED) & (task.multi_label | (numbers[places, 0] > 0))]
            chosen = numbers[open_] * (scores[open_] > 0.5) if task.multi_label else numbers[open_, :1]
            sets, inverse = np.unique(chosen, axis=0, return_inverse=True)
            packed = [stored.setdefault(pack(filter(None, one)), len(stored)) for one in sets.tolist()]
            codes[open_] = np.array(packed, np.int32)[inverse.ravel()]
            if not task.multi_label:
                confidence[open_] = np.where(np.isnan(confidence[open_]), scores[open_, 0], confidence[open_])
        at_rows = np.asarray(rows, np.int64)[kept]
        self._chunks.append(Entries(at_rows, codes, confidence, numbers, scores, list(stored)))
        self.count += len(kept)

    def _refuse_second_labels(self, whole: Entries) -> None:
        order = np.argsort(whole.rows, kind="stable")
        rows, codes = whole.rows[order], whole.codes[order]
        for row in rows[1:][(rows[1:] == rows[:-1]) & (codes[1:] != codes[:-1])][:1].tolist():
            with read() as db:
                item = repr(items.ids_of(db, self._pool, [row]).get(row, "?"))
            raise Refusal(
                f"Item {item} has two predictions that differ. Keep one, or send each under a source of its own.",
                "duplicate_id",
            )

    def stage(
        self,
        *,
        replace: bool = False,
        dry_run: bool = False,
        renewed: Collection[int] = (),
        lost: Collection[int] = (),
    ) -> None:
        """An upload gives new content to the `renewed` rows, and leaves out the `lost`.

        Earlier parts of about this size or less are merged in, so that a source keeps a handful however it is sent.
        """
        if not self.count:
            return
        whole = sources.concatenated(self._chunks)
        self._chunks.clear()
        self._refuse_second_labels(whole)
        parts = [whole.take(~np.isin(whole.rows, list(lost))) if lost else whole]
        self.count = len(parts[0])
        if dry_run:
            return
        with read() as db:
            pool = self._attempt.pool(db)
            earlier = sources.parts_of(db, pool).get(self._source, [])
            first, size = len(earlier), len(whole)
            while first and not replace and earlier[first - 1].size <= 2 * size:
                first, size = first - 1, size + earlier[first - 1].size
            if merged := earlier[first:]:
                old = sources.standing(db, pool, merged, classes.Names(db, pool))
                old = old.take(~np.isin(old.rows, list(renewed)))
                parts.insert(0, old.renumbered(pool.task, partial(self._number, "")))
        (entries := sources.latest(parts)).save(key := self._attempt.new_blob())
        self._part = NewPart(
            self._source, key, len(entries), 0 if replace else merged[0].id if merged else None
        )

    def publish(self, db: Connection, pool: LockedPool) -> list[str]:
        """Returns notes on the classes. After a dry run it only checks them."""
        if not self.count:
            return []
        with db.begin_nested() as attempt:
            known = set(classes.Names(db, pool).of)
            parser = classes.LabelParser(db, pool)
            class_ids = [
                parser.class_id(one, self._examples[one]) if isinstance(one, str) else one
                for one in self._numbers
            ]
            new = [
                repr(name) for class_id, name in classes.Names(db, pool).of.items() if class_id not in known
            ]
            if self._part is None:
                attempt.rollback()
        if self._part:
            sources.add_part(db, pool, self._part, class_ids)
            follow(db, pool, Change.KNOWLEDGE)
        listed = ", ".join(new[:20]) + (f" and {len(new) - 20:,} more" if new[20:] else "")
        return parser.notes + ([f"The predictions name new classes: {listed}."] if new and known else [])


def purge(attempt: Attempt) -> Callable[[Connection], None]:
    """Rewrite the parts that hold deleted or replaced items. The function puts the new ones in their place."""
    with read() as db:
        pool = attempt.pool(db)
        found = [part for parts in sources.parts_of(db, pool).values() for part in parts]
        voids = [sources.void_rows(db, pool, part) for part in found]
    rewritten = []
    for part, void in zip(found, voids, strict=True):
        if void and (dead := np.isin((entries := Entries.load(part.blob)).rows, void)).any():
            entries.take(~dead).save(key := attempt.new_blob())
            rewritten.append((part, key, int((~dead).sum())))

    def swap(db: Connection) -> None:
        for part, key, size in rewritten:  # each may have been merged into a later one meanwhile
            if db.execute(
                update(source_parts).where(source_parts.c.id == part.id).values(blob=key, size=size)
            ).rowcount:
                blobs.keep(db, key)
                blobs.release(db, [part.blob])

    return swap
