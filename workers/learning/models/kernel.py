"""Kernel ridge regression on the labelled rows, which goes on learning after a fixed rank is used up."""

from dataclasses import dataclass

import numpy as np

from workers.learning.features import Features, Points
from workers.learning.labels import Labels
from workers.learning.models.ridge import Columns, Ridge, fit_ridge
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import spread_sample, squared_distances
from workers.learning.numerics.rows import spans

PENALTY = 0.02


def _matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(1 + 2d) exp(−2d). Unlike a Gaussian it fits both fine and coarse detail, so no width is searched for."""
    values = np.empty((len(a), len(b)), np.float32)

    def fill(span: slice) -> None:
        d = squared_distances(2 * a[span], 2 * b)
        np.sqrt(d, out=d).clip(0, 30, out=d)
        np.exp(-d, out=values[span])
        d += 1
        values[span] *= d

    parallel.run(fill, spans(len(a), 256))  # small enough for every pass to stay in the cache
    return values


@dataclass(frozen=True)
class Similarities:
    space: Columns
    centres: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        return _matern(self.space(points), self.centres)


def fit(space: Columns, features: Features, labels: Labels, centres: int, penalty: float = PENALTY) -> Ridge:
    """Exact up to `centres` labels. Beyond, every label is fitted, with that many of them as centres."""
    chosen = space(features[labels.rows[spread_sample(len(labels), centres)]])
    norm = _matern(chosen, chosen) + 0.01 * np.eye(len(chosen))  # copies would make it singular
    return fit_ridge(Similarities(space, chosen), features, labels, penalty * norm, intercept=True)
