"""Ridge regression of 0/1 targets, with leave-one-out scores in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workers.learning.labels import Labels
from workers.learning.linalg import spread_sample
from workers.learning.models.base import HeldOut
from workers.learning.rows import Index, spans

HELD_OUT = 5000


@dataclass(frozen=True)
class Ridge:
    columns: Callable[[Index], np.ndarray]
    labels: Labels
    gram: np.ndarray
    weights: np.ndarray
    details: Mapping[str, Any] = field(default_factory=dict)

    def scores(self, rows: Index) -> np.ndarray:
        return self.columns(rows) @ self.weights

    def held_out(self, limit: int = HELD_OUT) -> HeldOut:
        places = spread_sample(len(self.labels), limit)
        p = self.columns(self.labels.rows[places]).astype(np.float64)
        leverage = np.einsum("ij,ji->i", p, np.linalg.solve(self.gram, p.T))[:, None]
        scores = (p @ self.weights - leverage * self.labels.targets[places].toarray()) / (1 - leverage)
        return HeldOut(places, scores.astype(np.float32))


def fit_ridge(columns: Callable[[Index], np.ndarray], labels: Labels, penalty: float) -> Ridge:
    """Regress the labels on `columns(rows)`, with no intercept."""
    rank = columns(labels.rows[:1]).shape[1]
    gram, moments = penalty * np.eye(rank), np.zeros((rank, len(labels.classes)))
    for span in spans(len(labels), 8192):
        p = columns(labels.rows[span])
        gram += p.T @ p
        moments += (labels.targets[span].T @ p).T
    return Ridge(columns, labels, gram, np.linalg.solve(gram, moments).astype(np.float32))
