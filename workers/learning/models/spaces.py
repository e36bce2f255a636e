"""The spaces in which models measure distance, and how labels weigh a pool's views."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, inv

from workers.learning.features import Features, Points
from workers.learning.features.columns import COLUMNS
from workers.learning.labels import Labels
from workers.learning.numerics.linalg import (
    TINY,
    scale_to_unit,
    softmax,
    spread_sample,
    squared_distances,
    top_directions,
)
from workers.learning.papers.aspects import sphered

WEIGHED = 400  # labels that weigh the views, at the most
SHARPNESSES = np.array([0, 1.5, 3, 6])  # the powers of merit that are tried
HALF_LIFE = 50  # the labels at which an encoder's weight has half its say


@dataclass(frozen=True)
class Weighted:
    """Some of the points' arrays side by side, each times its weight."""

    weights: Mapping[str, float]

    def __call__(self, points: Points) -> np.ndarray:
        if self == PLAIN:
            return points["x"]
        return np.hstack([points[array] * np.float32(weight) for array, weight in self.weights.items()])


@dataclass(frozen=True)
class Mapped:
    space: Weighted
    matrix: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        return self.space(points) @ self.matrix

    def then(self, matrix: np.ndarray) -> "Mapped":
        return Mapped(self.space, self.matrix @ matrix)


@dataclass(frozen=True)
class Reduction:
    """A space of at most COLUMNS columns, with its orthonormal axes among the input columns and their variances."""

    space: Mapped
    axes: np.ndarray
    variances: np.ndarray


PLAIN = Weighted({"x": 1.0})


def _skill(d2: np.ndarray, targets: np.ndarray) -> float:
    """The correlation of centred targets with their leave-one-out scores under a Gaussian of squared distances."""
    inverse = inv(np.exp(d2 / -2) + 1 + np.eye(len(d2), dtype=np.float32) / 2, assume_a="pos")
    # Leaving a label out moves the mean away from it, which the last term undoes.
    scores = targets - inverse @ targets / inverse.diagonal()[:, None] + targets / (len(targets) - 1)
    return float(np.sum(scores * targets) / np.sqrt(np.sum(scores**2) * np.sum(targets**2) + TINY))


def weigh_views(features: Features, labels: Labels) -> Weighted:
    """The views, each weighted by its merit: how well it alone predicts labels that are left out. A lone view is x."""
    arrays = list(features.views.values())
    if len(arrays) == 1:
        return PLAIN
    places = spread_sample(len(labels), WEIGHED)
    targets = labels.targets[places]
    targets = targets[:, np.unique(targets.indices)].toarray()
    shares = features.basis["weights"] ** (2 * HALF_LIFE / (HALF_LIFE + len(places)))
    if targets.size and (targets := targets - targets.mean(axis=0)).any():
        points = features[labels.rows[places]]
        d2 = np.stack([squared_distances(own := sphered(points[array]), own) for array in arrays])
        luck = 2 / np.sqrt(len(targets) * max(targets.shape[1] - 1, 1))
        merits = np.maximum([_skill(one, targets) for one in d2], 0) + luck
        # Views that are weak alone may still add to the others, so their joint skill says how much merit counts.
        trials = shares * merits ** SHARPNESSES[:, None]
        trials = (trials / trials.sum(axis=1, keepdims=True)).astype(np.float32)
        skills = np.array([[_skill(np.tensordot(trial, d2, 1), targets) for trial in trials]])
        shares = shares * merits ** (softmax(8 * skills / luck)[0] @ SHARPNESSES)
    return Weighted(dict(zip(arrays, np.sqrt(shares / shares.sum()).tolist(), strict=True)))


def likeness(features: Features, views: Weighted) -> float:
    """The cosine between these weights and those with which x and Ψ were made."""
    return float(
        features.basis["weights"] @ list(views.weights.values()) / np.linalg.norm(features.basis["weights"])
    )


def reduce(features: Features, views: Weighted) -> Reduction:
    """The principal components of the weighted views. For a lone view they are x."""
    basis = features.basis
    if views == PLAIN:
        return Reduction(
            Mapped(PLAIN, np.eye(features.x.shape[1], dtype=np.float32)), basis["axes"], basis["variances"]
        )
    sample = views(features[spread_sample(len(features), 2000)])
    components = top_directions(sample, COLUMNS)
    scale = scale_to_unit(sample @ components)
    own = [basis[f"axes{v}"] for v in range(len(views.weights))]
    lengths = [np.linalg.norm(axes[:, 0]) for axes in own]
    gains = np.repeat(scale * np.multiply(lengths, list(views.weights.values())), [len(axes) for axes in own])
    axes = block_diag(*(axes / length for axes, length in zip(own, lengths, strict=True))) @ components
    return Reduction(
        Mapped(views, components * scale), axes, basis["variances"] * (gains / basis["gains"]) ** 2
    )
