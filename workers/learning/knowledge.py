"""What is known of a pool besides people's labels: its classes' names, and predictions from outside."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from workers.learning.labels import Labels
from workers.learning.numerics.memo import Memo
from workers.learning.numerics.rows import Arrays


def readable(name: str) -> str:
    """A class's name as words: `card_arrival`, `card-arrival` and `CardArrival` read alike."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-./:]", " ", name).split()) or name


@dataclass(frozen=True, eq=False)
class Names:
    """Texts that say what the classes are, `embedded` as new items of the pool would be. A class may have several."""

    classes: np.ndarray
    embedded: Arrays


@dataclass(frozen=True, eq=False)
class Source:
    """What an LLM, an older model or a rule says of the `rows`, which ascend.

    `scores` has a row for each and a column for each class number. A label is a 1 at each of its classes, and other
    scores are chances. `confidence` is NaN where the source gave none.
    """

    name: str
    rows: np.ndarray
    scores: sparse.csr_array
    confidence: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, labels: Labels, confidence: np.ndarray | None = None) -> "Source":
        given = labels.targets
        shape = len(labels), labels.classes.max(initial=0) + 1
        scores = sparse.csr_array((given.data, labels.classes[given.indices], given.indptr), shape=shape)
        return cls(name, labels.rows, scores, confidence)


@dataclass(frozen=True, eq=False)
class Knowledge:
    """It belongs to one pool's features, and numbers the classes as that pool's labels do."""

    names: Names | None = None
    sources: Sequence[Source] = ()
    memo: Memo = field(default_factory=Memo, init=False, repr=False)
    """Keeps results that people's labels do not change."""

    def __bool__(self) -> bool:
        return len(self.classes) > 0

    @cached_property
    def classes(self) -> np.ndarray:
        """Those that are named or predicted, ascending."""
        parts = [np.flatnonzero(np.bincount(source.scores.indices)) for source in self.sources]
        return np.unique(np.concatenate([*parts, self.names.classes if self.names else []])).astype(np.int64)

    def trainable(self, labels: Labels) -> bool:
        return labels.over(self.classes).trainable


NOTHING = Knowledge()
