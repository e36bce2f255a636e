"""Ridge regression of 0/1 targets, with leave-one-out scores in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from workers.learning.features import Features, Points
from workers.learning.labels import Labels
from workers.learning.models.base import HeldOut, to_hold_out
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import TINY, squared_lengths
from workers.learning.numerics.rows import spans

INTERCEPT_PENALTY = 0.1

Columns = Callable[[Points], np.ndarray]


@dataclass(frozen=True)
class Ridge:
    columns: Columns
    root: np.ndarray
    """The Cholesky factor of the penalised Gram matrix."""
    weights: np.ndarray
    details: Mapping[str, Any] = field(default_factory=dict)

    def scores(self, points: Points) -> np.ndarray:
        return self.apply(self.columns(points))

    def apply(self, columns: np.ndarray) -> np.ndarray:
        scores = columns @ self.weights[:-1]
        scores += self.weights[-1]
        return scores

    def held_out(self, features: Features, labels: Labels) -> HeldOut:
        places = to_hold_out(labels)
        return HeldOut(places, self.left_out(features, labels, places))

    def left_out(self, features: Features, labels: Labels, places: np.ndarray) -> np.ndarray:
        """The scores that the labels at `places` would each get from a fit to all the others."""
        p = _design(self.columns, features[labels.rows[places]])
        leverage = labels.trust[places] * squared_lengths(
            solve_triangular(self.root, p.T, lower=True, check_finite=False).T
        )
        leverage = leverage[:, None].astype(np.float32)
        return (p.astype(np.float32) @ self.weights - leverage * labels.targets[places].toarray()) / (
            1 - leverage
        )


def _design(columns: Columns, points: Points) -> np.ndarray:
    values = columns(points)
    p = np.ones((len(values), values.shape[1] + 1))
    p[:, :-1] = values
    return p


def fit_ridge(
    columns: Columns, features: Features, labels: Labels, penalty: float | np.ndarray, intercept: bool = False
) -> Ridge:
    """Regress the labels, weighted by their trust, on the columns. A matrix as `penalty` charges wᵀ · penalty · w.

    Centred columns need an `intercept`, or every class gets the same mean score, however rare it is.
    Multi-label scores are held against 0.5, so they always get one.
    """
    if np.ndim(penalty) == 0:
        penalty = penalty * np.eye(columns(features[labels.rows[:1]]).shape[1])
    gram = np.pad(np.asarray(penalty, np.float64), (0, 1))
    gram[-1, -1] = INTERCEPT_PENALTY if intercept or labels.multi_label else 1 / TINY
    moments = np.zeros((len(labels.classes), len(gram)))
    trust, targets = labels.trust, labels.targets

    def sums(span: slice) -> tuple[np.ndarray, np.ndarray]:
        root = np.sqrt(trust[span, None])
        p = _design(columns, features[labels.rows[span]])
        p *= root
        return p.T @ p, targets[span].multiply(root).T.tocsr() @ p

    for _, (squares, products) in parallel.each(sums, spans(len(labels), 2048)):
        gram += squares
        moments += products
    lower = np.linalg.cholesky(gram)
    return Ridge(
        columns, lower, cho_solve((lower, True), moments.T, check_finite=False).astype(np.float32, order="C")
    )
