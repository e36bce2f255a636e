"""The `find` strategy: the rows that are likeliest to have one class.

A kernel ridge regression tells the positives from the negatives and from a sample of the unlabelled rows, which
are mostly negative too. The labelled negatives are all near misses, and without that sample they would teach the
model that whatever is typical of the class counts against it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from workers.learning.labels import Labels
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import spread_sample, squared_distances
from workers.learning.numerics.rows import spans
from workers.learning.strategies import auto
from workers.learning.strategies.base import NoOptions, Query, Selection

POSITIVES, NEGATIVES, BACKGROUND = 800, 1600, 600  # rows that train the model, at the most
PENALTY = 0.4
UNLABELLED_WEIGHT = 0.3  # beside a labelled negative's 1
SHORTLIST = 6000  # rows that are scored exactly, at the least
LANDMARKS = 24
LONG_TEXT = 100  # terms


@dataclass(frozen=True)
class Options:
    class_: int = 0
    """Its number in the labels' sets. No row need have it."""


def positives(labels: Labels, options: Options) -> np.ndarray:
    """The rows that are labelled with the class."""
    return labels.rows[np.array([options.class_ in members for members in labels.sets], bool)[labels.codes]]


def select(query: Query, options: Options) -> Selection:
    found = positives(query.labels, options)
    if not len(found):
        return _explore(query)
    model, free = _fit(query, found), np.flatnonzero(query.free)
    by_words = np.zeros(len(query.features), np.float32)
    if query.terms:
        for span in spans(len(by_words), 16_384):
            by_words[span] = query.terms[span] @ model.words
            query.progress(0.4 * span.stop / len(by_words))
    if len(free) > (count := SHORTLIST + 2 * query.size):
        rough = by_words + _roughly(query, model, found)
        free = np.sort(free[np.argpartition(-rough[free], count)[:count]])
    scores = by_words[free] + model.offset
    for span in spans(len(free), 1024):
        scores[span] += model.nearness(query.features.x[free[span]])
        query.progress(0.8 + 0.2 * span.stop / len(free))
    best = np.argsort(-scores, kind="stable")[: query.size]
    return Selection(free[best], scores[best], "find")


def _explore(query: Query) -> Selection:
    """The boundaries between other classes are no guide, so their labels only count as covered."""
    unaware = replace(query, labels=query.labels.take(np.empty(0, np.int64)), leased=query.covered)
    note = "No item has the class yet, so auto ran, to look in all parts of the pool. One example would guide it."
    return replace(auto.select(unaware, NoOptions()), notes=(note,))


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 / (1 + d²), whose long tail still ranks the rows that are far from every positive."""
    k = squared_distances(a, b)
    k += 1
    return np.reciprocal(k, out=k)


@dataclass(frozen=True)
class _Model:
    """A row's score is offset + its terms · `words` + `nearness`: about 1 for a positive and 0 for a negative."""

    points: np.ndarray
    dual: np.ndarray
    share: float
    words: np.ndarray
    offset: float

    def nearness(self, x: np.ndarray) -> np.ndarray:
        return _kernel(x, self.points) @ (self.share * self.dual)


def _share(query: Query) -> float:
    """Of the features in the kernel, beside the terms. They say more of a short text, and blur a long one."""
    if query.terms is None:
        return 1
    return 0.6 / (1 + (query.terms.usual / LONG_TEXT) ** 4) if query.terms.alone else 0.6


def _fit(query: Query, found: np.ndarray) -> _Model:
    others = np.setdiff1d(query.labels.rows, found, assume_unique=True)
    # Other rows each time, so that no sample's luck lasts.
    seed = query.seed + len(query.labels)
    groups = (found, POSITIVES), (others, NEGATIVES), (np.flatnonzero(query.free), BACKGROUND)
    chosen = [rows[spread_sample(len(rows), most, seed)] for rows, most in groups]
    rows, count = np.concatenate(chosen), len(chosen[0])
    targets = np.arange(len(rows)) < count
    # The two sides weigh the same.
    weights = np.repeat([1, 1, UNLABELLED_WEIGHT], [len(some) for some in chosen])
    weights[count:] *= count / weights[count:].sum()
    noise = (PENALTY / weights).astype(np.float32)

    points, share = query.features.x[rows], _share(query)
    gram = _kernel(points, points)
    terms = query.terms[rows] if query.terms else np.zeros((len(rows), 0), np.float32)

    def kernel_times(dual: np.ndarray) -> np.ndarray:
        return share * (gram @ dual) + (1 - share) * (terms @ (terms.T @ dual)) + dual.sum() + noise * dual

    # Conjugate gradients never form the terms' own Gram matrix, which would take longer than all the rest.
    system = LinearOperator(gram.shape, kernel_times, dtype=np.float32)
    scaling = LinearOperator(gram.shape, lambda residual: residual / (1 + noise), dtype=np.float32)
    dual, _ = cg(system, targets - np.float32(0.5), rtol=1e-3, maxiter=150, M=scaling)
    return _Model(points, dual, share, (1 - share) * (terms.T @ dual), 0.5 + float(dual.sum()))


def _roughly(query: Query, model: _Model, found: np.ndarray) -> np.ndarray:
    """`nearness` for every row, in one quick pass: its regression on x and on the nearness to a few positives."""
    features = query.features
    landmarks = features.x[found[spread_sample(len(found), LANDMARKS, query.seed + len(query.labels))]]
    known = np.hstack([model.points, _kernel(model.points, landmarks)]).astype(np.float64)
    known -= known.mean(axis=0)
    slopes = np.linalg.solve(
        known.T @ known + 1e-2 * np.eye(known.shape[1]), known.T @ model.nearness(model.points)
    )
    linear, local = np.split(slopes.astype(np.float32), [features.x.shape[1]])
    rough = np.empty(len(features), np.float32)

    def fill(span: slice) -> None:
        x = features.x[span]
        rough[span] = x @ linear + _kernel(x, landmarks) @ local

    for span, _ in parallel.each(fill, spans(len(rough), 2048)):
        query.progress(0.4 + 0.4 * span.stop / len(rough))
    return rough
