"""MRED, MV-BMAL and SEMAL, each beside its baselines: `python -m benchmarks.papers --data FOLDER`."""

import argparse
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks import dense_mred, peers
from benchmarks.datasets import ROUNDS, SEEDS, Dataset, blobs, load, plain_features, split, table
from benchmarks.files import timed
from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.learning.models import MODELS, mred, predict
from workers.learning.models.semal import Stages
from workers.learning.numerics.linalg import gaussian, squared_lengths, unit
from workers.learning.papers.aspects import sphered
from workers.learning.search import search
from workers.learning.simulation import pool_accuracy, simulate
from workers.learning.strategies import Query, Selection, select

Options = dict[str, Any]
Ranker = Callable[[np.ndarray, np.ndarray], np.ndarray]

NONE = np.empty(0, np.int64)
CONVEX = {"solver": "convex"}
MREDS: dict[str, tuple[str, Options]] = {
    "Random": ("random", {}),
    "γ = 0": ("mred", {"gamma": 0}),
    "Convex": ("mred", CONVEX),
    "MRED": ("mred", {}),
}
MV_BMALS: dict[str, tuple[str, Options]] = {
    "Random": ("random", {}),
    "The paper's settings": ("mv-bmal", {"shortlist": 0, "margin_weight": 0, "fuzzifier": 2}),
    "Top-k": ("mv-bmal", {"batch": "top-k"}),
    "No automatic labels": ("mv-bmal", {"auto_labels": False}),
    "MV-BMAL": ("mv-bmal", {}),
}
SEMALS = {
    "No stage": Stages(gsel=False, mal=False, cca=False),
    "Without GSEL": Stages(gsel=False),
    "Without MAL": Stages(mal=False),
    "Without CCA": Stages(cca=False),
    "SEMAL": Stages(),
}


def _with_mean(title: str, columns: list[str], rows: dict[str, list[float]]) -> str:
    lines = rows | {"Mean": list(np.mean(list(rows.values()), axis=0))} if len(rows) > 1 else rows
    return table([title, *columns], [[name, *values] for name, values in lines.items()])


def _batch(
    features: Features, labels: Labels, size: int, name: str, options: Options, seed: int = 0
) -> Selection:
    free = np.zeros(len(features), bool)
    free[labels.rows] = True
    return select(
        name, Query(features, labels, NONE, free if name == "review" else ~free, size, seed), options
    )


def faces(args: argparse.Namespace) -> str:
    """The MRED paper's Table II: 20 subsets of 10 rows a class, scored on the rows that were not picked."""
    (data,) = load(args.data, ["yale"]).values()
    sizes, runs = range(5, 51, 5), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = [rng.choice(np.flatnonzero(data.y == c), 10, replace=False) for c in np.unique(data.y)]
        subset = data.take(np.concatenate(rows))
        features, pixels, y = subset.features(), unit(np.hstack(list(subset.views.values()))), subset.y
        for size in sizes:
            for name, options in MREDS.values():
                picks = _batch(features, Labels.single([], []), size, name, options, seed).rows
                rest = np.setdiff1d(np.arange(len(y)), picks)
                svm = OneVsRestClassifier(SVC(kernel="linear", C=1000)).fit(pixels[picks], y[picks])
                runs.append(svm.score(pixels[rest], y[rest]))
            labels = Labels.single(picks, y[picks])
            runs.append(
                np.mean(
                    labels.classes[mred.fit(features, labels).scores(features[rest]).argmax(axis=1)]
                    == y[rest]
                )
            )
    scores = 100 * np.reshape(runs, (20, len(sizes), -1))
    cells = np.char.add(np.char.mod("%.1f ± ", scores.mean(axis=0)), np.char.mod("%.1f", scores.std(axis=0)))
    return table(
        ["Labels", *MREDS, "MRED, `mred` model"], [[k, *row] for k, row in zip(sizes, cells, strict=True)]
    )


def mred_pools(args: argparse.Namespace) -> str:
    """Pool accuracy over the rounds by the `graph` model, and that of every model on MRED's last round."""
    curves, finals = {}, {}
    for title, data in load(args.data).items():
        runs, ends = [], []
        for seed in SEEDS:
            pool = split(data, seed).pool
            features = pool.features()
            loop = partial(
                simulate, features, pool.truth, rounds=ROUNDS, size=data.batch, seed=seed, model="graph"
            )
            loops = [
                list(loop(name, options=options)) for name, options in MREDS.values() if options != CONVEX
            ]
            runs.append([[r.accuracy for r in rounds] for rounds in loops])
            ends.append([pool_accuracy(features, pool.truth, loops[-1][-1].labels, kind) for kind in MODELS])
        curves[title], finals[title] = (
            list(100 * np.mean(runs, axis=(0, 2))),
            list(100 * np.mean(ends, axis=0)),
        )
    strategies = [key for key, (_, options) in MREDS.items() if options != CONVEX]
    models = _with_mean("After ten rounds, %", [f"`{kind}`" for kind in MODELS], finals)
    return _with_mean("Pool accuracy, %", strategies, curves) + "\n" + models


def mv_bmal(args: argparse.Namespace) -> str:
    rows = {}
    for title, data in load(args.data, ["mfeat", "corel1k", "scene15"]).items():
        runs = []
        for seed in SEEDS:
            task = split(data, seed)
            loop = partial(
                simulate, task.pool.features(), task.pool.truth, rounds=ROUNDS, size=data.batch, model="graph"
            )
            ours = [
                [task.test_accuracy(r.labels.rows) for r in loop(name, options=options, seed=seed)]
                for name, options in MV_BMALS.values()
            ]
            runs.append([peers.run("badge", task, seed)[0], *ours])
        rows[title] = list(100 * np.mean(runs, axis=(0, 2)))
    return _with_mean("Test accuracy, %", ["BADGE", *MV_BMALS], rows)


