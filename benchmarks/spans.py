"""Spans: the words that it takes to learn them, beside a CRF; outside predictions, review, audits and speed.

    python -m benchmarks.spans DATA_FOLDER [--parts words,sources,review,promise,speed] [--sets A,B] [--seeds 3]

A set is `ner-NAME.jsonl.gz`, with a `text` and its `spans` on each line. Encoded words and the peer's curves are
cached in `build/benchmarks`. The command fails if a figure falls short of its floor.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks import span_speed
from benchmarks.datasets import table
from benchmarks.labels import calibration_error
from benchmarks.span_peer import WORD, Crf
from schemas.settings import settings
from service.loop.audits import risk_for
from service.tasks.spans import pack
from workers.encoders.words import encode_words
from workers.learning.audit import guarantee, verdict
from workers.learning.audit.sample import Sample, rare
from workers.learning.tagging import picking, tagger
from workers.learning.tagging.tagger import QUICK, Effort, Pool, Prediction
from workers.learning.tagging.words import Marks, Span, Words, within
from workers.pool_data.learners.spans import Tagging

SETS = "snips,ncbi-disease,crossner-music,wnut17"
KEPT_BACK = "wnut17"
"""No default was tuned on it, and it is no part of the mean."""
CACHE = Path("build/benchmarks")
POOL, ROUND, POINTS, MOST = 1500, 500, (1000, 2000, 3000), 12_000
Rank = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Texts:
    name: str
    texts: list[str]
    truth: list[list[Span]]
    model: str | None

    @classmethod
    def load(cls, folder: Path, name: str, model: str | None, size: int = POOL) -> "Texts":
        rows = list(
            map(json.loads, gzip.decompress((folder / f"ner-{name}.jsonl.gz").read_bytes()).splitlines())
        )
        rows = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))[:size]]
        classes = sorted({span["label"] for row in rows for span in row["spans"]})
        truth = [[(s["start"], s["end"], classes.index(s["label"])) for s in row["spans"]] for row in rows]
        return cls(name, [row["text"] for row in rows], truth, model)

    @cached_property
    def costs(self) -> np.ndarray:
        return np.array([len(WORD.findall(text)) for text in self.texts])

    @cached_property
    def pool(self) -> Pool:
        path = CACHE / f"words {self.name} {len(self.texts)} {str(self.model).replace('/', ' ')}.npz"
        if not path.exists():
            np.savez(path, *encode_words(self.texts, self.model))
        with np.load(path) as file:
            return Pool(Words(*file.values()))

    def marks(self, rows: np.ndarray) -> Marks:
        return Marks.of(rows, (self.truth[row] for row in rows))

    def rest(self, labelled: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.texts)), labelled)

    def f1(self, rows: np.ndarray, found: Sequence[Sequence[Span]]) -> float:
        pairs = [(set(self.truth[row]), set(spans)) for row, spans in zip(rows, found, strict=True)]
        return 200 * sum(len(a & b) for a, b in pairs) / max(sum(len(a) + len(b) for a, b in pairs), 1)

    def right(self, rows: np.ndarray, found: Sequence[Sequence[Span]]) -> np.ndarray:
        return np.array([set(self.truth[row]) == set(spans) for row, spans in zip(rows, found, strict=True)])

    def auto(self, labelled: np.ndarray, free: np.ndarray, seed: int) -> np.ndarray:
        labels = self.marks(labelled)
        model = tagger.train(self.pool, labels, QUICK) if self.pool.trainable(labels) else None
        return picking.worth_labelling(self.pool, model, labels.rows, free, 200, seed)

    def predict(self, labelled: np.ndarray, pool: Pool | None = None) -> Prediction:
        pool = pool or self.pool
        model = tagger.train(pool, self.marks(labelled), Effort.for_pool(self.costs.sum()))
        return model.predict(pool.corpus, self.rest(labelled))

    def rounds(self, rank: Rank, seed: int, most: int, step: int = ROUND) -> Iterator[tuple[int, np.ndarray]]:
        """The words to be spent by the end of each round, and the texts that are labelled then."""
        labelled = np.zeros(0, np.int64)
        for words in range(step, most + 1, step):
            ranked = rank(labelled, self.rest(labelled), 1000 * seed + words // step)
            labelled = np.append(
                labelled, ranked[: within(self.costs[ranked], words - self.costs[labelled].sum())]
            )
            yield words, labelled


def at_random(labelled: np.ndarray, free: np.ndarray, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(free)


def crf_curve(data: Texts, seed: int) -> list[float]:
    """F1 at each thousand words."""
    if not (path := CACHE / f"crf {data.name} {seed}.json").exists():
        crf, most = Crf(data.texts, data.truth), min(MOST, int(0.7 * data.costs.sum()))
        curve = [
            data.f1(rest := data.rest(labelled), crf.predict(labelled, rest))
            for words, labelled in data.rounds(crf.rank, seed, most)
            if words % 1000 == 0
        ]
        path.write_text(json.dumps(curve))
    return json.loads(path.read_text())


def random_curve(data: Texts, seeds: int, goal: float) -> list[float]:
    """The mean F1 at each thousand words, until it has passed the goal or spent twice our words."""
    curve, most = [], 2 * POINTS[-1]
    for points in zip(*(data.rounds(at_random, seed, most, 1000) for seed in range(seeds)), strict=True):
        curve.append(
            float(np.mean([data.f1(data.rest(rows), data.predict(rows).spans) for _, rows in points]))
        )
        if curve[-1] >= goal and len(curve) >= len(POINTS):
            break
    return curve


def times_the_words(curve: Sequence[float], goal: float) -> tuple[float, str]:
    """Those at which the curve first reaches the goal, over our last point's. One that never does gives a bound."""
    if max(curve) < goal:
        return (ratio := 1000 * len(curve) / POINTS[-1]), f"over {ratio:.1f}×"
    at = int(np.argmax(np.array(curve) >= goal))
    ratio = 1000 * (at + np.interp(goal, [[0, *curve][at], curve[at]], [0, 1])) / POINTS[-1]
    return float(ratio), f"{ratio:.1f}×"


