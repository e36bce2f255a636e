"""An answered audit, as the estimates read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from workers.learning.audit.guarantee import Plan
from workers.learning.labels import memberships

RARE = 0.1
"""A class is rare if it is less than this share of the largest."""


def rare(sizes: np.ndarray) -> np.ndarray:
    return (sizes > 0) & (sizes < RARE * sizes.max(initial=0))


@dataclass(frozen=True)
class Sample:
    """Labels are codes: indexes into `sets`. A wrong answer whose class has since been merged has a code of its own."""

    plan: Plan
    sets: Sequence[tuple[int, ...]]
    codes: np.ndarray
    """The frozen prediction of each row."""
    answers: np.ndarray
    """For each of `plan.audit`; -1 where it was skipped or not answered."""
    known: np.ndarray
    """By class: the items that people have labelled so, the audit's included."""

    @cached_property
    def correct(self) -> np.ndarray:
        return self.answers == self.codes[self.plan.audit]

    @cached_property
    def ranks(self) -> np.ndarray:
        return self.plan.ranks

    @cached_property
    def members(self) -> sparse.csr_array:
        return memberships(self.sets, len(self.known))

    # The rest is about the answered rows only.

    @cached_property
    def rows(self) -> np.ndarray:
        return self.plan.audit[self.answers >= 0]

    @cached_property
    def given(self) -> np.ndarray:
        return self.answers[self.answers >= 0]

    @cached_property
    def wrong(self) -> np.ndarray:
        return self.given != self.codes[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        """How many rows each stands for. The frame and the rest are sampled at different rates."""
        beyond = (self.ranks[self.rows] >= self.plan.frame).astype(np.int64)
        sizes = np.array([self.plan.frame, len(self.codes) - self.plan.frame])
        return sizes[beyond] / np.bincount(beyond, minlength=2)[beyond]

    @cached_property
    def predicted(self) -> sparse.csr_array:
        """(answered rows, classes), as are `actual` and `hits`."""
        return self.members[self.codes[self.rows]]

    @cached_property
    def actual(self) -> sparse.csr_array:
        return self.members[self.given]

    @cached_property
    def hits(self) -> sparse.csr_array:
        return self.predicted * self.actual

    def count(self, rows: np.ndarray) -> np.ndarray:
        """By class: how many of these rows are predicted to have it."""
        return np.bincount(self.codes[rows], minlength=len(self.sets)) @ self.members
