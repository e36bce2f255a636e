"""A model of people's labels, joined by names and outside predictions as far as those labels show them to deserve.

Names, and a model trained on each source's predictions, are *advisers*: they score any item. Advice counts less
what a smoother of the labelled rows would repeat of it, so that it speaks where there are no labels and leaves the
rest to people.
Then each source's own word on an item moves the scores towards it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workers.learning.features import Features, Points
from workers.learning.knowledge import Knowledge
from workers.learning.labels import Labels
from workers.learning.models import auto, graph, names, sources
from workers.learning.models.base import HeldOut, Model, Scorer, skill
from workers.learning.models.sources import Said
from workers.learning.numerics.linalg import nonnegative, spread_sample

TAUGHT = 3000  # a source's predictions that train its model, at the most
PENALTY = 0.15
HALF_SAY = 3  # the labels a class at which advisers are expected to deserve half of their first weight
WORD, SURENESS = 0.4, 0.08  # a source's weight and slope before any label
FIRMNESS, WORD_FIRMNESS = 4.0, (8.0, 32.0)
SLIGHT = 0.1  # a smaller weight is mostly luck


@dataclass(frozen=True)
class Widened:
    """A scorer of some classes, with zeros for the others."""

    scorer: Scorer
    columns: np.ndarray
    width: int

    @classmethod
    def of(cls, scorer: Scorer, own: np.ndarray, classes: np.ndarray) -> "Widened":
        return cls(scorer, np.searchsorted(classes, own), len(classes))

    def scores(self, points: Points) -> np.ndarray:
        return self.widen(self.scorer.scores(points))

    def widen(self, scores: np.ndarray) -> np.ndarray:
        if len(self.columns) == self.width:
            return scores
        wide = np.zeros((len(scores), self.width), np.float32)
        wide[:, self.columns] = scores
        return wide


@dataclass(frozen=True)
class Word:
    """How far scores move towards what a source said: by `weight`, and `slope` more for each step of its sureness."""

    said: Said
    weight: float
    slope: float


@dataclass(frozen=True)
class Informed:
    classes: np.ndarray
    people: Widened
    advisers: Sequence[tuple[float, Scorer]]
    correction: np.ndarray
    """What Ψ and a constant take away from the advice."""
    words: Sequence[Word]
    held: HeldOut
    details: Mapping[str, Any]

    def scores(self, points: Points) -> np.ndarray:
        scores = self.people.scores(points)
        if self.advisers:
            scores -= points["psi"] @ self.correction[:-1] + self.correction[-1]
        for weight, adviser in self.advisers:
            scores += np.float32(weight) * adviser.scores(points)
        return _heard(scores, self.words, self.classes, points)

    def held_out(self, features: Features, labels: Labels) -> HeldOut:
        return self.held

    def heard(self, points: Points) -> np.ndarray:
        """For each point, the share of its scores that is the sources' own word."""
        total = np.zeros(len(points["fingerprint"]), np.float32)
        for word in self.words:
            total[word.said.find(points)[0]] += word.weight
        return total.clip(max=1)


def _heard(scores: np.ndarray, words: Sequence[Word], classes: np.ndarray, points: Points) -> np.ndarray:
    if not words:
        return scores
    total, moved = np.zeros((len(scores), 1), np.float32), np.zeros_like(scores)
    for word in words:
        found, at = word.said.find(points)
        weight = (word.weight + word.slope * word.said.sureness[at, None]).clip(0, 1)
        total[found] += weight
        moved[found] += weight * word.said.chances[at][:, classes].toarray()
    return (scores * (1 - total).clip(0) + moved) / total.clip(1)


def said_by(features: Features, labels: Labels, knowledge: Knowledge) -> dict[str, Said]:
    width = int(labels.over(knowledge.classes).classes[-1]) + 1

    def read() -> dict[str, Said]:
        each = {one.name: sources.read(features, one, width, labels.multi_label) for one in knowledge.sources}
        return {name: said for name, said in each.items() if said}

    return knowledge.memo(("said", width), read)


@dataclass(frozen=True)
class _Adviser:
    title: str
    scorer: Widened
    size: int
    """How many examples it has. Before any label, that sets its share of the advice."""
    left_out: np.ndarray | None = None
    """Its scores for the labels that judge it, if it has seen them."""


def _advisers(features: Features, judging: Labels, knowledge: Knowledge) -> Iterator[_Adviser]:
    def taught(said: Said) -> tuple[Scorer, np.ndarray]:
        given = said.labels(spread_sample(len(said.rows), TAUGHT), judging.multi_label)
        if knowledge.names:
            return (model := fit(auto.fit, features, given, Knowledge(knowledge.names))), model.classes
        return (auto.fit if given.trainable else graph.fit)(features, given), given.classes

    for name, said in said_by(features, judging, knowledge).items():
        scorer, own = knowledge.memo(("taught", name), partial(taught, said))
        yield _Adviser(
            f"source {name}", Widened.of(scorer, own, judging.classes), min(len(said.rows), TAUGHT)
        )
    if knowledge.names:
        centres = names.fit(features, knowledge.names, judging)
        wide = Widened.of(centres, centres.classes, judging.classes)
        left_out = centres.left_out(features[judging.rows], names.pulls(judging, centres.classes))
        yield _Adviser("names", wide, len(centres.classes), wide.widen(left_out))


