"""The `auto` model: a panel that weighs views, models and labels, and two models under the distance it teaches.

The panel's predictions teach a distance that separates the classes better; the graph is built again under it;
and that graph's predictions teach a better distance still, for a few passes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workers.learning.features import RANK, Features, Points, smoothing
from workers.learning.labels import Labels
from workers.learning.models import graph, kernel, metric, panel, spaces, trees
from workers.learning.models.base import HeldOut, Scorer, to_hold_out
from workers.learning.models.panel import Blend
from workers.learning.models.ridge import Ridge, fit_ridge
from workers.learning.numerics.linalg import spread_sample
from workers.learning.numerics.rows import Arrays

SAMPLE = 10_000
PASSES = 3
PANEL_SHARE = 0.25
FEWEST_CENTRES, MOST_CENTRES = 1000, 4096
MOST_ADAPTED_CLASSES = 1000
SKETCHED = 10_000


@dataclass(frozen=True)
class Auto(Blend):
    panel_held_out: HeldOut
    details: Mapping[str, Any]

    def held_out(self, features: Features, labels: Labels) -> HeldOut:
        """The panel's, since the learned distance was drawn around every label and would flatter the others.

        Once labels outnumber the panel's centres it falls far behind the kernel, which one label hardly moves.
        """
        held, full = self.panel_held_out, self.members.get("kernel")
        if len(labels) <= panel.CENTRES or not isinstance(full, Ridge):
            return held
        share = np.float32(self.shares["kernel"])
        return replace(
            held, scores=(1 - share) * held.scores + share * full.left_out(features, labels, held.places)
        )


@dataclass(frozen=True)
class Smoothed:
    space: spaces.Mapped
    graph: Arrays

    def __call__(self, points: Points) -> np.ndarray:
        return smoothing.transform(self.graph, self.space(points))[0]


def fit(features: Features, labels: Labels) -> Auto:
    views = spaces.weigh_views(features, labels)
    judges, labels, rate = panel.judge(features, labels, views)
    extra = panel.stiffening(labels, rate)
    learned, adapted = _adapt(
        features, labels, spaces.reduce(features, views), judges, graph.PENALTY + 2 * extra
    )
    members: dict[str, Scorer] = {**judges.blend(features, labels).members}
    members["kernel"] = _kernel_under(learned, features, labels, kernel.PENALTY + extra)

    # Trees keep the share that they earned. In the rest, graphs lead while labels are few, and the kernel takes
    # over as they outgrow the graphs' rank.
    for_trees = judges.shares.get("trees", 0)
    for_graphs = 1 - 0.8 * len(labels) / (len(labels) + 1000)
    shares = {"trees": for_trees, "graph": PANEL_SHARE * for_graphs * judges.shares.get("graph", 0)}
    if adapted:
        members["adapted"], shares["adapted"] = adapted, (1 - PANEL_SHARE) * for_graphs * (1 - for_trees)
    shares = {name: share for name, share in shares.items() if share >= panel.SLIGHT}
    if (rest := 1 - sum(shares.values())) > 1e-3:
        shares["kernel"] = rest
    details = {
        "members": {name: round(share, 3) for name, share in shares.items()},
        "views": {name: round(views.weights[array] ** 2, 3) for name, array in features.views.items()},
        "wrong_labels": round(rate, 3),
    }
    return Auto({name: members[name] for name in shares}, shares, judges.held_out, details)


def _adapt(
    features: Features, labels: Labels, reduction: spaces.Reduction, judges: panel.Panel, penalty: float
) -> tuple[spaces.Mapped, Ridge | None]:
    """The learned space, and the `graph` model in it, unless labels outnumber its rows or classes its columns."""
    trusted = np.flatnonzero(labels.trust >= 0.5)
    trusted = trusted[spread_sample(len(trusted), 5 * SAMPLE)] if len(trusted) else np.arange(len(labels))
    known = reduction.space(features[labels.rows[trusted]]), metric.given_classes(labels)[trusted]
    if len(labels) > SAMPLE or len(labels.classes) > MOST_ADAPTED_CLASSES:
        return reduction.space.then(metric.learn(reduction, [known])), None

    sample = spread_sample(len(features), SAMPLE)
    x, guessed = reduction.space(features[sample]), ~np.isin(sample, labels.rows[trusted])
    # Trees would teach a distance along the few columns that they happened to cut.
    scores = judges.without_trees().scores(features[sample])
    for _ in range(PASSES):
        distance = metric.learn(
            reduction, [known, (x[guessed], metric.soft_classes(scores[guessed], labels.multi_label))]
        )
        space, fitted = reduction.space.then(distance), smoothing.fit(x @ distance)
        adapted = fit_ridge(Smoothed(space, fitted), features, labels, penalty, intercept=True)
        scores = adapted.apply(smoothing.own(fitted, slice(None)))
    return space, adapted


def _kernel_under(learned: spaces.Mapped, features: Features, labels: Labels, penalty: float) -> Ridge:
    # Some of the plain distance stays, for classes that differ in more than their means.
    mixed = 0.3 * np.eye(len(learned.matrix)) + 0.7 * learned.matrix @ learned.matrix.T.astype(np.float64)
    tempered = spaces.Mapped(learned.space, np.linalg.cholesky(mixed).astype(np.float32))
    # As many centres as keep both applying the kernel to every row and fitting it within seconds.
    applying = 7e11 / (len(features) * (500 + len(labels.classes)))
    centres = int(np.clip(min(applying, (3e11 / len(labels)) ** 0.5), FEWEST_CENTRES, MOST_CENTRES))
    return kernel.fit(tempered, features, labels, centres, penalty)


@dataclass(frozen=True)
class Sketch(Blend):
    held: Callable[[], HeldOut]
    """Put off, since most batches never need it."""
    details: Mapping[str, Any] = field(default_factory=dict)

    def held_out(self, features: Features, labels: Labels) -> HeldOut:
        return self.held()


def sketch(features: Features, labels: Labels, views: spaces.Weighted) -> Sketch:
    """Scores quick enough to fit for every batch.

    They are the panel's where there are views or trees to weigh. Otherwise they are `graph`'s, joined by a small
    kernel under a learned distance once labels outgrow its rank.
    """
    kept = np.arange(len(labels))
    if len(labels) > SKETCHED:  # a sample, and one label of each kind so that no class goes missing
        kept = np.union1d(spread_sample(len(labels), SKETCHED), np.unique(labels.codes, return_index=True)[1])
        labels = labels.take(kept)
    places = to_hold_out(labels, 400)
    if views != spaces.PLAIN or trees.suits(features, labels):
        judges = panel.convene(features, labels, views, places, rate=0.03)
        members = judges.blend(features, labels).members
        return Sketch(members, judges.shares, lambda: replace(judges.held_out, places=kept[places]))
    ridges, shares = {"graph": graph.fit(features, labels)}, {"graph": 1.0}
    if len(labels) > 4 * RANK:
        reduction = spaces.reduce(features, views)
        distance = metric.learn(reduction, [(features.x[labels.rows], metric.given_classes(labels))])
        ridges["kernel"] = kernel.fit(reduction.space.then(distance), features, labels, FEWEST_CENTRES)
        shares = {"graph": 1 / 3, "kernel": 2 / 3}

    def held() -> HeldOut:
        parts = [share * ridges[name].left_out(features, labels, places) for name, share in shares.items()]
        return HeldOut(kept[places], np.sum(parts, axis=0))

    return Sketch(ridges, shares, held)
