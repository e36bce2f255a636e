"""The predictions that an audit tests, ordered with the help of a second model."""

from dataclasses import replace

import numpy as np

from workers.learning.features import Features
from workers.learning.knowledge import NOTHING, Knowledge
from workers.learning.labels import Labels
from workers.learning.models import MODELS, Prediction, predict, train
from workers.learning.models.base import support
from workers.learning.numerics import parallel
from workers.learning.numerics.rows import Progress, no_progress, spans

_MOST_SCORES = 2**26


def affords_second_model(labels: Labels, rows: np.ndarray) -> bool:
    """Scoring every row for every class again must take seconds at most."""
    return len(rows) * len(labels.classes) <= _MOST_SCORES


def freeze(
    kind: str,
    features: Features,
    labels: Labels,
    rows: np.ndarray,
    progress: Progress = no_progress,
    knowledge: Knowledge = NOTHING,
) -> Prediction:
    """As `predict`, with each margin averaged with a second model's margin for the same classes.

    Errors among the surest rows are what limits an audit, and two unlike models share few of those.
    A model with `knowledge` is such a blend already.
    """
    if knowledge or not affords_second_model(labels, rows):
        return predict(kind, features, labels, rows, progress, knowledge)
    first = predict(kind, features, labels, rows, lambda done: progress(done / 2))
    other = "graph" if kind == "semal" else "semal"
    # Only a multi-label model needs its held-out scores, for its cutoff.
    second = train(other, features, labels) if labels.multi_label else MODELS[other](features, labels)
    backing = np.empty(len(rows), np.float32)

    def fill(span: slice) -> None:
        codes, inverse = np.unique(first.codes[span], return_inverse=True)
        given = np.array([np.isin(labels.classes, first.sets[code]) for code in codes])[inverse]
        backing[span] = support(second.scores(features[rows[span]]), given, labels.multi_label)

    for span, _ in parallel.each(fill, spans(len(rows), 4096)):
        progress((1 + span.stop / len(rows)) / 2)
    return replace(first, margin=(first.margin + backing) / 2)
