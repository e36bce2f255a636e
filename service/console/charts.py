"""The geometry of the charts. Templates draw them as SVG, and the style sheet colours them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from schemas.audits import Accuracy, HistoryPoint, Progress
from schemas.pools import ClassCount
from service.maps import Dot, Pick
from service.progress import SETTLED

COLOURS = 12
"""A class takes its colour from its place in the pool's list, so it keeps it as labels arrive."""
WIDTH, HEIGHT, MARGIN = 800, 520, 22
CAPTION = 18
"""Characters of a class name on the map."""


class Bar(NamedTuple):
    name: str
    labelled: int
    share: float
    length: float
    """Relative to the largest class."""
    colour: int


class Layer(NamedTuple):
    kind: str
    name: str | None
    colour: int | None
    path: str


class Caption(NamedTuple):
    x: int
    y: int
    text: str


@dataclass(frozen=True)
class Scatter:
    layers: list[Layer]
    captions: list[Caption]
    picks: list[Pick]
    labelled: int
    dots: int
    box: str = f"0 0 {WIDTH} {HEIGHT}"


@dataclass(frozen=True)
class History:
    """Places are percentages of the plot's width."""

    points: list[tuple[float, HistoryPoint]]
    audits: list[tuple[float, Accuracy]]
    ticks: list[tuple[float, int]]
    settled: float = SETTLED


def balance(counts: Sequence[ClassCount]) -> list[Bar]:
    """Largest class first."""
    sizes = [count.labelled for count in counts]
    total, most = max(sum(sizes), 1), max([*sizes, 1])
    bars = (
        Bar(count.name, size, size / total, size / most, place % COLOURS)
        for place, (count, size) in enumerate(zip(counts, sizes, strict=True))
    )
    return sorted(bars, key=lambda bar: -bar.labelled)


def _on_canvas(x: float, y: float) -> tuple[int, int]:
    return round(MARGIN + x * (WIDTH - 2 * MARGIN)), round(MARGIN + y * (HEIGHT - 2 * MARGIN))


def _captions(members: Mapping[str, list[tuple[int, int]]]) -> list[Caption]:
    """Name the largest classes where each is densest, leaving out a name that would cover another."""
    captions: list[Caption] = []
    for name in sorted(members, key=lambda name: -len(members[name]))[:COLOURS]:
        spots = np.array(members[name][:200])
        close = np.abs(spots[:, None] - spots).max(axis=2) < 50
        x, y = spots[close[close.sum(axis=1).argmax()]].mean(axis=0)
        text = name if len(name) <= CAPTION else name[: CAPTION - 1] + "…"
        half = 4 * len(text) + 4
        x = min(max(x, half), WIDTH - half)
        if all(abs(y - other.y) > 18 or abs(x - other.x) > half + 4 * len(other.text) for other in captions):
            captions.append(Caption(round(x), round(y), text))
    return captions


def scatter(dots: Sequence[Dot], picks: Sequence[Pick], names: Mapping[int, str]) -> Scatter:
    """One path for each kind and class: a line of no length with round ends is a dot, in a dozen bytes."""
    colours = {class_id: place % COLOURS for place, class_id in enumerate(names)}
    groups: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    members: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for dot in dots:
        spot = _on_canvas(dot.x, dot.y)
        groups[dot.kind, dot.class_id or 0].append(spot)
        if dot.class_id:
            members[names[dot.class_id]].append(spot)
    depth = ("unlabelled", "auto", "labelled").index
    layers = [
        Layer(
            kind,
            names.get(class_id),
            colours.get(class_id),
            "".join(f"M{x} {y}h0" for x, y in groups[kind, class_id]),
        )
        for kind, class_id in sorted(groups, key=lambda group: (depth(group[0]), group[1]))
    ]
    rings = [Pick(*_on_canvas(pick.x, pick.y), pick.id, pick.rank) for pick in picks]
    return Scatter(layers, _captions(members), rings, sum(dot.kind == "labelled" for dot in dots), len(dots))


def history(report: Progress) -> History | None:
    """The axis of labels is logarithmic, because a point is added each time they have grown by a share."""
    if not report.history:
        return None
    measured = [(run.labels_before, run.accuracy) for run in report.audits if run.accuracy]
    sizes = sorted({point.labels for point in report.history} | {labels for labels, _ in measured})
    span = math.log(sizes[-1] / sizes[0])

    def place(labels: int) -> float:
        return round(3 + 94 * math.log(labels / sizes[0]) / span, 2) if span else 50

    ticks: list[tuple[float, int]] = []
    for labels in reversed(sizes):
        if not ticks or ticks[-1][0] - place(labels) > 14:
            ticks.append((place(labels), labels))
    return History(
        [(place(point.labels), point) for point in report.history],
        [(place(labels), accuracy) for labels, accuracy in measured],
        ticks,
    )
