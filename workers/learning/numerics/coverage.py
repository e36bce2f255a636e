"""Greedy ways to spread picks over rows."""

import numpy as np

from workers.learning.numerics.linalg import gaussian, spread_sample, squared_distances
from workers.learning.numerics.neighbours import nearest
from workers.learning.numerics.rows import spans


def _width(known: np.ndarray) -> float:
    """Follows the spacing of the known rows, so that coverage gets finer as they get more."""
    if len(known) < 2:
        return 1.0
    spacing = nearest(known[spread_sample(len(known), 256)], known, 2)[1][:, 1]
    return 1.5 * max(float(np.median(spacing)), 1e-3)


def herd(x: np.ndarray, weights: np.ndarray, known: np.ndarray, size: int) -> np.ndarray:
    """The places of `size` rows of x, each the c of the largest Σᵢ weightsᵢ max(0, k(i, c) − coverᵢ).

    k is a Gaussian kernel, and coverᵢ is row i's largest k to a known or picked row. With uncertainties as
    weights this is the objective of Uncertainty Herding (Bae and others).
    """
    width = _width(known)
    cover = np.exp(-nearest(x, known, 1)[1] / width) if len(known) else np.zeros((len(x), 1), np.float32)
    k, gain = np.empty((len(x), len(x)), np.float32), np.zeros(len(x))
    for span in spans(len(x), 128):
        half = k[span, span.start :] = gaussian(x[span], x[span.start :], 1 / width)
        k[span.start :, span] = half.T
        gain += weights[span] @ np.maximum(k[span], cover[span])
    places = np.empty(size, np.int64)
    for t in range(size):
        places[t] = c = gain.argmax()
        gain[c] = -np.inf
        # Only rows that c covers better change any gain. Terms common to all candidates are left out.
        nearer = np.flatnonzero(k[c] > cover[:, 0])
        before, after = cover[nearer], k[c, nearer, None]
        gain -= weights[nearer] @ k[nearer].clip(before, after)
        cover[nearer] = after
    return places


def farthest_first(x: np.ndarray, isolation: np.ndarray, known: np.ndarray, size: int) -> np.ndarray:
    """The places of `size` rows of x, each the farthest from its neighbours and any known or picked row."""
    gap = np.minimum(isolation, nearest(x, known, 1)[1][:, 0])
    places = np.empty(size, np.int64)
    for t in range(size):
        places[t] = c = gap.argmax()
        gap = np.minimum(gap, squared_distances(x, x[[c]])[:, 0])
        gap[c] = -1
    return places
