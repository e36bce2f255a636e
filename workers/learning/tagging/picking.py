"""Which texts to label next, for their cost in words, and which labels to look at again."""

import numpy as np

from workers.learning.numerics.rows import Progress, no_progress, spans
from workers.learning.tagging import ridge
from workers.learning.tagging.context import PASSAGE, sample
from workers.learning.tagging.tagger import Effort, Pool, Reading, Tagger, train
from workers.learning.tagging.words import Marks, within

OVERHEAD = 2
"""What a text costs beside its words, in words."""
LOOKED_AT, CANDIDATES, TARGETS, KNOWN = 20_000, 4000, 800, 8000
"""In words."""
_MOST_HERDED = 1000
_FOLDS, _REVIEW = 5, Effort(40_000, 1500, 2000)


def _doubts(reading: Reading) -> np.ndarray:
    """By word: the chance that two draws from the model differ on its class, plus half that on each boundary."""
    inside, begin, end = reading.chances()
    begins, ends = begin.sum(axis=1), end.sum(axis=1)
    alike = (1 - inside.sum(axis=1)) ** 2 + (inside**2).sum(axis=1)
    return (1 - alike + begins * (1 - begins) + ends * (1 - ends)).clip(0)


def _targets(doubts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A priority sample of the words, with weights whose sums estimate those of the doubts."""
    priority = doubts / (1 - rng.random(len(doubts)))
    order = np.argsort(-priority)
    least = priority[order[TARGETS]] if len(order) > TARGETS else 0
    return order[:TARGETS], doubts[order[:TARGETS]].clip(least).astype(np.float32)


def _cover(pool: Pool, targets: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Each target's greatest likeness to a word of these texts."""
    known = pool.corpus.take(covered[sample(pool.corpus.lengths[covered], KNOWN, 16 * PASSAGE)], 16 * PASSAGE)
    cover = np.zeros(len(targets), np.float32)
    for _, x in pool.context.blocks(known):
        cover = np.maximum(cover, ridge.kernel(x, targets).max(axis=0))
    return cover


def _herd(
    likeness: np.ndarray, cover: np.ndarray, weights: np.ndarray, costs: np.ndarray, size: int
) -> np.ndarray:
    """Greedily, the texts that raise the weighted cover of the targets most for their cost."""
    picks: list[int] = []
    for _ in range(size):
        gains = (np.maximum(likeness, cover) @ weights - cover @ weights) / costs
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        cover = np.maximum(cover, likeness[picks[-1]])
    return np.array(picks)


def worth_labelling(
    pool: Pool,
    tagger: Tagger | None,
    covered: np.ndarray,
    free: np.ndarray,
    size: int,
    seed: int,
    confidence: np.ndarray | None = None,
    progress: Progress = no_progress,
) -> np.ndarray:
    """`size` of the `free` texts, best first: those whose words are most like the doubtful words of the pool, and
    unlike those of the `covered` texts. A long text is judged by a passage of it.

    Only a sample is looked at. An earlier model's `confidence` in each free text, or NaN, draws it to the doubtful.
    """
    rng, lengths = np.random.default_rng(seed), pool.corpus.lengths[free]
    if not lengths.any():
        return free[:size]
    turns = rng.exponential(size=len(free))
    if confidence is not None:
        turns /= 1e-3 - np.log(np.nan_to_num(confidence, nan=0.5).clip(1e-30, 1)) / (lengths + OVERHEAD)
    order = np.flatnonzero(lengths)[np.argsort(turns[lengths > 0])]
    rows = np.sort(free[order[: max(within(lengths[order].clip(max=PASSAGE), LOOKED_AT), 2 * size)]])
    words = pool.corpus.take(rows, PASSAGE)
    doubts, costs = np.ones(len(words)), words.lengths + OVERHEAD
    for some, reading in tagger.readings(words, np.arange(len(rows)), rows) if tagger else ():
        doubts[words.starts[some.start] :][: len(reading.words)] = _doubts(reading)
        progress(some.stop / len(rows))
    density = np.bincount(words.text, doubts) / costs
    ranked = np.argsort(-density * (1 if tagger else rng.uniform(0.5, 1, len(rows))), kind="stable")
    best = ranked[: min(max(within(words.lengths[ranked], CANDIDATES), 2 * size), _MOST_HERDED)]
    at, weights = _targets(doubts, rng)
    targets, likeness = pool.context.vectors_at(words, at), np.empty((len(best), len(at)), np.float32)
    for some in spans(len(best), 64):
        texts = words.take(best[some])
        by_word = ridge.kernel(pool.context.vectors(texts), targets)
        likeness[some] = [block.max(axis=0) for block in np.split(by_word, texts.starts[1:])]
    herded = min(size, len(best), _MOST_HERDED // 2)
    first = best[_herd(likeness, _cover(pool, targets, covered), weights, costs[best], herded)]
    return np.concatenate([rows[first], rows[ranked[~np.isin(ranked, first)]], free[lengths == 0]])[:size]


def suspicions(pool: Pool, labels: Marks, progress: Progress = no_progress) -> np.ndarray:
    """By label, from 0 to 1: how unlikely the tag of its worst word is, to a model of the other labels."""
    found, folds, done = np.zeros(len(labels)), np.arange(len(labels)) % _FOLDS, 0.0
    for fold in range(_FOLDS):
        places, others = np.flatnonzero(folds == fold), labels.take(np.flatnonzero(folds != fold))
        if not (len(places) and pool.trainable(others)):
            continue
        tagger = train(pool, others, _REVIEW, lambda _: progress(done), pool.classes(labels))
        for some, reading in tagger.readings(pool.corpus, rows := labels.rows[places], rows):
            tags, chances = labels.take(places[some]).tags(reading.words, tagger.classes), reading.chances()
            inside, begin, end = (part[np.arange(len(part)), tags.classes] for part in chances)
            edges = np.where(tags.begins, begin, inside - begin), np.where(tags.ends, end, inside - end)
            support = np.where(tags.classes < 0, 1 - chances.inside.sum(axis=1), np.minimum(*edges))
            np.maximum.at(found, places[some][reading.words.text], 1 - support)
            progress(done := (fold + some.stop / len(places)) / _FOLDS)
    return found.clip(0, 1)
