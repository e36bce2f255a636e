"""What every strategy is asked, and what it answers."""

from dataclasses import dataclass

import numpy as np

from workers.learning.features import Features
from workers.learning.features.terms import Terms
from workers.learning.knowledge import NOTHING, Knowledge
from workers.learning.labels import Labels
from workers.learning.numerics.rows import Progress, no_progress


@dataclass(frozen=True)
class Query:
    """Pick `size` rows among those that the mask `free` allows. The `leased` rows count as covered.

    `disagreement` is, for each labelled row, the share of its votes that lost. `terms` is given to the
    strategies that read them, in a pool with texts.
    """

    features: Features
    labels: Labels
    leased: np.ndarray
    free: np.ndarray
    size: int
    seed: int
    progress: Progress = no_progress
    disagreement: np.ndarray | None = None
    terms: Terms | None = None
    knowledge: Knowledge = NOTHING

    @property
    def covered(self) -> np.ndarray:
        """The rows that are labelled or about to be."""
        return np.union1d(self.labels.rows, self.leased).astype(np.int64)


@dataclass(frozen=True)
class Selection:
    """Distinct rows, best first, with finite scores. `strategy` is the one that really ran."""

    rows: np.ndarray
    scores: np.ndarray
    strategy: str
    notes: tuple[str, ...] = ()

    @classmethod
    def ranked(cls, rows: np.ndarray, strategy: str) -> "Selection":
        """Where gains have no common unit, a score only restates the rank."""
        return cls(rows, 1 - np.arange(len(rows)) / max(len(rows), 1), strategy)


@dataclass(frozen=True)
class NoOptions:
    """The options of a strategy that has none."""
