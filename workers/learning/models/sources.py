"""An outside source's predictions, as chances that are looked up by an item's content."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logit

from workers.learning.features import Features, Points
from workers.learning.knowledge import Source
from workers.learning.labels import Labels
from workers.learning.models.base import set_codes


@dataclass(frozen=True)
class Said:
    """Copies of an item share one row: the mean of what was said of them."""

    fingerprints: np.ndarray
    """Ascending."""
    rows: np.ndarray
    """A row of the pool with each fingerprint."""
    chances: sparse.csr_array
    """A column for each class number."""
    sureness: np.ndarray
    """How far the source's confidence is above its usual, in standard deviations of the log odds."""

    def find(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The places of the points that the source spoke of, and its row for each."""
        wanted = points["fingerprint"]
        at = np.searchsorted(self.fingerprints, wanted).clip(max=len(self.fingerprints) - 1)
        found = np.flatnonzero(self.fingerprints[at] == wanted)
        return found, at[found]

    def labels(self, at: np.ndarray, multi_label: bool) -> Labels:
        """Some of its rows, as if they were people's labels."""
        at = at[np.argsort(self.rows[at])]
        chances = self.chances[at].toarray()
        if not multi_label:
            return Labels.single(self.rows[at], chances.argmax(axis=1))
        sets: dict[tuple[int, ...], int] = {}
        codes = set_codes(chances >= 0.5, np.arange(chances.shape[1]), sets)
        return Labels(self.rows[at], codes, list(sets), multi_label)


def _chances(scores: sparse.csr_array, multi_label: bool) -> sparse.csr_array:
    """An item has one class, so what its scores leave open goes to the classes that they name."""
    total = scores.sum(axis=1)
    shares = np.ones_like(total) if multi_label else 1 / np.where(total > 0, total, 1)
    values = (scores.data * np.repeat(shares, np.diff(scores.indptr))).astype(np.float32)
    return sparse.csr_array((values, scores.indices, scores.indptr), shape=scores.shape)


def _sureness(source: Source, chances: sparse.csr_array, multi_label: bool) -> np.ndarray:
    """Sources differ in how they use the scale, so only an item's standing among the others counts."""
    confidence = np.full(len(source.rows), np.nan) if source.confidence is None else source.confidence
    if not multi_label:
        top = source.scores.max(axis=1).toarray()
        lone = np.diff(chances.indptr) == 1
        scored = np.where(lone, np.where(top == 1, np.nan, top), chances.max(axis=1).toarray())
        confidence = np.where(np.isnan(confidence), scored, confidence)
    odds, given = logit(confidence.clip(0.02, 0.98)), ~np.isnan(confidence)
    if not given.any():
        return np.zeros(len(odds))
    return np.nan_to_num((odds - odds[given].mean()) / (odds[given].std() + 0.01)).clip(-2.5, 2.5)


def read(features: Features, source: Source, width: int, multi_label: bool) -> Said | None:
    """None if the source says nothing."""
    chances = _chances(source.scores, multi_label)
    chances.resize(len(source.rows), width)
    spoken = np.arange(len(source.rows)) if multi_label else np.flatnonzero(chances.sum(axis=1) > 0)
    if not len(spoken):
        return None
    fingerprints, first, group, counts = np.unique(
        features.arrays["fingerprint"][source.rows[spoken]],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    mean = sparse.csr_array(
        (1 / counts[group].astype(np.float32), (group, spoken)), shape=(len(counts), len(source.rows))
    )
    sureness = (mean @ _sureness(source, chances, multi_label)).astype(np.float32)
    return Said(fingerprints, source.rows[spoken[first]], mean @ chances, sureness)
