"""A word as the kernel sees it: its state and shape, beside its neighbours' and its passage's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workers.learning.numerics.linalg import top_directions, unit
from workers.learning.tagging.words import Corpus, Words, blocks, runs, within

COLUMNS = 160
NEIGHBOURS = {1: (80, 0.5, 0.3), 2: (24, 0.25, 0.15)}
"""By distance: the leading columns that a neighbour gives, their weight, and that of its shape."""
SHAPE = 0.6
PASSAGE, TOPIC_COLUMNS, TOPIC = 64, 32, 0.4
_FITTED, _BLOCK = 12_000, 4096
_REACH = max(NEIGHBOURS)


def passages(lengths: np.ndarray) -> np.ndarray:
    """The lengths of the equal parts, of at most PASSAGE words, into which texts of these lengths fall."""
    parts = -(-lengths // PASSAGE)
    whole, among, nth = np.repeat(lengths, parts), np.repeat(parts, parts), runs(0 * parts, parts)
    return whole * (nth + 1) // among - whole * nth // among


def sample(lengths: np.ndarray, budget: int, most: int, seed: int = 0) -> np.ndarray:
    """The ascending places of random texts with about `budget` words in all, if each gives `most` at most."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))
    return np.sort(order[: within(lengths[order].clip(max=most), budget)])


def _states(records: np.ndarray) -> np.ndarray:
    return unit(records["state"].astype(np.float32))


@dataclass(frozen=True)
class Context:
    """The mean and the principal axes of a pool's word states."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus) -> "Context":
        """Of a corpus with a word at least."""
        states = _states(corpus.take(sample(corpus.lengths, _FITTED, 4 * PASSAGE), 4 * PASSAGE).records)
        return cls(mean := states.mean(axis=0), top_directions(unit(states - mean), COLUMNS))

    def blocks(self, words: Words) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of the words, each with its vectors, of length 1."""
        sizes, start = passages(words.lengths), 0
        for some in blocks(sizes, _BLOCK):
            span = slice(start, start := start + int(sizes[some].sum()))
            yield span, self._vectors(words, span, sizes[some])

    def vectors(self, words: Words) -> np.ndarray:
        return np.concatenate([block for _, block in self.blocks(words)])

    def vectors_at(self, words: Words, at: np.ndarray) -> np.ndarray:
        """Of some of the words."""
        texts, which = np.unique(words.text[at], return_inverse=True)
        some = words.take(texts)
        return self.vectors(some)[at + (some.starts - words.starts[texts])[which]]

    def _vectors(self, words: Words, span: slice, sizes: np.ndarray) -> np.ndarray:
        wider = np.arange(span.start - _REACH, span.stop + _REACH)
        at, n = wider.clip(0, len(words) - 1), span.stop - span.start
        records, text = words.records[at], np.where(at == wider, words.text[at], -1)
        x = unit((_states(records) - self.mean) @ self.axes)
        shape = np.unpackbits(records["shape"][:, None], axis=1).astype(np.float32)
        own = slice(_REACH, _REACH + n)
        topics = unit(np.add.reduceat(x[own, :TOPIC_COLUMNS], np.cumsum(sizes) - sizes))
        parts = [x[own], SHAPE * shape[own], TOPIC * np.repeat(topics, sizes, axis=0)]
        for distance, (columns, weight, shape_weight) in NEIGHBOURS.items():
            brief = np.column_stack(
                [
                    weight * unit(x[:, :columns]),
                    shape_weight * shape,
                    np.full(len(x), shape_weight, np.float32),
                ]
            )
            for first in (_REACH - distance, _REACH + distance):
                beside = slice(first, first + n)
                parts.append(brief[beside] * (text[beside] == text[own])[:, None])
        return unit(np.hstack(parts))
