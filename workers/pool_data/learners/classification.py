"""Learning the classes of whole items."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from service.catalog import items as catalog
from service.catalog.predictions import Guess, Predictions
from service.store.database import read
from service.tasks.classification import pack
from workers.attempt import Attempt
from workers.learning import features as learning
from workers.learning import models, strategies
from workers.learning.audit import freezing, quality
from workers.learning.audit.sample import Sample
from workers.learning.models import Prediction, Predictor
from workers.learning.numerics.rows import Progress
from workers.learning.strategies import STRATEGIES, Query, Selection, asking
from workers.pool_data import knowing, outsiders, terms
from workers.pool_data.learners.base import CONFUSIONS, Learner, Measured, Model
from workers.pool_data.outsiders import Outsiders
from workers.pool_data.snapshots import DELETED, Snapshot


def _as_stored(snapshot: Snapshot, prediction: Prediction) -> Predictions:
    """In the prediction's own order."""
    ranked = np.array([*snapshot.class_ids, 0], np.int32)[prediction.ranked]
    labels = [pack(snapshot.class_ids[number] for number in members) for members in prediction.sets]
    return Predictions(prediction.codes, prediction.confidence, labels, ranked, prediction.chances)


def _copied(
    snapshot: Snapshot, new: learning.Features, ids: list[str], stored: Predictions
) -> list[Guess | None]:
    """What the pool suggests for the item of which each is a copy: that of its own id, or else the first."""
    wanted = new.arrays["fingerprint"][:]
    own = snapshot.features.memo("fingerprints", lambda: snapshot.features.arrays["fingerprint"][:])
    order = snapshot.features.memo("by fingerprint", lambda: np.argsort(own, kind="stable"))
    starts, stops = (np.searchsorted(own, wanted, side, order) for side in ("left", "right"))
    copies = np.flatnonzero(stops > starts).tolist()
    with read() as db:
        named = catalog.rows_of(db, snapshot.pool, [ids[place] for place in copies])
    rows = {}
    for place in copies:
        alike = order[starts[place] : stops[place]]
        if len(alive := snapshot.layout.rows[alike[snapshot.states[alike] != DELETED]]):
            rows[place] = named[ids[place]] if named.get(ids[place], -1) in alive else int(alive[0])
    found = dict(zip(rows, stored.at(list(rows.values())), strict=True))
    return list(map(found.get, range(len(ids))))


@dataclass(frozen=True)
class _Model:
    predictor: Predictor
    class_ids: list[int]
    details: dict[str, Any]

    def on_pool(self, snapshot: Snapshot, progress: Progress) -> Predictions:
        prediction = self.predictor.predict(snapshot.features, progress=progress)
        live = np.flatnonzero(snapshot.states != DELETED)
        return snapshot.by_row(_as_stored(snapshot, prediction), live, live)

    def guesses(self, items: Outsiders, stored: Predictions) -> Iterable[tuple[str, Guess | None]]:
        snapshot, (ids, embedded) = items.snapshot, outsiders.of_items(items)
        if not ids:
            return []
        new = learning.outsiders(snapshot.features, embedded)
        fresh = _as_stored(snapshot, self.predictor.predict(new)).at(range(len(ids)))
        found = zip(ids, _copied(snapshot, new, ids, stored), fresh, strict=True)
        return [(item_id, own or other) for item_id, own, other in found]


class Classifying(Learner):
    needs = (
        "A model needs labels of at least two classes. Label a batch first, add predictions or, in a pool of "
        "texts, list its classes."
    )
    weighs_annotators = True

    def __init__(self, attempt: Attempt, snapshot: Snapshot) -> None:
        super().__init__(attempt, snapshot)
        self._known = knowing.knowledge(attempt, snapshot)

    @property
    def trainable(self) -> bool:
        return self._known.trainable(self.snapshot.labels)

    def train(self, kind: str, weights: np.ndarray | None) -> Model:
        snapshot = self.snapshot
        predictor = models.train(
            kind, snapshot.features, replace(snapshot.labels, weights=weights), self._known
        )
        return _Model(
            predictor, [snapshot.class_ids[number] for number in predictor.classes], predictor.details
        )

    def select(self, strategy: str, query: Query, options: Mapping[str, Any]) -> Selection:
        words = terms.of(self.attempt, self.snapshot) if STRATEGIES[strategy].reads_terms else None
        return strategies.select(strategy, replace(query, terms=words, knowledge=self._known), options)

    def worth_asking(self, query: Query, source: str) -> Selection:
        return asking.worth_asking(replace(query, knowledge=self._known), source)

    def quick_guesses(self, positions: np.ndarray) -> Predictions:
        snapshot = self.snapshot
        if snapshot.pool.model not in ("auto", "graph"):
            return Predictions.empty()
        quick = models.predict("graph", snapshot.features, snapshot.labels, positions, knowledge=self._known)
        return _as_stored(snapshot, quick)

    def affords_freezing(self, positions: np.ndarray) -> bool:
        return freezing.affords_second_model(self.snapshot.labels, positions)

    def freeze(self, positions: np.ndarray, progress: Progress) -> tuple[Predictions, np.ndarray]:
        snapshot = self.snapshot
        prediction = freezing.freeze(
            snapshot.pool.model, snapshot.features, snapshot.labels, positions, progress, self._known
        )
        return _as_stored(snapshot, prediction), prediction.margin

    @staticmethod
    def changed(labels: Sequence[str], before: np.ndarray, after: np.ndarray) -> float:
        return float(np.mean(before != after))

    @staticmethod
    def measure(
        sample: Sample, pairs: Sequence[tuple[str, str]], class_ids: list[int], *, complete: bool
    ) -> Measured:
        confusions = Counter(pair for pair in pairs if pair[0] != pair[1]).most_common(CONFUSIONS)
        precisions, recalls = (quality.precisions(sample), quality.recalls(sample)) if complete else ({}, {})
        return Measured(precisions, recalls, {"confusions": [(*pair, count) for pair, count in confusions]})
