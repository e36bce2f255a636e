"""Boosted trees on a table's cells. They see a threshold on one column, which any kernel blurs.

One small tree serves all classes. scikit-learn's boosting grows one for each, and on a few hundred labels
takes too long to run for every batch.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from workers.learning.features import Features, Points
from workers.learning.labels import Labels
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import softmax

FOLDS = 4
# Held-out scores need only be rough, so their runs cover the same distance in fewer steps.
STEPS, HELD_OUT_STEPS, DISTANCE = 40, 12, 9
DEPTH = 3
COLUMN_SHARE, LABEL_SHARE = 0.8, 0.8
PENALTY = 0.5
MOST_CLASSES = 16  # a tree has eight leaves, and with more classes the trees only hold back the other models
MOST_CELLS = 200_000


@dataclass(frozen=True)
class Trees:
    start: np.ndarray
    steps: list[tuple[Any, np.ndarray]]
    """Each tree, with what each of its nodes adds to the logits."""
    multi_label: bool

    def scores(self, points: Points) -> np.ndarray:
        cells = _cells(points)
        logits = np.tile(self.start, (len(cells), 1))
        for tree, values in self.steps:
            logits += values.take(tree.apply(cells), axis=0)
        return _chances(logits, self.multi_label)


def _cells(points: Points) -> np.ndarray:
    return np.ascontiguousarray(points["cells"], np.float32)


def _chances(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return expit(logits) if multi_label else softmax(logits)


def suits(features: Features, labels: Labels) -> bool:
    classes = len(labels.classes)
    return (
        len(features.basis["cells"]) > 0
        and 0 < classes <= MOST_CLASSES
        and len(labels) >= 2 * max(classes, FOLDS)
    )


def fit(features: Features, labels: Labels) -> Trees:
    return _boost(features, labels, np.arange(len(labels)), STEPS)


def left_out(features: Features, labels: Labels, places: np.ndarray) -> np.ndarray:
    """Scores of the labels at `places`, by cross-validation in which each run lacks a quarter of all at most."""
    scores = np.empty((len(places), len(labels.classes)), np.float32)
    by_class, folds = (
        np.argsort(labels.codes[places], kind="stable"),
        math.ceil(FOLDS * len(places) / len(labels)),
    )

    def fill(fold: np.ndarray) -> None:
        run = _boost(features, labels, np.delete(np.arange(len(labels)), places[fold]), HELD_OUT_STEPS)
        scores[fold] = run.scores(features[labels.rows[places[fold]]])

    parallel.run(fill, (by_class[first::folds] for first in range(folds)))
    return scores


def _boost(features: Features, labels: Labels, places: np.ndarray, count: int) -> Trees:
    """Newton steps on the log loss, each on a random part of the labels and the columns."""
    from sklearn import config_context  # slow to import, and many pools never need it
    from sklearn.tree import DecisionTreeRegressor

    places = labels.in_turns(places)[: MOST_CELLS // len(features.basis["cells"])]
    cells, trust = _cells(features[labels.rows[places]]), labels.trust[places]
    targets = labels.targets[places].toarray().astype(np.float64)
    shares = (trust @ targets + 0.5) / (trust.sum() + 1)
    start = np.log(shares / (1 - shares) if labels.multi_label else shares).astype(np.float32)
    logits, steps, random = np.tile(start, (len(places), 1)), [], np.random.RandomState(0)
    learner = DecisionTreeRegressor(
        max_depth=DEPTH, min_samples_leaf=2, max_features=COLUMN_SHARE, random_state=random
    )
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for _ in range(count):
            p = _chances(logits, labels.multi_label)
            tree = learner.fit(
                cells,
                targets - p,
                trust * (random.permutation(len(p)) < LABEL_SHARE * len(p)),
                check_input=False,
            ).tree_
            leaves = tree.apply(cells)
            members = (leaves == np.arange(tree.node_count)[:, None]) * trust
            values = (
                DISTANCE / count * (members @ (targets - p)) / (members @ (p * (1 - p)) + PENALTY)
            ).astype(np.float32)
            logits += values[leaves]
            steps.append((tree, values))
    return Trees(start, steps, labels.multi_label)
