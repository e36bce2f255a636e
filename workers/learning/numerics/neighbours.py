"""Nearest neighbours: exact among a few thousand points, and within a cell of a k-means partition among more.

Both are matrix products, so they run at the speed of BLAS and give the same answer on every worker.
"""

import numpy as np
from scipy import sparse

from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import spread_sample, squared_distances, squared_lengths
from workers.learning.numerics.rows import spans

EXACT = 4096
POINTS_PER_CELL = 128
LISTED_PER_CELL = 1280

Cells = tuple[np.ndarray, np.ndarray]
Neighbours = tuple[np.ndarray, np.ndarray]


def _exact(queries: np.ndarray, points: np.ndarray, k: int) -> Neighbours:
    places = np.empty((len(queries), k), np.int64)
    distances = np.empty((len(queries), k), np.float32)
    half_lengths = squared_lengths(points) / 2

    def fill(span: slice) -> None:
        closeness = queries[span] @ points.T
        closeness -= half_lengths
        rows = np.arange(len(closeness))
        for j in range(k):  # for a k of ten or so, several times faster than argpartition
            places[span, j] = best = closeness.argmax(axis=1)
            distances[span, j] = -2 * closeness[rows, best]
            closeness[rows, best] = -np.inf

    parallel.run(fill, spans(len(queries), max(64, 2**18 // len(points))))
    return places, np.maximum(distances + squared_lengths(queries)[:, None], 0, dtype=np.float32)


def partition(points: np.ndarray) -> Cells:
    """Centres (cells, columns), and the places (cells, listed) of the points to search for a query in each.

    A cell lists its own points, then those that came closest to falling in it.
    """
    n = len(points)
    if n <= EXACT:
        return points[:1], np.arange(n)[None]
    centres = points[spread_sample(n, n // POINTS_PER_CELL)]
    for _ in range(4):
        cell = _exact(points, centres, 1)[0][:, 0]
        members = sparse.csr_array((np.ones(n, np.float32), (cell, np.arange(n))))
        counts = members.sum(axis=1)
        centres = (members @ points)[counts > 0] / counts[counts > 0, None]
    own = _exact(points, centres, 1)[1][:, 0]
    listed = np.empty((len(centres), LISTED_PER_CELL), np.int64)
    for span in spans(len(centres), 32):
        detour = squared_distances(centres[span], points) - own
        listed[span] = np.sort(np.argpartition(detour, LISTED_PER_CELL, axis=1)[:, :LISTED_PER_CELL])
    return centres, listed


def nearest(queries: np.ndarray, points: np.ndarray, k: int, cells: Cells | None = None) -> Neighbours:
    """Each query's min(k, len(points)) nearest points, nearest first: their places and squared distances.

    `cells` is `partition(points)`, for a caller that has kept it.
    """
    k = min(k, len(points))
    if cells is None and (len(queries) <= EXACT or k > POINTS_PER_CELL):
        return _exact(queries, points, k)
    centres, listed = cells or partition(points)
    cell = _exact(queries, centres, 1)[0][:, 0]
    places = np.empty((len(queries), k), np.int64)
    distances = np.empty((len(queries), k), np.float32)

    def fill(c: int) -> None:
        asking = np.flatnonzero(cell == c)
        found, distances[asking] = _exact(queries[asking], points[listed[c]], k)
        places[asking] = listed[c][found]

    parallel.run(fill, np.unique(cell))
    return places, distances


def nearest_others(points: np.ndarray, k: int, cells: Cells | None = None) -> Neighbours:
    """As `nearest` among the points themselves, with each point left out of its own list."""
    places, distances = nearest(points, points, k + 1, cells)
    own = places == np.arange(len(points))[:, None]
    own[~own.any(axis=1), -1] = True  # among many copies, a point may be missing from its own list
    return places[~own].reshape(len(points), -1), distances[~own].reshape(len(points), -1)
