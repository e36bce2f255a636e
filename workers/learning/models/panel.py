"""A panel of unlike models, each with the say that its held-out scores earn it.

None of them shapes its distance around single labels, so those scores are honest, and can judge the labels too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workers.learning.features import Features, Points
from workers.learning.labels import Labels
from workers.learning.models import graph, kernel, noise, spaces, trees
from workers.learning.models.base import HeldOut, Scorer, to_hold_out
from workers.learning.models.ridge import Ridge
from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import nonnegative
from workers.learning.numerics.rows import spans

CENTRES = 600
FIRMNESS = 2.0
SLIGHT = 0.05  # a member with a smaller share is not worth its time
SUSPICION = 0.3  # the rate of wrong labels that the first panel allows for
ROUNDS = 2


@dataclass(frozen=True)
class Blend:
    members: Mapping[str, Scorer]
    shares: Mapping[str, float]

    def scores(self, points: Points) -> np.ndarray:
        parts = (self.members[name].scores(points) * np.float32(share) for name, share in self.shares.items())
        total = next(parts)
        for part in parts:
            total += part
        return total


@dataclass(frozen=True)
class Panel:
    ridges: Mapping[str, Ridge]
    shares: Mapping[str, float]
    held_out: HeldOut

    def blend(self, features: Features, labels: Labels) -> Blend:
        """Trees are grown on all the labels only once they have earned a say."""
        grown = {"trees": trees.fit(features, labels)} if "trees" in self.shares else {}
        return Blend({**self.ridges, **grown}, self.shares)

    def without_trees(self) -> Blend:
        shares = {name: self.shares.get(name, 0) + 1e-3 for name in self.ridges}
        return Blend(self.ridges, {name: share / sum(shares.values()) for name, share in shares.items()})


def stiffening(labels: Labels, rate: float) -> float:
    """What wrong labels add to a ridge penalty. Spread over many rival classes, they mostly cancel."""
    return 6 * rate / (3 if labels.multi_label else max(len(labels.classes), 3))


def convene(
    features: Features, labels: Labels, views: spaces.Weighted, places: np.ndarray, rate: float = 0
) -> Panel:
    """Fit the members, allowing for a `rate` of wrong labels, and weigh them by the labels at `places`."""
    extra = stiffening(labels, rate)
    ridges = {
        "graph": graph.fit(features, labels, graph.PENALTY + 2 * extra),
        "kernel": kernel.fit(views, features, labels, CENTRES, kernel.PENALTY + extra),
    }
    held = {name: ridge.left_out(features, labels, places) for name, ridge in ridges.items()}
    if trees.suits(features, labels):
        held["trees"] = trees.left_out(features, labels, places)
    weights = _weights(labels, places, list(held.values()), _prior(features, labels, views)[: len(held)])
    shares = {name: float(weight) for name, weight in zip(held, weights, strict=True) if weight}
    scores = sum(np.float32(share) * held[name] for name, share in shares.items())
    return Panel(ridges, shares, HeldOut(places, np.asarray(scores), labels.trust[places]))


def _prior(features: Features, labels: Labels, views: spaces.Weighted) -> np.ndarray:
    """The shares of the graph, the kernel and the trees, until held-out scores say otherwise."""
    for_graph, for_trees = (
        0.75 * spaces.likeness(features, views) ** 4,
        0.0,
    )  # it was drawn before views were weighed
    if trees.suits(features, labels):
        # Trees need several labels of each class, and gain most where columns have thresholds to find.
        for_trees = (
            0.8 / (1 + (12 * len(labels.classes) / len(labels)) ** 2) * (1 if features.graded else 0.25)
        )
    return np.array([(1 - for_trees) * for_graph, (1 - for_trees) * (1 - for_graph), for_trees])


def _weights(labels: Labels, places: np.ndarray, held: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """Least squares with weights that are not negative, drawn towards `prior`, which also fills up to a sum of 1."""
    # A class's only label is always wrong when held out, whatever the model.
    root = np.sqrt(labels.trust[places] * (labels.fewest[places] > 1), dtype=np.float32)[:, None]
    targets = labels.targets[places].toarray()
    mean = targets.mean(axis=0)
    design = np.stack([((scores - mean) * root).ravel() for scores in held])
    weights = nonnegative(design, ((targets - mean) * root).ravel(), prior, np.full(len(prior), FIRMNESS))
    weights += max(1 - weights.sum(), 0) * prior
    weights[weights < SLIGHT * weights.sum()] = 0
    return weights / weights.sum()


def judge(features: Features, labels: Labels, views: spaces.Weighted) -> tuple[Panel, Labels, float]:
    """A panel, the labels weighted by the chance that each is right, and the rate of blindly drawn ones."""
    places, weighed, rate = to_hold_out(labels), labels, SUSPICION
    for _ in range(ROUNDS):
        panel = convene(features, weighed, views, places, rate)
        # Trees give chances, which need less sharpening than a ridge's scores.
        found = noise.estimate(labels, places, panel.held_out.scores, 12 - 7 * panel.shares.get("trees", 0))
        if not (rate := found.rate):
            weighed = labels
            break
        trust = np.empty(len(labels))
        trust[places] = found.trust(labels, places, panel.held_out.scores)
        # Only the kernel judges the labels beyond those that were held out: the others cost more or see less.
        others = np.delete(np.arange(len(labels)), places)
        for some, scores in parallel.each(
            partial(panel.ridges["kernel"].left_out, features, weighed),
            (others[span] for span in spans(len(others), len(places))),
        ):
            trust[some] = found.trust(labels, some, scores)
        weighed = replace(labels, weights=labels.trust * trust)
    return convene(features, weighed, views, places, rate), weighed, rate
