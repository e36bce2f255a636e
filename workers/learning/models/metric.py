"""A distance learned from labels and predictions: long between classes, short within them."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from workers.learning.labels import Labels
from workers.learning.models.spaces import Reduction
from workers.learning.numerics.linalg import TINY, softmax

TEMPERATURE = 0.06
# Each floor is a share of the mean value, and keeps a few labels from ruling a direction out.
RELEVANCE_FLOOR, WITHIN_FLOOR, BETWEEN_FLOOR = 0.3, 0.4, 0.5


def soft_classes(scores: np.ndarray, multi_label: bool) -> np.ndarray:
    """Each row shared out among the classes; in a multi-label pool a last column stands for no class."""
    if multi_label:
        scores = np.pad(np.minimum(scores, 0.6), ((0, 0), (0, 1)), constant_values=0.5)
    return softmax(scores / TEMPERATURE)


def given_classes(labels: Labels) -> sparse.csr_array:
    """As `soft_classes`, for labelled rows."""
    targets = labels.targets
    if labels.multi_label:
        targets = sparse.hstack([targets, sparse.csr_array(targets.sum(axis=1)[:, None] == 0)], "csr")
    return sparse.diags_array(1 / targets.sum(axis=1)) @ targets


def _floored(values: np.ndarray, share: float) -> np.ndarray:
    values = np.maximum(values, 0)
    return values + share * values.mean() + TINY


def learn(
    reduction: Reduction, blocks: Iterable[tuple[np.ndarray, np.ndarray | sparse.csr_array]]
) -> np.ndarray:
    """A square T such that xT has mean squared length 1, from blocks of rows of x with their soft classes."""
    count, scatter, sums, sizes = 0, np.zeros(1), np.zeros(1), np.zeros(1)
    for x, shares in blocks:
        count, scatter = count + len(x), scatter + x.T @ x
        sums, sizes = sums + shares.T @ x, sizes + shares.sum(axis=0)
    mean = sums.sum(axis=0) / count
    offsets = sums / (sizes[:, None] + TINY) - mean
    total = scatter / count - np.outer(mean, mean)
    between = offsets.T * sizes @ offsets / count

    # 1. Weight each input column by the share of its variance that the classes explain.
    axes = reduction.axes.astype(np.float64)
    relevance = np.einsum("ij,ij->i", axes @ between, axes) / (reduction.variances + TINY)
    weights = _floored(relevance.clip(max=1), RELEVANCE_FLOOR) ** 1.5
    t = np.linalg.cholesky(axes.T * (weights / weights.mean()) @ axes)
    # 2. Even out the variation within classes.
    values, vectors = np.linalg.eigh(t.T @ (total - between) @ t)
    t = t @ (vectors / np.sqrt(_floored(values, WITHIN_FLOOR)))
    # 3. Stretch the directions in which class means differ.
    values, vectors = np.linalg.eigh(t.T @ between @ t)
    t = t @ (vectors * _floored(values, BETWEEN_FLOOR) ** 0.25)
    spread = np.trace(t.T @ total @ t)
    return (t / np.sqrt(spread) if spread > TINY else np.eye(len(t))).astype(np.float32)
