"""A second opinion on each label, from the other labels."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import inv

from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import gaussian
from workers.learning.numerics.rows import spans
from workers.learning.papers.aspects import sphered
from workers.learning.papers.committee import Examples

_PENALTY = 1.5
"""Far above a model's, because here some of the labels are expected to be wrong."""


def second_opinion(
    features: Features, labels: Labels, most_trained: int = 4000
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places in `labels.rows` and their scores, by a kernel ridge regression that did not see their labels."""
    trained = Examples.of(labels, limit=most_trained)
    x = sphered(features.x[trained.rows])
    flat = np.hstack([x, features.psi[trained.rows]])

    gram = gaussian(x, x, 1) + flat @ flat.T / 2
    gram[np.diag_indices_from(gram)] += _PENALTY
    inverse = inv(gram, overwrite_a=True, assume_a="pos")
    dual = inverse @ trained.targets
    yield np.searchsorted(labels.rows, trained.rows), trained.targets - dual / inverse.diagonal()[:, None]

    others, slopes = np.flatnonzero(~np.isin(labels.rows, trained.rows)), flat.T @ dual / 2

    def scores(places: np.ndarray) -> np.ndarray:
        other = sphered(features.x[rows := labels.rows[places]])
        return gaussian(other, x, 1) @ dual + np.hstack([other, features.psi[rows]]) @ slopes

    yield from parallel.each(scores, (others[span] for span in spans(len(others), 2048)))