def _three(values: Sequence[float] | np.ndarray) -> str:
    return " / ".join(f"{value:.1f}" for value in values[: len(POINTS)])


def words(sets: list[Texts], seeds: int, peers: bool) -> list[str]:
    rows, means, missed = [], [], []
    for data in sets:
        found = []
        for seed in range(seeds):
            for labelled in (
                own for spent, own in data.rounds(data.auto, seed, POINTS[-1]) if spent in POINTS
            ):
                rest, prediction = data.rest(labelled), data.predict(labelled)
                right = data.right(rest, prediction.spans)
                found.append(
                    (data.f1(rest, prediction.spans), 100 * calibration_error(prediction.confidence, right))
                )
        ours, errors = np.reshape(found, (seeds, len(POINTS), 2)).mean(axis=0).T
        rows.append([data.name, _three(ours), _three(errors)])
        means += [] if data.name == KEPT_BACK else [ours.mean()]
        if not peers:
            continue
        crf, blind = (
            np.mean([crf_curve(data, seed) for seed in range(seeds)], axis=0),
            random_curve(data, seeds, ours[-1]),
        )
        rows[-1] += [_three(crf), _three(blind)]
        for name, curve in (("the CRF", crf.tolist()), ("random picks", blind)):
            ratio, shown = times_the_words(curve, ours[-1])
            rows[-1].append(shown)
            missed += [f"{data.name}: {name} at {shown} the words"] * (ratio < 1.5)
        missed += [f"{data.name}: behind the CRF"] * bool((ours <= crf[: len(POINTS)]).any())
    header = [
        "Set",
        "Nextbatch",
        "Calibration error",
        "CRF",
        "Random picks",
        "The CRF's words",
        "Random's words",
    ]
    print(table(header[: len(rows[0])], rows) + (f"Mean F1: {np.mean(means):.1f}\n" if means else ""))
    return missed + ["the mean F1"] * bool(peers and len(means) >= 3 and np.mean(means) < 63)


def spoilt(data: Texts, row: int, share: float, rng: np.random.Generator) -> list[Span]:
    """Each span, with this chance, is left out, moved to other words, or given the class of another."""
    places, spans = [match.span() for match in WORD.finditer(data.texts[row])], []
    for start, end, class_ in data.truth[row]:
        fault = rng.integers(3) if rng.random() < share else None
        if fault == 1:
            start, end = places[rng.integers(len(places))]
        elif fault == 2 and (other := data.truth[rng.integers(len(data.truth))]):
            class_ = other[0][2]
        spans += [(start, end, class_)] * int(fault != 0)
    return spans


def useless(data: Texts, row: int, rng: np.random.Generator) -> list[Span]:
    """Another text's spans, at the same offsets."""
    return [span for span in data.truth[rng.integers(len(data.truth))] if span[1] <= len(data.texts[row])]


def sources(sets: list[Texts]) -> None:
    rows = []
    for data in sets:
        rng, every = np.random.default_rng(0), np.arange(len(data.texts))
        good = Marks.of(every, [spoilt(data, row, 0.25, rng) for row in every])
        bad = Marks.of(every, [useless(data, row, rng) for row in every])
        picked = dict(data.rounds(data.auto, 0, POINTS[-1]))
        cases = [
            {},
            {"good": good},
            {"good": good.take(every[::5])},
            {"bad": bad},
            {"good": good, "bad": bad},
        ]
        rows.append([data.name, data.f1(every, list(map(tuple, good.sets())))])
        for said in cases:
            pool = replace(data.pool, sources=said)
            sizes = (picked[POINTS[0]], picked[POINTS[-1]])
            rows[-1].append(_three([data.f1(data.rest(own), data.predict(own, pool).spans) for own in sizes]))
        pool, labels = replace(data.pool, sources={"good": good}), data.marks(picked[POINTS[-1]])
        estimate = tagger.train(pool, labels, QUICK).standing("good", labels)["accuracy"]
        rows[-1].append(
            _three([100 * estimate, 100 * data.right(every, list(map(tuple, good.sets()))).mean()])
        )
    header = [
        "Set",
        "The source",
        "Labels alone",
        "With it",
        "With a fifth of it",
        "With a useless one",
        "With both",
    ]
    print(table([*header, "Its accuracy: estimated / true"], rows))