def _one_svm(x: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    judged = np.concatenate([positive, negative])
    if len(negative):
        scores = SVC(C=10).fit(x[judged], np.arange(len(judged)) < len(positive)).decision_function(x)
    else:
        scores = -squared_lengths(x - x[positive].mean(axis=0))
    ranking = np.argsort(-scores)
    return ranking[~np.isin(ranking, judged)]


def _semal(features: Features, stages: Stages, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    return search(features, positive, negative, np.ones(len(features), bool), 60, stages)[0]


def _precision(rank: Ranker, y: np.ndarray, query: int) -> float:
    """In the top 60 after three rounds of 20 judgements. The positives found so far lead the list."""
    positive, negative = np.array([query]), NONE
    for _ in range(3):
        judged = rank(positive, negative)[:20]
        positive = np.concatenate([positive, judged[y[judged] == y[query]]])
        negative = np.concatenate([negative, judged[y[judged] != y[query]]])
    return float(np.mean(y[np.concatenate([positive, rank(positive, negative)])[:60]] == y[query]))


def semal(args: argparse.Namespace) -> str:
    rows = {}
    for title, data in load(args.data, ["corel1k", "scene15"]).items():
        features = data.features()
        rankers: list[Ranker] = [partial(_one_svm, plain_features(data, len(data.y)))]
        rankers += [partial(_semal, features, stages) for stages in SEMALS.values()]
        queries = np.random.default_rng(0).choice(len(data.y), 200, replace=False)
        rows[title] = [100 * float(np.mean([_precision(r, data.y, q) for q in queries])) for r in rankers]
    return _with_mean("Precision, %", ["One RBF SVM", *SEMALS], rows)


def dense(args: argparse.Namespace) -> str:
    """A first batch of 100 from 5,000 rows, kernel included."""
    data = next(iter(load(args.data, ["usps"]).values()))
    data = data.take(np.arange(min(5000, len(data.y))))
    features, empty = data.features(), Labels.single([], [])

    def printed() -> None:
        x = sphered(features.x[:].astype(np.float64))
        dense_mred.algorithm_1(
            dense_mred.deformed_kernel(gaussian(x, x, 1 / mred.DEFAULT.width), x, 0.1, 5), 1.0, 20
        )

    def ours(solver: str) -> None:
        _batch(Features(features.basis, features.arrays), empty, 100, "mred", {"solver": solver})

    times = {
        "Algorithm 1 on dense matrices, 20 steps": timed(printed),
        "Convex solver": timed(partial(ours, "convex")),
        "Sequential solver": timed(partial(ours, "sequential")),
        "Sequential solver, preparing the pool too": timed(
            lambda: _batch(data.features(), empty, 100, "mred", {})
        ),
    }
    slowest = next(iter(times.values()))[1]
    lines = [
        [name, f"{wall:.2f}", f"{cpu:.2f}", f"{slowest / cpu:.0f}×"] for name, (wall, cpu) in times.items()
    ]
    return table([f"{len(data.y):,} items", "Seconds", "CPU seconds", "Faster by, in CPU time"], lines)


def _large_pool(data: Dataset, known: int) -> str:
    features, labels = data.features(), Labels.single(np.arange(known), data.y[:known])
    hit = labels.codes == labels.codes[0]
    everything = np.ones(len(features), bool)
    batch = partial(_batch, features, labels)
    work: dict[str, Callable[[], object]] = {
        "`mred`, batch of 100": partial(batch, 100, "mred", {}),
        "`mred`, convex, batch of 100": partial(batch, 100, "mred", CONVEX),
        "`mv-bmal`, batch of 100": partial(batch, 100, "mv-bmal", {}),
        "`review`, batch of 100": partial(batch, 100, "review", {}),
        "`mred`, batch of 5,000": partial(batch, 5000, "mred", {}),
        "`mv-bmal`, batch of 5,000": partial(batch, 5000, "mv-bmal", {}),
        "Search": partial(search, features, labels.rows[hit][:30], labels.rows[~hit][:30], everything, 100),
    }
    work |= {
        f"`{k}` model, every item": partial(predict, k, features, labels)
        for k in ("semal", "mv-bmal", "mred")
    }
    for warm_up in ("mred", "mv-bmal"):
        batch(1, warm_up, {})
    lines = []
    for name, call in work.items():
        tracemalloc.start()
        lines.append([name, *timed(call), tracemalloc.get_traced_memory()[1] >> 20])
        tracemalloc.stop()
    title = f"{len(features):,} items, {len(labels.classes)} classes, {known:,} labels"
    return table([title, "Seconds", "CPU seconds", "MiB beyond the features"], lines)


def speed(args: argparse.Namespace) -> str:
    """Synthetic pools of 384 columns: one with few classes and labels, and a tenth as large with many."""
    few = _large_pool(blobs(args.rows, 384, 20, spread=3), 500)
    return few + "\n" + _large_pool(blobs(args.rows // 10, 384, 500, spread=3), args.rows // 20)


PARTS = {
    "faces": faces,
    "mred": mred_pools,
    "mv-bmal": mv_bmal,
    "semal": semal,
    "dense": dense,
    "speed": speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of .npz files (default: scikit-learn's digits)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the size of the pool for `speed`")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")
    for part in args.parts:
        print(PARTS[part](args), flush=True)


if __name__ == "__main__":
    main()
