"""Learning spans. The tagger knows a class by its id."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from service.catalog.predictions import Guess, Predictions
from service.catalog.sources import Entries
from service.loop import models
from service.store.database import read
from service.tasks.spans import pack, unpack
from workers.learning import strategies
from workers.learning.audit import quality
from workers.learning.audit.sample import Sample
from workers.learning.numerics.linalg import spread_sample
from workers.learning.numerics.rows import Progress
from workers.learning.strategies import STRATEGIES, Query, Selection, Strategy, asking, review
from workers.learning.tagging import picking, tagger
from workers.learning.tagging.tagger import Effort, Prediction, Tagger
from workers.learning.tagging.words import Marks, Span
from workers.pool_data import encoding, knowing
from workers.pool_data.learners.base import CONFUSIONS, Learner, Measured, Model
from workers.pool_data.outsiders import Outsiders
from workers.pool_data.snapshots import DELETED, Snapshot

_FROZEN_WORDS, _COMPARED = 200_000, 20_000


def _as_stored(prediction: Prediction) -> Predictions:
    numbers: dict[tuple[Span, ...], int] = {}
    codes = np.array([numbers.setdefault(spans, len(numbers)) for spans in prediction.spans], np.int32)
    return Predictions(codes, prediction.confidence, list(map(pack, numbers)))


def _marks(positions: np.ndarray, entries: Entries) -> Marks:
    spans = list(map(unpack, entries.labels))
    return Marks.of(positions, (spans[code] for code in entries.codes.tolist()))


@dataclass(frozen=True)
class _Model:
    tagger: Tagger
    labels: Marks

    @property
    def class_ids(self) -> list[int]:
        return self.tagger.classes.tolist()

    @property
    def details(self) -> dict[str, Any]:
        found = {name: self.tagger.standing(name, self.labels) for name in self.tagger.pool.sources}
        return {"sources": found} if found else {}

    def on_pool(self, snapshot: Snapshot, progress: Progress) -> Predictions:
        live = np.flatnonzero(snapshot.states != DELETED)
        return snapshot.by_row(_as_stored(self.tagger.predict(self.tagger.pool.corpus, live, progress)), live)

    def guesses(self, items: Outsiders, stored: Predictions) -> Iterable[tuple[str, Guess | None]]:
        shape, chunk = items.snapshot.pool.shape, items.chunk
        assert shape and chunk.ids and chunk.texts
        encoding.load_models(items.attempt, shape)
        words = encoding.words_of(items.attempt, shape, [text or "" for text in chunk.texts[items.span]])
        places = np.arange(len(words.lengths))
        prediction = self.tagger.predict(words, places, lambda _: items.attempt.step())
        return zip(chunk.ids[items.span], _as_stored(prediction).at(places.tolist()), strict=True)


class Tagging(Learner):
    needs = "A model needs a label with a span. Label a batch first, or add predictions."
    weighs_annotators = False

    @cached_property
    def _pool(self) -> tagger.Pool:
        snapshot, heard = self.snapshot, knowing.Heard(self.snapshot)
        return snapshot.features.memo(
            "texts",
            lambda: tagger.Pool(snapshot.layout, {name: _marks(at, said) for name, at, said in heard}),
            heard.edition,
        )

    @cached_property
    def _labels(self) -> Marks:
        return Marks.of(self.snapshot.labels.rows, map(unpack, self.snapshot.stored_labels()))

    @property
    def trainable(self) -> bool:
        return len(self.snapshot.layout) > 0 and self._pool.trainable(self._labels)

    def _train(self, effort: Effort) -> Tagger:
        return tagger.train(self._pool, self._labels, effort, lambda _: self.attempt.step())

    def _whole(self) -> Tagger:
        return self._train(Effort.for_pool(int(self.snapshot.layout.lengths.sum())))

    def _quick(self) -> Tagger:
        edition = self._pool, self._labels.rows.tobytes(), self.snapshot.stored_labels()
        return self.snapshot.features.memo("quick tagger", lambda: self._train(tagger.QUICK), edition)

    def train(self, kind: str, weights: np.ndarray | None) -> Model:
        return _Model(self._whole(), self._labels)

    def _confidence(self, positions: np.ndarray) -> np.ndarray | None:
        """The stored model's, where there are far more texts than picks can look at."""
        snapshot = self.snapshot
        if snapshot.layout.lengths[positions].sum() <= 4 * picking.LOOKED_AT:
            return None
        with read() as db:
            stored = models.predictions(models.newest(db, snapshot.pool))
        if stored is None:
            return None
        rows = snapshot.layout.rows[positions]
        return np.where(stored.codes_at(rows) >= 0, stored.confidence.take(rows, mode="clip"), np.nan)

    def _auto(self, query: Query, _: None) -> Selection:
        model, free = self._quick() if self.trainable else None, np.flatnonzero(query.free)
        rows = picking.worth_labelling(
            self._pool,
            model,
            query.covered,
            free,
            query.size,
            query.seed,
            self._confidence(free),
            query.progress,
        )
        return Selection.ranked(rows, "auto")

    def _review(self, query: Query, _: None) -> Selection:
        return review.most_doubtful(query, picking.suspicions(self._pool, self._labels, query.progress))

    def select(self, strategy: str, query: Query, options: Mapping[str, Any]) -> Selection:
        own = {"auto": Strategy(self._auto), "review": Strategy(self._review, relabels=True)}
        return strategies.apply(strategy, own.get(strategy) or STRATEGIES[strategy], query)

    def worth_asking(self, query: Query, source: str) -> Selection:
        said = self._pool.sources[source].rows if source in self._pool.sources else query.leased
        checks = asking.checks(query, np.isin(np.arange(len(query.free)), said))
        rest = self.select("auto", replace(query, leased=said, size=query.size - len(checks)), {})
        return Selection.ranked(np.concatenate([rest.rows, checks]), "auto")

    def quick_guesses(self, positions: np.ndarray) -> Predictions:
        ascending, back = np.unique(positions, return_inverse=True)
        found = _as_stored(self._quick().predict(self._pool.corpus, ascending, lambda _: self.attempt.step()))
        return Predictions(found.codes[back], found.confidence[back], found.labels)

    def affords_freezing(self, positions: np.ndarray) -> bool:
        return self.snapshot.layout.lengths[positions].sum() <= _FROZEN_WORDS

    def freeze(self, positions: np.ndarray, progress: Progress) -> tuple[Predictions, np.ndarray]:
        prediction = self._whole().predict(self._pool.corpus, positions, progress)
        return _as_stored(prediction), prediction.margin

    @staticmethod
    def changed(labels: Sequence[str], before: np.ndarray, after: np.ndarray) -> float:
        """Of the spans, since in a long text some span always changes."""
        some = spread_sample(len(before), _COMPARED)
        pairs = [
            (set(unpack(labels[old])), unpack(labels[new]))
            for old, new in zip(before[some], after[some], strict=True)
        ]
        spans = sum(len(old) + len(new) for old, new in pairs)
        return sum(len(old.symmetric_difference(new)) for old, new in pairs) / max(spans, 1)

    @staticmethod
    def measure(
        sample: Sample, pairs: Sequence[tuple[str, str]], class_ids: list[int], *, complete: bool
    ) -> Measured:
        number, confusions = {one: at for at, one in enumerate(class_ids)}, Counter[tuple[int, int]]()
        counts = np.zeros((3, len(class_ids), len(pairs)))
        for place, (said, truth) in enumerate((set(unpack(a)), set(unpack(b))) for a, b in pairs):
            for kind, spans in enumerate((said & truth, said, truth)):
                np.add.at(counts[kind, :, place], np.array([number[span[2]] for span in spans], int), 1)
            missed = {span[:2]: span[2] for span in truth - said}
            confusions.update((span[2], missed[span[:2]]) for span in said - truth if span[:2] in missed)
        more: dict[str, Any] = {
            "confused classes": [(*pair, n) for pair, n in confusions.most_common(CONFUSIONS)]
        }
        if not complete:
            return Measured({}, {}, more)
        precisions, recalls = (
            {
                c: found
                for c in number.values()
                if (found := quality.ratio(counts[0, c], among[c], sample.weights))
            }
            for among in counts[1:]
        )
        hits, predicted, actual = counts.sum(axis=1)
        wholes = {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
        shares = {name: quality.ratio(hits, among, sample.weights) for name, among in wholes.items()}
        more["spans"] = {name: share and share._asdict() for name, share in shares.items()}
        return Measured(precisions, recalls, more)
