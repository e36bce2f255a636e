"""What class names and an LLM's labels are worth: `python -m benchmarks.knowledge --data FOLDER`.

Texts go through the service's own encoders, and their vectors are cached in `--out`.
"""

import argparse
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import raw
from benchmarks.datasets import Dataset, other_classes, table
from schemas.settings import settings
from service.loop.audits import risk_for
from workers.encoders.columns import column_views, fit_columns
from workers.encoders.text import embed_texts
from workers.learning.audit import guarantee
from workers.learning.audit.freezing import freeze
from workers.learning.audit.sample import Sample
from workers.learning.audit.verdict import reach
from workers.learning.features import Features, embed
from workers.learning.knowledge import NOTHING, Knowledge, Names, Source, readable
from workers.learning.labels import Labels
from workers.learning.models import predict, train
from workers.learning.numerics.linalg import softmax, unit
from workers.learning.simulation import picks, pool_accuracy
from workers.learning.strategies import Query
from workers.learning.strategies.asking import worth_asking

BATCH = 50
ACCURACY, CLASS_LOSS, AUDITS = 0.95, 0.1, 100
NO_LABELS = Labels.single([], [])


@dataclass(frozen=True)
class Texts:
    data: Dataset
    classes: list[str]
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, out: Path, name: str, texts: list[str], labels: Sequence[str]) -> "Texts":
        columns = fit_columns(cells := pa.table({"text": texts}))
        classes, y = np.unique(labels, return_inverse=True)
        views = column_views(columns, cells) | raw.embedding(out, name, texts)
        return cls(Dataset(views, y), classes.tolist(), columns)

    @cached_property
    def features(self) -> Features:
        return self.data.features()

    def names(self, names: Sequence[str]) -> Names:
        texts = [readable(name) for name in names]
        views = column_views(self.columns, pa.table({"text": texts}))
        views["embedding"] = embed_texts(texts, settings().text_model)
        arrays = embed(
            self.features.basis, lambda rows: {k: v[rows] for k, v in views.items()}, 0, len(texts)
        )
        return Names(np.arange(len(texts)), arrays)

    def labelled(self, knowledge: Knowledge, count: int, seed: int) -> list[Labels]:
        """The labels before any batch, and after each."""
        loop = {"rounds": count // BATCH, "size": BATCH, "seed": seed, "knowledge": knowledge}
        return [NO_LABELS, *(picks(self.features, self.data.truth, "auto", **loop) if count else ())]

    def curve(self, knowledge: Knowledge, counts: Sequence[int], seeds: Sequence[int]) -> np.ndarray:
        """Pool accuracy in percent at each count of labels, which `auto` picks."""
        runs = (self.labelled(knowledge, max(counts), seed) for seed in seeds)
        scored = [
            [
                pool_accuracy(self.features, self.data.truth, run[n // BATCH], "auto", knowledge)
                for n in counts
            ]
            for run in runs
        ]
        return 100 * np.mean(scored, axis=0)


def banking(args: argparse.Namespace) -> Texts:
    file = raw.read(args.data / "banking77.csv", 4000, shuffled=True)
    return Texts.of(args.out, "banking77", file.texts, file.labels)


def stance(args: argparse.Namespace) -> tuple[Texts, Source]:
    with gzip.open(args.data / "llm-stance.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    pool = Texts.of(args.out, "stance", [row["text"] for row in rows], [row["truth"] for row in rows])
    said = Labels.single(np.arange(len(rows)), [pool.classes.index(row["llm"]) for row in rows])
    return pool, Source.of("llm", said, np.array([row["confidence"] for row in rows], float))


def _source(said: np.ndarray, rows: np.ndarray | None = None) -> Source:
    rows = np.arange(len(said)) if rows is None else rows
    return Source.of("llm", Labels.single(rows, said[rows]))


def _simulated(pool: Texts, errors: str, seed: int) -> np.ndarray:
    """An LLM that is 80% right. Its errors fall at random, or on the texts that look most like another class,
    which they then get: those a model learns.
    """
    rng, y, classes = np.random.default_rng(seed), pool.data.y, len(pool.classes)
    wrong, other = rng.random(len(y)), other_classes(y, classes, rng)
    if errors == "look-alike":
        x, own = unit(pool.features.x[:]), np.eye(classes, dtype=bool)[y]
        chances = softmax(x @ unit(own.T @ x).T / 0.1)
        other = (np.where(own, -np.inf, np.log(chances)) + rng.gumbel(size=own.shape)).argmax(axis=1)
        wrong = wrong / (1 - chances[own] + 1e-6)
    return np.where(wrong < np.quantile(wrong, 0.2), other, y)


def names(args: argparse.Namespace) -> str:
    pool, counts = banking(args), (0, 50, 100, 200, 400)
    runs = {"Labels alone": NOTHING, "With the class names": Knowledge(pool.names(pool.classes))}
    lines = [[title, *pool.curve(knowledge, counts, args.seeds)] for title, knowledge in runs.items()]
    return table(["banking77: pool accuracy, %", *(f"{n} labels" for n in counts)], lines)


def harm(args: argparse.Namespace) -> str:
    """A misleading source gives every item of a class the same wrong one."""
    counts, columns = (100, 200, 400), []
    pools = {"banking77": banking(args), "llm-stance": stance(args)[0]}
    for pool in pools.values():
        y, classes = pool.data.y, len(pool.classes)
        runs = {
            "Labels alone": NOTHING,
            "Meaningless names": Knowledge(pool.names([f"class {n}" for n in range(classes)])),
            "Names of other classes": Knowledge(pool.names(np.roll(pool.classes, 1).tolist())),
            "A random source": Knowledge(sources=[_source(np.random.default_rng(0).permutation(y))]),
            "A misleading source": Knowledge(sources=[_source((y + 1) % classes)]),
        }
        columns.append([pool.curve(knowledge, counts, args.seeds) for knowledge in runs.values()])
    lines = [[title, *row] for title, row in zip(runs, np.hstack(columns), strict=True)]
    return table(["Pool accuracy, %", *(f"{name}, {n}" for name in pools for n in counts)], lines)


def llm(args: argparse.Namespace) -> str:
    (pool, source), counts = stance(args), (0, 50, 100, 200, 400)
    runs = {"Labels alone": NOTHING, "With the LLM's labels": Knowledge(sources=[source])}
    lines = [[title, *pool.curve(knowledge, counts, args.seeds)] for title, knowledge in runs.items()]
    return table(["llm-stance: pool accuracy, %", *(f"{n} labels" for n in counts)], lines)


def estimates(args: argparse.Namespace) -> str:
    """Of a source's accuracy, from labels that were picked where it is doubtful."""
    (texts, real), intents, lines = stance(args), banking(args), []
    runs = {"llm-stance, GPT-4o": (texts, real)}
    for errors in ("random", "look-alike"):
        runs[f"banking77, simulated, {errors} errors"] = intents, _source(_simulated(intents, errors, 0))
    for title, (pool, source) in runs.items():
        knowledge, found = Knowledge(sources=[source]), []
        for seed in args.seeds:
            rounds = pool.labelled(knowledge, 400, seed)
            for labels in (rounds[2], rounds[8]):
                standing = train("auto", pool.features, labels, knowledge).details["sources"]["llm"]
                found += [standing["agreed"] / standing["compared"], standing["accuracy"]]
        truth = np.mean(source.scores.argmax(axis=1) == pool.data.y)
        lines.append([title, 100 * truth, *(100 * np.reshape(found, (-1, 4)).mean(axis=0))])
    return table(
        ["Accuracy, %", "True", "100 labels: agreed", "Estimated", "400: agreed", "Estimated"], lines
    )


def spared(args: argparse.Namespace) -> str:
    """The share of all items that get an automatic label, under a promise about the whole export."""
    (pool, source), lines = stance(args), []
    knowledge, y = Knowledge(sources=[source]), pool.data.y
    promise = guarantee.Promise.of("accuracy", ACCURACY, len(y), 0)
    sets = [(c,) for c in range(len(pool.classes))]
    for count in (0, 100, 400):
        runs = []
        for seed in args.seeds:
            labels = pool.labelled(knowledge, count, seed)[-1]
            rest = np.setdiff1d(np.arange(len(y)), labels.rows)
            frozen = freeze("auto", pool.features, labels, rest, knowledge=knowledge)
            least = guarantee.smallest_audit(len(rest), promise, risk_for(0), len(rest))
            size = guarantee.fitting_size(len(rest), least or 0)
            for draw in range(seed * AUDITS, (seed + 1) * AUDITS):
                plan = guarantee.plan(frozen.margin, frozen.confidence, promise, size, risk_for(0), draw)
                answers = y[rest[plan.audit]]
                known = np.bincount(np.append(labels.codes, answers), minlength=len(sets))
                sample = Sample(plan, sets, frozen.codes, answers, known)
                rows = reach(sample, np.ones(len(rest), bool), ACCURACY, CLASS_LOSS).proof.rows
                runs.append((len(rows) / len(y), np.sum(frozen.codes[rows] != y[rest[rows]]) / len(y)))
        share, wrong = np.transpose(runs)
        broken = np.mean(wrong > 1 - ACCURACY)
        lines.append([count, size, *(100 * np.array([share.mean(), 1 - wrong.mean(), broken]))])
    return table(
        ["Labels first", "Audit", "Spared, %", "The export's accuracy, %", "Promise broken, %"], lines
    )


def _calls(pool: Texts, said: np.ndarray, named: Names | None, ranked: bool, seed: int) -> float:
    """The share of the pool to ask about, until suggestions are as often right as the LLM. No person labels."""
    y, asked, last = pool.data.y, np.empty(0, np.int64), (0, 0.0)
    order, goal = np.random.default_rng(seed).permutation(len(y)), np.mean(said == y)
    knowledge = Knowledge(named)
    while len(asked) < len(y):
        size = max(BATCH, len(asked) // 4)
        query = Query(
            pool.features, NO_LABELS, asked[:0], np.ones(len(y), bool), size, seed, knowledge=knowledge
        )
        more = worth_asking(query, "llm").rows if ranked else order[len(asked) :][:size]
        if not len(more):
            break
        knowledge = Knowledge(named, [_source(said, asked := np.union1d(asked, more))])
        now = len(asked), np.mean(predict("auto", pool.features, NO_LABELS, knowledge=knowledge).codes == y)
        if now[1] >= goal:
            return float(np.interp(goal, [last[1], now[1]], [last[0], now[0]])) / len(y)
        last = now
    return 1.0


def ask(args: argparse.Namespace) -> str:
    pool, lines = banking(args), []
    for errors in ("random", "look-alike"):
        for title, named in (("Yes", pool.names(pool.classes)), ("No", None)):
            runs = [
                [
                    _calls(pool, _simulated(pool, errors, seed), named, ranked, seed)
                    for ranked in (False, True)
                ]
                for seed in args.seeds
            ]
            lines.append([errors, title, *(100 * np.mean(runs, axis=0))])
    return table(["The LLM's errors", "Class names", "Calls in random order, %", "Ranked, %"], lines)


PARTS = {part.__name__: part for part in (names, harm, llm, estimates, spared, ask)}


if __name__ == "__main__":
    raw.run(__doc__, PARTS)
