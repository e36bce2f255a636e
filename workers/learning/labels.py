"""What is known about a pool's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse


def memberships(sets: Sequence[tuple[int, ...]], classes: int) -> sparse.csr_array:
    """(len(sets), classes): 1 where the set has the class."""
    columns = np.array([c for members in sets for c in members], np.int64)
    starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(len(sets), classes))


@dataclass(frozen=True)
class Labels:
    """Row `rows[i]` has the classes `sets[codes[i]]`. Rows ascend; only a multi-label set may be empty.

    `weights`, above 0 and up to 1, say how much each label counts. Ridge regression and trees follow them.
    `unlabelled` are classes that get a column although no row has them.
    """

    rows: np.ndarray
    codes: np.ndarray
    sets: Sequence[tuple[int, ...]]
    multi_label: bool = False
    weights: np.ndarray | None = None
    unlabelled: tuple[int, ...] = ()

    @classmethod
    def single(cls, rows: Sequence[int] | np.ndarray, y: Sequence[int] | np.ndarray) -> "Labels":
        """One class a row; the rows may come in any order."""
        positions, codes = np.asarray(rows, np.int64), np.asarray(y, np.int64)
        order = np.argsort(positions)
        return cls(positions[order], codes[order], [(c,) for c in range(codes.max(initial=-1) + 1)])

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> "Labels":
        """The labels at ascending places in `rows`, or under a mask over them."""
        return replace(self, rows=self.rows[index], codes=self.codes[index], weights=self.trust[index])

    def over(self, classes: np.ndarray) -> "Labels":
        """The same labels, with a column for each of these classes too."""
        more = np.setdiff1d(classes, self.classes).tolist()
        return replace(self, unlabelled=(*self.unlabelled, *more)) if more else self

    @cached_property
    def trust(self) -> np.ndarray:
        """The `weights`, or 1 for each label."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def in_turns(self, places: np.ndarray | None = None) -> np.ndarray:
        """The places, or all, shuffled so that classes take turns: the first few hold even the rare ones."""
        places = np.random.default_rng(0).permutation(np.arange(len(self)) if places is None else places)
        places = places[np.argsort(self.codes[places], kind="stable")]
        codes = self.codes[places]
        return places[np.argsort(np.arange(len(places)) - np.searchsorted(codes, codes), kind="stable")]

    @cached_property
    def classes(self) -> np.ndarray:
        """Ascending. Columns of `targets` and of all scores follow it."""
        given = [c for code in np.unique(self.codes) for c in self.sets[code]]
        return np.unique(np.array([*given, *self.unlabelled], np.int64))

    @cached_property
    def targets(self) -> sparse.csr_array:
        """(labelled rows, len(classes)): 1 where the row has the class."""
        used, inverse = np.unique(self.codes, return_inverse=True)
        by_set = memberships([self.sets[code] for code in used], self.classes.max(initial=-1) + 1)
        return by_set[:, self.classes][inverse]

    @cached_property
    def fewest(self) -> np.ndarray:
        """For each label, how many labels have its rarest class. An empty set counts as a class."""
        counts = np.zeros(self.classes.max(initial=0) + 1)
        counts[self.classes] = self.targets.sum(axis=0)
        used, inverse, times = np.unique(self.codes, return_inverse=True, return_counts=True)
        fewest = [
            min((counts[c] for c in self.sets[code]), default=n) for code, n in zip(used, times, strict=True)
        ]
        return np.array(fewest)[inverse]

    @property
    def trainable(self) -> bool:
        return len(self) + len(self.unlabelled) > 0 if self.multi_label else len(self.classes) >= 2