def _promise(scores: np.ndarray, truth: np.ndarray) -> float:
    """The share of its prior weight that is left to something that scored the labels so: none, if as by chance."""
    return min(2 * skill(scores, truth, hope=2), 1) ** 2


def _weights(
    cues: np.ndarray, base: np.ndarray, judging: Labels, prior: np.ndarray, firmness: np.ndarray
) -> np.ndarray:
    """Least squares of what `base` misses on the cues, with weights that are not negative, drawn towards `prior`.

    Scores that are too bold gain from being mixed with anything at all, so one more cue only tempers them.
    """
    truth, root = judging.targets.toarray(), np.sqrt(judging.trust, dtype=np.float32)[:, None]
    tempering = truth.sum(axis=0) / max(len(truth), 1) - base
    design = (np.concatenate([cues, tempering[None]]) * root).reshape(len(cues) + 1, -1)
    weights = nonnegative(
        design, ((truth - base) * root).ravel(), np.append(prior, 0), np.append(firmness, 0.5)
    )
    return weights[:-1] / max(1 - weights[-1], 0.5)


def fit(
    model: Callable[[Features, Labels], Model], features: Features, labels: Labels, knowledge: Knowledge
) -> Informed:
    """`model` fits people's labels, once they can train it. Scores have a column for every class that is known."""
    classes = (wide := labels.over(knowledge.classes)).classes
    trained = labels if labels.trainable else wide
    own = (model if labels.trainable else graph.fit)(features, trained)
    people, held = Widened.of(own, trained.classes, classes), own.held_out(features, trained)
    judging = replace(labels.take(held.places), weights=np.ones(len(held.places)) * held.trust).over(classes)
    points, base = features[judging.rows], people.widen(held.scores)

    advisers = list(_advisers(features, judging, knowledge))
    psi = np.pad(points["psi"].astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
    smoother = np.linalg.solve(psi.T @ psi + PENALTY * np.eye(psi.shape[1]), psi.T)
    leverage = np.einsum("ij,ji->i", psi, smoother)[:, None]
    cues = np.empty((len(advisers), *base.shape), np.float32)
    repeated = np.empty((len(advisers), psi.shape[1], len(classes)), np.float32)
    prior = np.array([adviser.size for adviser in advisers], float)
    prior /= prior.sum() * (1 + (len(labels) / len(classes) / HALF_SAY) ** 2)
    for at, adviser in enumerate(advisers):
        advice = adviser.scorer.scores(points)
        unseen = advice if adviser.left_out is None else adviser.left_out
        prior[at] *= _promise(unseen, judging.targets.toarray())
        repeated[at] = smoother @ advice
        cues[at] = (advice - psi @ repeated[at]) / (1 - leverage) + unseen - advice
    weights = _weights(cues, base, judging, prior, np.full(len(prior), FIRMNESS))
    weights[weights < SLIGHT * min(len(labels) / 20, 1)] = 0
    weights = (weights / max(weights.sum(), 1)).astype(np.float32)
    base = base + np.tensordot(weights, cues, 1)

    words = _words(said_by(features, labels, knowledge), points, base, judging)
    weighed = [(weight, one) for weight, one in zip(weights.tolist(), advisers, strict=True) if weight]
    return Informed(
        classes,
        people,
        [(weight, one.scorer) for weight, one in weighed],
        np.tensordot(weights, repeated, 1),
        list(words.values()),
        replace(
            held, scores=_heard(base, list(words.values()), classes, points), advised=float(weights.sum())
        ),
        {
            **own.details,
            "advisers": {one.title: round(weight, 3) for weight, one in weighed},
            "words": {name: round(word.weight, 3) for name, word in words.items()},
        },
    )


def _words(spoken: Mapping[str, Said], points: Points, base: np.ndarray, judging: Labels) -> dict[str, Word]:
    """Of the sources that deserve a say."""
    cues = np.zeros((len(spoken), 2, *base.shape), np.float32)
    prior = np.tile([WORD, SURENESS], (len(spoken), 1))
    for cue, expected, said in zip(cues, prior, spoken.values(), strict=True):
        found, at = said.find(points)
        chances = said.chances[at][:, judging.classes].toarray()
        expected *= _promise(chances, judging.targets[found].toarray())
        cue[0, found] = chances - base[found]
        cue[1, found] = cue[0, found] * said.sureness[at, None]
    firmness = np.tile(WORD_FIRMNESS, len(spoken))
    weights = _weights(cues.reshape(prior.size, *base.shape), base, judging, prior.ravel(), firmness).reshape(
        -1, 2
    )
    pairs = zip(spoken.items(), weights.tolist(), strict=True)
    return {name: Word(said, weight, slope) for (name, said), (weight, slope) in pairs if weight >= SLIGHT}
