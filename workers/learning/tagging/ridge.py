"""Kernel ridge regression from a word's vector to its tags, over a bounded number of landmarks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg.blas import strmm

from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import squared_lengths
from workers.learning.numerics.rows import Progress, no_progress, spans
from workers.learning.tagging.words import Tags, blocks

RIDGE, _JITTER, _CONSTANT = 0.05, 1e-3, 0.5
INSIDE, BEGIN, END, CLASSES = 0, 1, 2, slice(3, None)
"""The columns of targets and scores."""
_BLOCK, _SCOUT, _PLAINLY_OUTSIDE = 2048, 5, 0.03


def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cubic, for rows of length 1. Products of columns let a word's tag depend on it and its neighbours jointly."""
    k = a @ (b.T / (1 + _CONSTANT))
    for span in spans(len(k), 64):  # within the processor's cache
        rows = k[span]
        rows += _CONSTANT / (1 + _CONSTANT)
        rows *= rows * rows
    return k


def targets(tags: Tags, classes: int) -> np.ndarray:
    columns = tags.classes >= 0, tags.begins, tags.ends, tags.classes[:, None] == np.arange(classes)
    return np.column_stack(columns).astype(np.float32)


def _drawn(weights: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(np.random.default_rng(0).exponential(size=len(weights)) / weights)[:count])


def _whitener(gram: np.ndarray, ridge: float) -> np.ndarray:
    """The inverse of the lower Cholesky factor."""
    gram[np.diag_indices_from(gram)] += ridge
    return linalg.lapack.strtri(linalg.cholesky(gram, lower=True, check_finite=False), lower=1)[0]


def _whiten(rows: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """`rows @ whitener.T`, in place."""
    return strmm(1, whitener, rows.T, lower=1, overwrite_b=1).T


@dataclass(frozen=True)
class Ridge:
    landmarks: np.ndarray
    weights: np.ndarray
    scout: "Ridge | None" = None
    """A smaller regression, whose word is taken for the words that are plainly outside any span."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        if self.scout is None:
            return kernel(x, self.landmarks) @ self.weights
        scores = self.scout.scores(x)
        unclear = scores[:, INSIDE] > _PLAINLY_OUTSIDE
        scores[unclear] = kernel(x[unclear], self.landmarks) @ self.weights
        return scores


def fit(
    x: np.ndarray, tags: Tags, classes: int, most: int, groups: np.ndarray, progress: Progress = no_progress
) -> tuple[Ridge, np.ndarray]:
    """Exact up to `most` words. Past that, the landmarks are mostly words that a scout gets wrong.

    Also gives scores for the first words, which form `groups` of these lengths: each group's from the regression
    without it.
    """
    if len(x) <= most:
        return _fit(x, tags, classes, x, groups, progress)
    inside = tags.classes >= 0
    near_spans = 1 + 6 * inside + 2 * (np.roll(inside, 1) | np.roll(inside, -1))
    few = x[_drawn(near_spans, most // _SCOUT)]
    scout = _fit(x, tags, classes, few, groups[:0], lambda done: progress(done / 10))[0]
    misses = (scout.scores(x[span]) - targets(tags[span], classes) for span in spans(len(x), _BLOCK))
    landmarks = x[_drawn(np.concatenate(list(map(squared_lengths, misses))) + 1e-4, most)]
    ridge, held = _fit(x, tags, classes, landmarks, groups, lambda done: progress(0.1 + 0.9 * done))
    return replace(ridge, scout=scout), held


def _fit(
    x: np.ndarray, tags: Tags, classes: int, landmarks: np.ndarray, groups: np.ndarray, progress: Progress
) -> tuple[Ridge, np.ndarray]:
    first = _whitener(kernel(landmarks, landmarks), _JITTER)
    gram = np.zeros((len(landmarks),) * 2, np.float32)
    moments = np.zeros((len(landmarks), CLASSES.start + classes), np.float32)

    def sums(span: slice) -> tuple[np.ndarray, np.ndarray]:
        phi = _whiten(kernel(x[span], landmarks), first)
        return phi.T @ phi, phi.T @ targets(tags[span], classes)

    for span, (squares, products) in parallel.each(sums, spans(len(x), _BLOCK)):
        gram += squares
        moments += products
        progress(0.7 * span.stop / len(x))
    second = _whitener(gram, RIDGE)
    solved = second @ moments
    both = strmm(1, second, first, lower=1)
    held, start = np.empty((groups.sum(), moments.shape[1]), np.float32), 0
    for some in blocks(groups, _BLOCK):
        span = slice(start, start := start + int(groups[some].sum()))
        psi, wanted = _whiten(kernel(x[span], landmarks), both), targets(tags[span], classes)
        misses, ends = wanted - psi @ solved, np.cumsum(groups[some])
        for own in map(slice, ends - groups[some], ends):
            misses[own] = np.linalg.solve(np.eye(own.stop - own.start) - psi[own] @ psi[own].T, misses[own])
        held[span] = wanted - misses
        progress(0.7 + 0.3 * span.stop / len(held))
    return Ridge(landmarks, both.T @ solved), held
