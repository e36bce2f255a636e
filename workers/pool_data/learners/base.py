"""What jobs ask of a task's way of learning. Items are positions in a snapshot, and labels are as stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from schemas.problem import Refusal
from service.catalog.predictions import Guess, Predictions
from workers.attempt import Attempt
from workers.learning.audit.quality import Interval
from workers.learning.audit.sample import Sample
from workers.learning.numerics.rows import Progress
from workers.learning.strategies import Query, Selection
from workers.pool_data.outsiders import Outsiders
from workers.pool_data.snapshots import Snapshot

CONFUSIONS = 10


class Model(Protocol):
    @property
    def class_ids(self) -> list[int]: ...

    @property
    def details(self) -> dict[str, Any]: ...

    def on_pool(self, snapshot: Snapshot, progress: Progress) -> Predictions:
        """By row, for every item of the snapshot that it was trained on."""

    def guesses(self, items: Outsiders, stored: Predictions) -> Iterable[tuple[str, Guess | None]]:
        """With the id of each readable item. `stored` is what the pool suggests for its own."""


@dataclass(frozen=True)
class Measured:
    """An audit's estimates by class number, and `more` for the run's record."""

    precisions: dict[int, Interval]
    recalls: dict[int, Interval]
    more: dict[str, Any]


class Learner(ABC):
    needs: ClassVar[str]
    """What a model needs, and how to get it."""
    weighs_annotators: ClassVar[bool]
    """Whether a label is no more than its classes, as `learning.crowd` takes it to be."""

    def __init__(self, attempt: Attempt, snapshot: Snapshot) -> None:
        self.attempt, self.snapshot = attempt, snapshot

    @property
    @abstractmethod
    def trainable(self) -> bool: ...

    def require_trainable(self) -> None:
        if not self.trainable:
            raise Refusal(self.needs, "too_few_classes")

    @abstractmethod
    def train(self, kind: str, weights: np.ndarray | None) -> Model:
        """`weights` has one for each of the snapshot's labels."""

    @abstractmethod
    def select(self, strategy: str, query: Query, options: Mapping[str, Any]) -> Selection: ...

    @abstractmethod
    def worth_asking(self, query: Query, source: str) -> Selection: ...

    @abstractmethod
    def quick_guesses(self, positions: np.ndarray) -> Predictions:
        """In their order, by a model that is quick enough to stand in for one batch. Empty if there is none."""

    @abstractmethod
    def affords_freezing(self, positions: np.ndarray) -> bool:
        """Whether `freeze` is worth its time, where the model's stored predictions are current."""

    @abstractmethod
    def freeze(self, positions: np.ndarray, progress: Progress) -> tuple[Predictions, np.ndarray]:
        """Predictions for an audit of these ascending positions, and margins that rise with their safety."""

    @staticmethod
    @abstractmethod
    def changed(labels: Sequence[str], before: np.ndarray, after: np.ndarray) -> float:
        """The share of what was predicted that has changed, given the same items' places in `labels`."""

    @staticmethod
    @abstractmethod
    def measure(
        sample: Sample, pairs: Sequence[tuple[str, str]], class_ids: list[int], *, complete: bool
    ) -> Measured:
        """`pairs` has the prediction and the answer of each answered item. Only a `complete` audit gives shares."""
