"""The model of spans: ridge regression on people's labels, outside sources, and the field that blends them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import add
from typing import Any

import numpy as np
from scipy.special import expit

from workers.learning.numerics import parallel
from workers.learning.numerics.linalg import logistic
from workers.learning.numerics.rows import Progress, no_progress
from workers.learning.tagging import blend, chains, ridge
from workers.learning.tagging.blend import Blend
from workers.learning.tagging.chains import Chains, Scores
from workers.learning.tagging.context import PASSAGE, Context, passages, sample
from workers.learning.tagging.ridge import CLASSES, INSIDE, Ridge
from workers.learning.tagging.words import Corpus, Marks, Span, Tags, Words, blocks

BONUS = 1.4
"""For each span, in decoding. The likeliest way leaves out too many spans that are nearly as likely as not."""
_CELLS = 2**21
_TAUGHT_WORDS, _TAUGHT_LANDMARKS = 12_000, 1000
_HEARD, _BESIDE_LABELS = (0.6, 0.8), 0.15
"""Before any label, the trust in what the sources say and in their pupils, as shares of the usual weights.
Once there are labels, sources start from this share of it, and earn the rest."""
_FEWEST_COMPARED = 10
_CURVE, _CURVE_FIRMNESS = np.array([0.0, 1.0]), np.diag([2.0, 10.0])


@dataclass(frozen=True)
class Effort:
    """The most `words` that are learnt from, `landmarks` among them, and words on which the blend is `tried`."""

    words: int
    landmarks: int
    tried: int

    @classmethod
    def for_pool(cls, words: int) -> "Effort":
        """Scoring the pool costs its words times the landmarks."""
        return cls(200_000, int(np.clip(4e9 / max(words, 1), 2000, 4000)), 8000)


QUICK = Effort(10_000, 800, 2000)


@dataclass(frozen=True, eq=False)
class Pool:
    """Texts, and what outside sources, by name, say of some. It keeps what people's labels do not change."""

    corpus: Corpus
    sources: dict[str, Marks] = field(default_factory=dict)

    @cached_property
    def context(self) -> Context:
        return Context.of(self.corpus)

    @cached_property
    def pupils(self) -> dict[str, Ridge]:
        """For each source, a regression on what it says: that speaks for it on other texts, and evens out its slips."""
        found = {}
        for name, said in self.sources.items():
            words, marks = self.lesson(said, _TAUGHT_WORDS, 4 * PASSAGE)
            if len(words) and len(said.classes):
                x, tags = self.context.vectors(words), marks.tags(words, said.classes)
                most = max(_TAUGHT_LANDMARKS // len(self.sources), 250)
                found[name] = ridge.fit(x, tags, len(said.classes), most, np.zeros(0, np.int64))[0]
        return found

    def lesson(self, marks: Marks, budget: int, most: int) -> tuple[Words, Marks]:
        """The marked texts that have words, or a sample of them."""
        some = marks.take(sample(self.corpus.lengths[marks.rows], budget, most))
        return self.corpus.take(some.rows, most), some

    def affords(self, classes: int) -> int:
        """The words that may be scored at once."""
        return int(np.clip(_CELLS // (classes * (1 + len(self.sources))), 256, 32_768))

    def classes(self, labels: Marks) -> np.ndarray:
        return np.unique(np.concatenate([one.classes for one in (labels, *self.sources.values())]))

    def trainable(self, labels: Marks) -> bool:
        """Whether anyone has marked a span in a text with words."""
        return any(
            one.counts[self.corpus.lengths[one.rows] > 0].any() for one in (labels, *self.sources.values())
        )


@dataclass(frozen=True)
class Prediction:
    spans: list[tuple[Span, ...]]
    margin: np.ndarray
    """The log-odds that a text's whole set of spans is right."""

    @property
    def confidence(self) -> np.ndarray:
        return expit(self.margin).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Reading:
    """What a tagger makes of some words."""

    words: Words
    scores: Scores
    chains: Chains

    def chances(self) -> Scores:
        return self.chains.chances(self.scores)[0]

    def best(self) -> Tags:
        return self.chains.best(self.scores, BONUS)

    def log_chance(self, tags: Tags) -> np.ndarray:
        """By text, that these are its tags."""
        by_word = self.scores.of(tags) - self.chains.log_sums(self.scores)
        return np.bincount(self.words.text, by_word, len(self.words.lengths)).astype(float)


def _log_odds(log_chance: np.ndarray) -> np.ndarray:
    log_chance = log_chance.clip(max=-1e-9)
    return log_chance - np.log(-np.expm1(log_chance))


@dataclass(frozen=True, eq=False)
class Tagger:
    pool: Pool
    classes: np.ndarray
    own: Ridge | None
    """None before any label."""
    blend: Blend
    curve: np.ndarray = field(default_factory=lambda: _CURVE)
    """From the field's log-odds to the true ones."""

    def _experts(
        self, words: Words, rows: np.ndarray | None, own: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Its own scores, unless given; then for each source what it says, and what its pupil does."""
        pool, width = self.pool, CLASSES.start + len(self.classes)
        models = pool.pupils
        taught = {name: np.zeros((len(words), width), np.float32) for name in models}
        wanted = self.own if own is None else None
        own = np.full((len(words), width), np.nan, np.float32) if own is None else own

        def fill(block: tuple[slice, np.ndarray]) -> None:
            span, x = block
            if wanted:
                own[span] = wanted.scores(x)
            for name, pupil in models.items():
                columns = CLASSES.start + np.searchsorted(self.classes, pool.sources[name].classes)
                taught[name][span, np.r_[: CLASSES.start, columns]] = pupil.scores(x)

        parallel.run(fill, pool.context.blocks(words) if wanted or models else ())
        experts = [own]
        for name, scores in taught.items():
            places, marks = pool.sources[name].among(np.zeros(0, np.int64) if rows is None else rows)
            said = ridge.targets(marks.tags(words, self.classes, places), len(self.classes))
            said[~np.isin(words.text, places)] = np.nan
            experts += [said, scores]
        return experts

    def _read(self, words: Words, rows: np.ndarray | None) -> Reading:
        experts = self._experts(words, rows)
        return Reading(words, self.blend.scores(experts), _chains(words, experts))

    def _pieces(self, words: Words, rows: np.ndarray | None, most: int) -> Iterator[Words]:
        """All the words or, if a lone text has too many, pieces that end where a span is least likely to go on."""
        while len(words) > most:
            near = self._read(words.part(most - PASSAGE, most), rows).chances()
            going_on = (near.inside - near.end).sum(axis=1)[PASSAGE // 4 : -PASSAGE // 4]
            yield words.part(0, cut := most - PASSAGE + PASSAGE // 4 + int(going_on.argmin()) + 1)
            words = words.part(cut, len(words))
        yield words

    def readings(
        self, corpus: Corpus, texts: np.ndarray, rows: np.ndarray | None
    ) -> Iterator[tuple[slice, Reading]]:
        """Of ascending texts, some at a time, and a long one in several. `rows` are theirs in the pool, if any."""
        most = self.pool.affords(len(self.classes))
        for some in blocks(corpus.lengths[texts] + 1, most):
            own = None if rows is None else rows[some]
            for words in self._pieces(corpus.take(texts[some]), own, most):
                yield some, self._read(words, own)

    def predict(self, corpus: Corpus, texts: np.ndarray, progress: Progress = no_progress) -> Prediction:
        """Of ascending texts of the pool's corpus, or of another."""
        found: list[tuple[Span, ...]] = [()] * len(texts)
        log_chance = np.zeros(len(texts))
        for some, reading in self.readings(corpus, texts, texts if corpus is self.pool.corpus else None):
            found[some] = map(add, found[some], self._spans(tags := reading.best(), reading.words))
            log_chance[some] += reading.log_chance(tags)
            progress(some.stop / len(texts))
        return Prediction(found, self.curve[0] + self.curve[1] * _log_odds(log_chance))

    def tried_on(self, words: Words, marks: Marks, held_out: np.ndarray) -> "Tagger":
        """With the blend and the curve that suit these labelled texts, given its own scores without their labels."""
        experts = self._experts(words, marks.rows, held_out)
        fitted = blend.fit(
            self.blend, experts, marks.tags(words, self.classes), chained := _chains(words, experts)
        )
        reading = Reading(words, fitted.scores(experts), chained)
        found = self._spans(best := reading.best(), words)
        right = np.array([set(spans) == given for spans, given in zip(found, marks.sets(), strict=True)])
        design = np.column_stack([np.ones(len(marks)), _log_odds(reading.log_chance(best)).clip(-6, 6)])
        level, slope = logistic(design, right, np.ones(len(marks)), _CURVE, _CURVE_FIRMNESS)
        return replace(self, blend=fitted, curve=np.array([level, max(slope, 0.2)]))

    def standing(self, name: str, labels: Marks) -> dict[str, Any]:
        """A source's `predictions`, how many were `compared` with a label and `agreed`, and its `accuracy`.

        People label the doubtful texts, so on the others the model's own chances stand in for their answers.
        """
        said = self.pool.sources[name]
        places, answered = labels.among(said.rows)
        agreed = sum(map(frozenset.__eq__, said.take(places).sets(), answered.sets()))
        accuracy = None
        if len(places) >= _FEWEST_COMPARED:
            rest = said.take(np.setdiff1d(np.arange(len(said)), places))
            some = rest.take(sample(self.pool.corpus.lengths[rest.rows] + 1, _TAUGHT_WORDS, _CELLS))
            log_chance = np.zeros(len(some))
            for at, reading in self.readings(self.pool.corpus, some.rows, some.rows):
                log_chance[at] += reading.log_chance(some.take(np.r_[at]).tags(reading.words, self.classes))
            expected = np.exp(log_chance).sum()
            accuracy = round(float(agreed + len(rest) * expected / max(len(some), 1)) / len(said), 3)
        return {"predictions": len(said), "compared": len(places), "agreed": agreed, "accuracy": accuracy}

    def _spans(self, tags: Tags, words: Words) -> list[tuple[Span, ...]]:
        return replace(tags, classes=self.classes[tags.classes]).spans(words)


def _chains(words: Words, experts: Sequence[np.ndarray]) -> Chains:
    return Chains(chains.cut(words.lengths, np.nansum([one[:, INSIDE] for one in experts], axis=0)))


def train(
    pool: Pool,
    labels: Marks,
    effort: Effort,
    progress: Progress = no_progress,
    classes: np.ndarray | None = None,
) -> Tagger:
    """The pool must be `trainable` with these labels. `classes` may add some to those that are known."""
    classes = pool.classes(labels) if classes is None else classes
    words, marks = pool.lesson(labels, effort.words, effort.words)
    heard = np.tile(_HEARD, len(pool.pupils)) / max(len(pool.pupils), 1)
    if not len(words):
        return Tagger(pool, classes, None, blend.prior(np.append(0, heard)))
    # The blend is tried on the first words, which must be those of random texts, in ascending order.
    budget = min(effort.tried, pool.affords(len(classes)))
    some = sample(words.lengths, budget, effort.words)
    order = np.append(some, np.setdiff1d(np.arange(len(marks)), some))
    words, marks = words.take(order), marks.take(order)
    tags, tried = marks.tags(words, classes), words.first(min(budget, len(words)))
    own, scores = ridge.fit(
        pool.context.vectors(words), tags, len(classes), effort.landmarks, passages(tried.lengths), progress
    )
    tagger = Tagger(pool, classes, own, blend.prior(np.append(1, heard * _BESIDE_LABELS)))
    return tagger.tried_on(tried, marks.take(np.arange(len(tried.lengths))), scores)
