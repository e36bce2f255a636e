"""The models, and the one way from any of them to predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workers.learning.features import Features, Points
from workers.learning.knowledge import NOTHING, Knowledge
from workers.learning.labels import Labels
from workers.learning.models import auto, cutoff, graph, informed, mred, mv_bmal, semal
from workers.learning.models.base import Model, leaders, margins, set_codes
from workers.learning.models.calibration import Calibration, calibrate
from workers.learning.models.cutoff import Cutoff
from workers.learning.models.standing import standings
from workers.learning.numerics import parallel
from workers.learning.numerics.rows import Progress, no_progress, spans

MODELS: dict[str, Callable[[Features, Labels], Model]] = {
    "auto": auto.fit,
    "graph": graph.fit,
    "mred": mred.fit,
    "mv-bmal": mv_bmal.fit,
    "semal": semal.fit,
}
ALTERNATIVES = 3


@dataclass(frozen=True)
class Prediction:
    """The i-th row asked for has the classes `sets[codes[i]]`.

    `confidence` is the chance that this whole set is right; `margin` orders rows from doubtful to safe.
    `ranked` holds each row's best classes, or -1 where they run out, and `chances` the chance of each.
    """

    codes: np.ndarray
    sets: Sequence[tuple[int, ...]]
    confidence: np.ndarray
    margin: np.ndarray
    details: dict[str, Any]
    ranked: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True)
class Predictor:
    """A trained model with all that turns its scores into predictions. It needs no part of the pool."""

    model: Model
    calibration: Calibration
    classes: np.ndarray
    cutoff: Cutoff | None
    """Only in a multi-label pool."""
    details: dict[str, Any]

    def scores(self, points: Points) -> np.ndarray:
        scores = self.model.scores(points)
        return self.cutoff(scores) if self.cutoff else scores

    def predict(
        self, features: Features, rows: np.ndarray | None = None, progress: Progress = no_progress
    ) -> Prediction:
        """About the given rows, or all, of any features with the basis that it was trained on.

        In a single-label pool a code is its class.
        """
        n = len(features if rows is None else rows)
        codes, (margin, confidence) = np.empty(n, np.int32), np.empty((2, n), np.float32)
        ranked, chances = np.empty((n, ALTERNATIVES), np.int32), np.empty((n, ALTERNATIVES), np.float32)
        multi_label = self.cutoff is not None
        singles = range(0 if multi_label else self.classes[-1] + 1)
        sets: dict[tuple[int, ...], int] = {(c,): c for c in singles}

        def fill(span: slice) -> np.ndarray | None:
            """Gives a multi-label pool's chosen classes, since sets must be numbered in the rows' order."""
            points = features[span if rows is None else rows[span]]
            scores = self.scores(points)
            columns, best = leaders(scores, ALTERNATIVES)
            ranked[span] = np.append(self.classes, -1)[columns]
            margin[span] = margins(scores, True) if multi_label else best[:, 0] - best[:, 1]
            confidence[span] = self.calibration.confidence(margin[span], points)
            if multi_label:
                chances[span] = best.clip(0, 1)
                return scores > 0.5
            chances[span] = _chances(best, confidence[span], len(self.classes))
            return None

        for span, chosen in parallel.each(fill, spans(n, min(8192, 2**22 // max(1, len(self.classes))))):
            codes[span] = ranked[span, 0] if chosen is None else set_codes(chosen, self.classes, sets)
            progress(span.stop / n)
        return Prediction(codes, list(sets), confidence, margin, dict(self.details), ranked, chances)


def _chances(best: np.ndarray, confidence: np.ndarray, classes: int) -> np.ndarray:
    """The runners-up share what confidence leaves, with the other classes, whose scores are about 0 at best."""
    odds = np.exp(8 * (best[:, 1:] - best[:, 1:2]))
    others = max(classes - ALTERNATIVES, 0) * np.exp(8 * (best[:, -1:].clip(max=0) - best[:, 1:2]))
    rest = (1 - confidence[:, None]) * odds / (odds.sum(axis=1, keepdims=True) + others)
    return np.column_stack([confidence, np.minimum(rest, confidence[:, None])])


def train(kind: str, features: Features, labels: Labels, knowledge: Knowledge = NOTHING) -> Predictor:
    if not knowledge.trainable(labels):
        raise ValueError("A model needs labels of two classes, or one label in a multi-label pool.")
    model: Model
    if knowledge:
        model = informed.fit(MODELS[kind], features, labels, knowledge)
        details = {"sources": standings(model, features, labels, knowledge)} if knowledge.sources else {}
        labels = labels.over(knowledge.classes)
    else:
        model, details = MODELS[kind](features, labels), {}
    held_out = model.held_out(features, labels)
    cut = cutoff.fit(held_out, labels) if labels.multi_label else None
    if cut:
        held_out = replace(held_out, scores=cut(held_out.scores))
    calibration = calibrate(model, held_out, features, labels)
    return Predictor(model, calibration, labels.classes, cut, {**model.details, **details})


def predict(
    kind: str,
    features: Features,
    labels: Labels,
    rows: np.ndarray | None = None,
    progress: Progress = no_progress,
    knowledge: Knowledge = NOTHING,
) -> Prediction:
    """Train a model and apply it to the given rows of its pool, or to all."""
    return train(kind, features, labels, knowledge).predict(features, rows, progress)