def review(sets: list[Texts]) -> None:
    rows = []
    for data in sets:
        rng, labelled = np.random.default_rng(0), np.arange(400)
        given = [spoilt(data, row, 0.05, rng) for row in labelled]
        wrong = ~data.right(labelled, given)
        order = np.argsort(-picking.suspicions(data.pool, Marks.of(labelled, given)))
        rows.append([data.name, 100 * wrong.mean(), 100 * wrong[order[: wrong.sum()]].mean()])
    print(table(["Set", "Wrong labels, %", "Among as many of review's first, %"], rows))


def _audits(
    data: Texts, rest: np.ndarray, found: Prediction, known: Marks, precision: float, count: int
) -> Iterator:
    """For each of these audits: the coverage, whether the promise broke, and the figures of its spans."""
    right, classes = data.right(rest, found.spans), max(span[2] for spans in data.truth for span in spans) + 1
    of = [
        tuple(sorted({span[2] for span in spans}))
        for spans in (*found.spans, *(data.truth[row] for row in rest))
    ]
    number = {members: code for code, members in enumerate(dict.fromkeys(of))}
    codes, answers = np.array([number[members] for members in of]).reshape(2, -1)
    answers[~right & (answers == codes)] += len(number)
    sizes = np.bincount([c for spans in known.sets() for c in {span[2] for span in spans}], minlength=classes)
    dense = bool(
        rare(
            sizes + np.bincount([c for members in of[: len(rest)] for c in members], minlength=classes)
        ).any()
    )
    for seed in range(count):
        promise = guarantee.Promise(precision)
        plan = guarantee.plan(
            found.margin, found.confidence, promise, 400, risk_for(0), seed, rare_class=dense
        )
        audited = np.bincount([c for at in plan.audit for c in of[len(rest) + at]], minlength=classes)
        sample = Sample(plan, [*number] * 2, codes, answers[plan.audit], (sizes + audited).astype(float))
        taken = verdict.reach(sample, np.ones(len(rest), bool), precision, 0.1).proof.rows
        pairs = [(pack(found.spans[at]), pack(data.truth[rest[at]])) for at in plan.audit]
        figures = Tagging.measure(sample, pairs, list(range(classes)), complete=True).more["spans"]
        yield (
            len(taken) / (len(rest) - 400),
            bool(len(taken)) and right[taken].mean() < precision,
            figures["f1"],
        )


def promise(sets: list[Texts], seeds: int) -> None:
    rows = []
    for data in sets:
        models = [list(data.rounds(data.auto, seed, 8000, 1000))[-1][1] for seed in range(seeds)]
        frozen = [(data.rest(labelled), data.predict(labelled), data.marks(labelled)) for labelled in models]
        for precision in (0.9, 0.95):
            runs = [
                (
                    100 * coverage,
                    100 * broken,
                    100 * (f1["low"] <= actual <= f1["high"]),
                    100 * (f1["high"] - f1["low"]),
                )
                for rest, found, known in frozen
                for actual in [data.f1(rest, found.spans) / 100]
                for coverage, broken, f1 in _audits(data, rest, found, known, precision, 100 // seeds)
            ]
            right = 100 * np.mean([data.right(rest, found.spans).mean() for rest, found, _ in frozen])
            coverage = float(np.median([run[0] for run in runs]))
            rows.append([data.name, right, f"{precision:.0%}", coverage, *np.mean(runs, axis=0)[1:].tolist()])
    header = [
        "Set",
        "Texts right, %",
        "Promise",
        "Median coverage, %",
        "Broken, %",
        "F1 in its interval, %",
        "Its width",
    ]
    print(table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", default="words,sources,review,promise,speed")
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", help="another text model, or `lexical`; it is measured without the peers")
    parser.add_argument("--sentences", type=int, default=100_000, help="for the part `speed`")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    model = None if arguments.model == "lexical" else arguments.model or settings().text_model

    def load(size: int = POOL) -> list[Texts]:
        return [Texts.load(arguments.folder, name, model, size) for name in arguments.sets.split(",")]

    parts: dict[str, Callable[[], list[str] | None]] = {
        "words": lambda: words(load(), arguments.seeds, not arguments.model),
        "sources": lambda: sources(load()),
        "review": lambda: review(load()),
        "promise": lambda: promise([data for data in load(5000) if len(data.texts) > POOL], arguments.seeds),
        "speed": lambda: span_speed.measure(
            [
                (text, [(a, b, f"{data.name} {c}") for a, b, c in spans])
                for data in load(10**6)
                for text, spans in zip(data.texts, data.truth, strict=True)
            ],
            arguments.sentences,
        ),
    }
    if missed := [miss for part in arguments.parts.split(",") for miss in parts[part]() or ()]:
        raise SystemExit(f"Below the floor: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
