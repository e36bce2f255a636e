"""What MV-BMAL and SEMAL share: one SVM for each aspect of the rows, and a weighted sum of their scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workers.learning.features import Features, Points
from workers.learning.labels import Labels
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import spread_sample
from workers.learning.numerics.svm import Svm, fit_svm
from workers.learning.papers.aspects import Aspect

MOST_EXAMPLES = 8000
GAMMA = 0.75
PENALTY = 0.2
_SHARPNESS = 8.0


@dataclass(frozen=True)
class Examples:
    """Rows to train on. `targets` (rows, classes) holds 1, 0, or NaN where it is not known."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    multi_label: bool

    @classmethod
    def of(cls, labels: Labels, places: np.ndarray | None = None, limit: int = MOST_EXAMPLES) -> "Examples":
        """At most `limit` of the labels at `places`. Classes take turns, so rare ones stay."""
        places = labels.in_turns(places)[:limit]
        targets = labels.targets[places].toarray()
        return cls(labels.rows[places], targets, np.ones(len(places), np.float32), labels.multi_label)

    def with_guesses(self, rows: np.ndarray, targets: np.ndarray, weight: float) -> "Examples":
        return Examples(
            np.concatenate([self.rows, rows]),
            np.vstack([self.targets, targets], dtype=np.float32),
            np.concatenate([self.weights, np.full(len(rows), weight, np.float32)]),
            self.multi_label,
        )

    def others(self, features: Features, count: int) -> np.ndarray:
        """A fixed sample of up to `count` rows that are not examples."""
        return np.setdiff1d(spread_sample(len(features), count), self.rows)


@dataclass(frozen=True)
class Member:
    aspect: Aspect
    svm: Svm
    weight: float


@dataclass(frozen=True)
class Committee:
    """The members' weights add up to 1. `guesses` counts the rows that were labelled only to train it."""

    members: Mapping[str, Member]
    guesses: int

    def opinions(self, points: Points) -> np.ndarray:
        """(members, rows, classes): each member's scores."""
        return np.stack([member.svm.scores(member.aspect(points)) for member in self.members.values()])

    def combine(self, opinions: np.ndarray) -> np.ndarray:
        weights = np.array([member.weight for member in self.members.values()], np.float32)
        return np.tensordot(weights, opinions, axes=1)

    def scores(self, points: Points) -> np.ndarray:
        return self.combine(self.opinions(points))


def fit_committee(features: Features, examples: Examples, *groups: Mapping[str, Aspect]) -> Committee:
    """Each group of aspects has an equal say. Within one, those that predict the examples better lead."""
    members, points = {}, features[examples.rows]

    def fit(aspect: Aspect) -> Svm:
        return fit_svm(aspect(points), examples.targets, examples.weights, GAMMA, PENALTY)

    for group in groups:
        svms = [svm for _, svm in parallel.each(fit, group.values())]
        skills = np.array([svm.skill for svm in svms])
        weights = np.exp(_SHARPNESS * (skills - skills.max()))
        weights /= weights.sum() * len(groups)
        for (name, aspect), svm, weight in zip(group.items(), svms, weights, strict=True):
            members[name] = Member(aspect, svm, float(weight))
    return Committee(members, int(np.count_nonzero(examples.weights < 1)))
