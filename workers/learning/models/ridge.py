"""Ridge regression of 0/1 targets, with leave-one-out scores in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workers.learning.labels import Labels
from workers.learning.linalg import spread_sample
from workers.learning.models.base import HeldOut
from workers.learning.rows import Index, spans

HELD_OUT = 2000

Columns = Callable[[Index], np.ndarray]


@dataclass(frozen=True)
class Ridge:
    columns: Columns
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


def with_intercept(columns: Columns) -> Columns:
    return lambda rows: np.pad(columns(rows), ((0, 0), (0, 1)), constant_values=0.5)


def fit_ridge(columns: Columns, labels: Labels, penalty: float | np.ndarray) -> Ridge:
    """Regress the labels on `columns(rows)`. A matrix as `penalty` charges wᵀ · penalty · w."""
    if np.ndim(penalty) == 0:
        penalty = penalty * np.eye(columns(labels.rows[:1]).shape[1])
    gram = np.array(penalty, np.float64)
    if labels.multi_label:
        # Single labels only compare scores; here each is held against 0.5, so its level matters.
        columns, gram = with_intercept(columns), np.pad(gram, (0, 1))
        gram[-1, -1] = 0.01
    moments = np.zeros((len(gram), len(labels.classes)))
    for span in spans(len(labels), 4096):
        p = columns(labels.rows[span]).astype(np.float64)
        gram += p.T @ p
        moments += (labels.targets[span].T @ p).T
    return Ridge(columns, labels, gram, np.linalg.solve(gram, moments).astype(np.float32))
