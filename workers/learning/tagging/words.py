"""Texts as runs of words, and labels as spans of their characters."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from workers.learning.numerics.linalg import unit

Span = tuple[int, int, int]
"""Its start and its exclusive end, in characters, and its class."""
_APART = 2**32
"""More than any offset, so that a text's number and an offset make one key."""


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`starts[0]`, `starts[0] + 1` and so on, `lengths[0]` numbers in all; then the next run."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def within(lengths: np.ndarray, budget: int) -> int:
    """How many of these, from the first on, reach the budget together; all, if they do not."""
    return min(int(np.searchsorted(np.cumsum(lengths), budget)) + 1, len(lengths))


def blocks(lengths: np.ndarray, budget: int) -> Iterator[slice]:
    """Consecutive slices that cover the lengths, each within the budget or of one length."""
    ends, start = np.cumsum(lengths), 0
    while start < len(lengths):
        stop = max(int(np.searchsorted(ends, ends[start] - lengths[start] + budget, "right")), start + 1)
        yield slice(start, stop)
        start = stop


class Corpus(Protocol):
    """Texts that may be too many to hold in memory."""

    @property
    def lengths(self) -> np.ndarray:
        """In words."""

    def take(self, texts: np.ndarray, most: int | None = None) -> "Words":
        """Of ascending texts. One of more than `most` words gives an excerpt of that length."""


@dataclass(frozen=True, eq=False)
class Words:
    """A record for each word, text after text: its `start` and `end`, the bits of its `shape`, and its `state`."""

    lengths: np.ndarray
    records: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Words"]) -> "Words":
        return cls(
            *(np.concatenate([getattr(one, name) for one in parts]) for name in ("lengths", "records"))
        )

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each text's first word."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def text(self) -> np.ndarray:
        """Of each word."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def means(self) -> np.ndarray:
        """A vector of length 1 for each text, or zeros for one without words."""
        states = self.records["state"]
        ends = zip(self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True)
        return unit(np.array([states[start:end].sum(axis=0) for start, end in ends], np.float32))

    def first(self, count: int) -> "Words":
        """So many words, in as many texts as have any of them."""
        lengths = (count - self.starts).clip(max=self.lengths)[self.starts < count]
        return Words(lengths, self.records[:count])

    def part(self, start: int, stop: int) -> "Words":
        """Of a lone text."""
        return Words(np.array([stop - start]), self.records[start:stop])

    def take(self, texts: np.ndarray, most: int | None = None) -> "Words":
        whole = self.lengths[texts]
        lengths = whole.clip(max=most) if most else whole
        # Not from the start, where documents are most alike.
        skipped = (whole - lengths) * (whole * 0.6180339887 % 1)
        return Words(lengths, self.records[runs(self.starts[texts] + skipped.astype(np.int64), lengths)])


@dataclass(frozen=True, eq=False)
class Tags:
    """Spans as a model knows them: whole words, none in two spans. By word."""

    classes: np.ndarray
    """-1 outside a span."""
    begins: np.ndarray
    ends: np.ndarray

    def __getitem__(self, words: np.ndarray | slice) -> "Tags":
        return Tags(self.classes[words], self.begins[words], self.ends[words])

    def spans(self, words: Words) -> list[tuple[Span, ...]]:
        """Of each text."""
        first, last = np.flatnonzero(self.begins), np.flatnonzero(self.ends)
        columns = words.records["start"][first], words.records["end"][last], self.classes[first]
        found = list(zip(*(column.tolist() for column in columns), strict=True))
        cuts = np.searchsorted(first, [*words.starts.tolist(), len(words)]).tolist()
        return [tuple(found[start:stop]) for start, stop in pairwise(cuts)]


@dataclass(frozen=True, eq=False)
class Marks:
    """The texts `rows`, which ascend, and `counts` spans of each: the rows of `table`, text after text."""

    rows: np.ndarray
    counts: np.ndarray
    table: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[int] | np.ndarray, spans: Iterable[Sequence[Span]]) -> "Marks":
        """The rows may come in any order."""
        each, texts = list(spans), np.asarray(rows, np.int64)
        table = np.array([span for some in each for span in some], np.int64).reshape(-1, 3)
        return cls(texts, np.array(list(map(len, each)), np.int64), table).take(np.argsort(texts))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.table[:, 2])

    def take(self, places: np.ndarray) -> "Marks":
        counts = self.counts[places]
        return Marks(self.rows[places], counts, self.table[runs(self._starts[places], counts)])

    def among(self, rows: np.ndarray) -> tuple[np.ndarray, "Marks"]:
        """The places in `rows` of the texts that are marked, and their marks."""
        at = np.searchsorted(self.rows, rows)
        places = np.flatnonzero(np.append(self.rows, -1)[at] == rows)
        return places, self.take(at[places])

    def sets(self) -> list[frozenset[Span]]:
        spans = list(map(tuple, self.table.tolist()))
        return [frozenset(spans[at : at + n]) for at, n in zip(self._starts, self.counts, strict=True)]

    def tags(self, words: Words, classes: np.ndarray, places: np.ndarray | None = None) -> Tags:
        """These are the texts of `words`, or those at `places`. A class is numbered by its place in `classes`.

        A span takes every word that it touches. Where spans overlap, the longer one keeps the words.
        """
        keys = np.repeat(np.arange(len(self)) if places is None else places, self.counts) * _APART
        own = words.text * _APART
        first = np.searchsorted(own + words.records["end"], keys + self.table[:, 0], "right")
        sizes = (np.searchsorted(own + words.records["start"], keys + self.table[:, 1]) - first).clip(0)
        order, owner = np.argsort(sizes, kind="stable"), np.full(len(words), -1)
        np.maximum.at(owner, runs(first[order], sizes[order]), np.repeat(np.arange(len(order)), sizes[order]))
        edges = np.diff(owner, prepend=-1, append=-1) != 0
        numbers = np.append(np.searchsorted(classes, self.table[order, 2]), -1)
        return Tags(numbers[owner], edges[:-1] & (owner >= 0), edges[1:] & (owner >= 0))
