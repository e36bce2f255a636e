"""A series of samples, judged by the labels as they are now. Arrays are by row.

No verdict is ever stored, so none can outlive a correction. Whatever the samples cannot speak for counts against
the claim: an unread item that was not in all their frames, and a drawn one without an answer.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from service.loop.recall import bound
from service.loop.recall.bound import Sample

_OFFERS = 2
"""An item that is still skipped after so many is taken as one that nobody can label."""


@dataclass(frozen=True)
class Answers:
    """What people have said of one class. A deleted item is under none of the first three masks."""

    positive: np.ndarray
    negative: np.ndarray
    unread: np.ndarray
    skipped: np.ndarray
    """Of the unread."""
    replaced: np.ndarray
    """Given other content since the series began."""

    @property
    def found(self) -> int:
        return int(np.count_nonzero(self.positive))


@dataclass(frozen=True)
class ToRead:
    """What the claim still takes, if none of it turns out positive."""

    doubtful: np.ndarray
    """Rows that must be read, since no sample speaks for them."""
    draws: int
    stake: int

    @property
    def labels(self) -> int:
        return len(self.doubtful) + self.draws


@dataclass(frozen=True)
class Series:
    """Each frame is the one before, less what has been drawn, labelled, deleted or replaced."""

    samples: list[Sample]
    class_ids: list[int]
    """For which each sample was drawn."""
    frames: np.ndarray
    """How many of the frames held the row."""
    drawn: np.ndarray
    """From the last of those."""
    offers: np.ndarray
    """How many of the series' batches held the row, up to _OFFERS."""

    @classmethod
    def empty(cls, rows: int = 0) -> Self:
        return cls([], [], np.zeros(rows, np.int32), np.zeros(rows, bool), np.zeros(rows, np.int8))

    def arrays(self, rows: int = 0) -> dict[str, np.ndarray]:
        """With at least so many rows."""
        own = {"frames": self.frames, "drawn": self.drawn, "offers": self.offers}
        return {name: np.pad(array, (0, max(rows - len(array), 0))) for name, array in own.items()}


@dataclass(frozen=True)
class Standing:
    """A series, and the answers for the class that `class_ids` have become."""

    series: Series
    answers: Answers
    class_ids: Collection[int]

    def samples(self) -> list[tuple[int, Sample]]:
        """Those drawn for the class, with their places in the series and their outcomes."""
        series, answers, count = self.series, self.answers, len(self.series.samples) + 1
        positive, negative = answers.positive & ~answers.replaced, answers.negative & ~answers.replaced
        hits = np.bincount(series.frames[series.drawn & ~negative], minlength=count)
        unsure = np.bincount(series.frames[series.drawn & ~negative & ~positive], minlength=count)
        known = np.bincount(series.frames[positive], minlength=count)[::-1].cumsum()[::-1] + unsure
        return [
            (place, replace(sample, hits=int(hits[place + 1]), known=int(known[place + 1])))
            for place, sample in enumerate(series.samples)
            if sample.drawn and series.class_ids[place] in self.class_ids
        ]

    def rest(self, count: int | None = None) -> np.ndarray:
        """The unread items for which the first `count` samples speak; by default, all samples."""
        series, count = self.series, len(self.series.samples) if count is None else count
        if not count:
            return self.answers.unread
        undrawn = (series.frames > count) | ((series.frames == count) & ~series.drawn)
        return self.answers.unread & ~self.answers.replaced & undrawn

    def most_missed(self) -> int:
        """The upper confidence bound. It holds at every sample at once, so one that is under way can be left out."""
        samples, unread = self.samples(), int(np.count_nonzero(self.answers.unread))
        most = unread
        for last, (place, _) in list(enumerate(samples))[-3:]:
            rest = int(np.count_nonzero(self.rest(place + 1)))
            most = min(most, unread - rest + bound.most_hidden([one for _, one in samples[: last + 1]], rest))
        return most

    def plan(self, target: float) -> ToRead:
        answers, stake = self.answers, bound.too_many(self.answers.found, target)
        if self.most_missed() < stake:
            return ToRead(np.empty(0, np.int64), 0, stake)
        rest = self.rest()
        doubtful = answers.unread & ~rest
        hopeless = doubtful & answers.skipped & (self.series.offers >= _OFFERS)
        if (count := int(np.count_nonzero(hopeless))) < stake:
            doubtful, stake = doubtful & ~hopeless, stake - count
        hoped = replace(self, answers=replace(answers, negative=answers.negative | doubtful)).samples()
        draws = bound.to_draw([sample for _, sample in hoped], int(np.count_nonzero(rest)), stake)
        rows = np.flatnonzero(doubtful)
        return ToRead(rows[np.argsort(self.series.offers[rows], kind="stable")], draws, stake)

    def to_continue(self, target: float) -> Self:
        """This, or a new series once reading what has arrived would alone cost more than beginning again."""
        answers, unread = self.answers, int(np.count_nonzero(self.answers.unread))
        arrived = np.count_nonzero(answers.unread & ((self.series.frames == 0) | answers.replaced))
        anew = bound.to_draw([], unread, stake := bound.too_many(answers.found, target))
        if self.series.samples and (arrived <= anew or self.most_missed() < stake):
            return self
        begun = replace(answers, replaced=np.zeros_like(answers.replaced))
        return replace(self, series=Series.empty(len(answers.unread)), answers=begun)

    def draw(
        self, class_id: int, target: float, size: int, leased: np.ndarray, rng: np.random.Generator
    ) -> tuple[Series, np.ndarray]:
        """The series with one more sample, and at most `size` rows to offer for it.

        A row under the mask `leased` is drawn like any other, but is not offered twice.
        """
        plan, rest = self.plan(target), self.rest()
        doubtful = plan.doubtful[~leased[plan.doubtful]][:size]
        frame = np.flatnonzero(rest)
        picked = rng.choice(frame, min(plan.draws, size - len(doubtful)), replace=False)
        rows = np.concatenate([doubtful, picked[~leased[picked]]])
        series = Series(
            [*self.series.samples, Sample(len(frame), len(picked), plan.stake)],
            [*self.series.class_ids, class_id],
            **self.series.arrays(),
        )
        series.frames[frame] += 1
        series.drawn[picked] = True
        series.offers[rows] += series.offers[rows] < _OFFERS
        return series, rows
