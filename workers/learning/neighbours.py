"""Nearest neighbours."""

import numpy as np

from workers.learning.linalg import squared_distances
from workers.learning.rows import spans


def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's min(k, len(points)) nearest points, nearest first: their places and squared distances."""
    k = min(k, len(points))
    places = np.empty((len(queries), k), np.int64)
    distances = np.empty((len(queries), k), np.float32)
    for span in spans(len(queries), 512):
        d2 = squared_distances(queries[span], points)
        near = np.argpartition(d2, k - 1, axis=1)[:, :k]
        d2 = np.take_along_axis(d2, near, axis=1)
        order = np.argsort(d2, axis=1, kind="stable")
        places[span], distances[span] = np.take_along_axis(near, order, 1), np.take_along_axis(d2, order, 1)
    return places, distances


def nearest_others(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest` among the points themselves, with each point left out of its own list."""
    places, distances = nearest(points, points, k + 1)
    own = places == np.arange(len(points))[:, None]
    own[~own.any(axis=1), -1] = True  # among many copies, a point may be missing from its own list
    return places[~own].reshape(len(points), -1), distances[~own].reshape(len(points), -1)
