"""Fits the weights in `workers/learning/models/outlook.py`: `python -m benchmarks.confidence --data FOLDER`.

It labels many pools in several ways, and tests the fit on each family of data sets after leaving that family out.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import raw
from benchmarks.datasets import POOL, TEN, Dataset, blobs, load, other_classes, table
from benchmarks.knowledge import stance
from workers.learning.labels import Labels
from workers.learning.models import train
from workers.learning.strategies import Query, select

LARGE = 8000
BLOBS = [(40, 150, 0.9), (12, 4, 1), (32, 20, 1.5), (64, 60, 2), (8, 6, 0.4), (100, 10, 4)]


def _sets(args: argparse.Namespace) -> Iterator[tuple[str, Dataset]]:
    """A name up to its first hyphen is the family's."""
    vectors = load(args.data, TEN) | load(None)
    yield from vectors.items()
    for name, view in list(vectors["mfeat"].views.items())[::2]:
        yield f"mfeat-{name}", Dataset({name: view}, vectors["mfeat"].y)
    for name in raw.TABLES:
        yield name, raw.read(args.data / f"{name}.csv").data()
    for name, count in (("banking77", 4000), ("trec6", 3000), ("thucnews_zh", 2000)):
        file = raw.read(args.data / f"{name}.csv", count, shuffled=name != "thucnews_zh")
        yield f"{name}-lexical", file.data()
        yield f"{name}-text", file.data(**raw.embedding(args.out, name.removesuffix("_zh"), file.texts))
    yield "stance", stance(args)[0].data
    yield "trashnet", (photos := raw.trashnet(args))
    yield "trashnet-classic", Dataset({k: v for k, v in photos.views.items() if k != "deep"}, photos.y)
    for seed, (columns, classes, spread) in enumerate(BLOBS):
        yield f"blobs-{seed}", blobs(POOL, columns, classes, seed, spread)


def _pools(name: str, data: Dataset, rng: np.random.Generator) -> Iterator[Dataset]:
    """A set at two sizes; a few of its classes; and all of them, in very unequal numbers."""
    classes, order = data.y.max() + 1, rng.permutation(len(data.y))
    parts = [order[:POOL], order[:LARGE] if name in TEN else order[:0]]
    if classes >= 6 and not name.startswith(("blobs", "mfeat-")):
        few = rng.choice(classes, rng.integers(2, 6) if classes < 50 else 8, replace=False)
        kept = rng.random(len(order)) < (1 + rng.permutation(classes)[data.y[order]]) ** -0.8
        parts += [order[np.isin(data.y[order], few)][:POOL], order[kept][:POOL]]
    for rows in parts:
        if len(rows) >= 160:
            yield Dataset(data.take(rows).views, np.unique(data.y[rows], return_inverse=True)[1])


def _models(pool: Dataset, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    features, y, size, classes = pool.features(), pool.y, pool.batch, pool.y.max() + 1
    for strategy, noise, counts in (
        ("auto", 0, [size, 2 * size, 3 * size, 5 * size, 10 * size]),
        ("auto", 0, [size, 2 * size]),
        ("auto", 0, [5, 15, 40, 100, 200, 400] if classes < 30 else [20, 60, 120, 200]),
        ("random", 0, [3, size, 3 * size, 250]),
        ("auto", 0.2, [25, 50, 100, 250]),
        ("random", 0.2, [60, 250]),
    ):
        given = np.where(rng.random(len(y)) < noise, other_classes(y, classes, rng), y)
        truth, free = Labels.single(np.arange(len(y)), given), np.ones(len(y), bool)
        for count in (count for count in counts if count < 0.6 * len(y)):
            while len(known := truth.take(~free)) < count:
                step = min(count - len(known), max(size, 25, len(known) // 2))
                query = Query(features, known, known.rows[:0], free, step, int(rng.integers(2**31)))
                free[select(strategy, query).rows] = False
            if known.trainable and (predictor := train("auto", features, known)).calibration.signs:
                rest = np.flatnonzero(free)[:POOL]
                right = float(np.mean(predictor.predict(features, rest).codes == y[rest]))
                yield {"signs": predictor.calibration.signs, "right": right, "labels": count, "by": strategy}


def _fit(signs: np.ndarray, right: np.ndarray, weights: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky").fit(
        np.vstack([signs, signs]),
        np.repeat([1, 0], len(right)),
        np.append(weights * right, weights * (1 - right)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the files that docs/benchmarks.md names")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks/raw"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    runs = []
    for seed, (name, data) in enumerate(_sets(args), 100):
        if not (path := args.out / f"signs-{name}.json").exists():
            rng = np.random.default_rng(seed)
            path.write_text(
                json.dumps([run for pool in _pools(name, data, rng) for run in _models(pool, rng)])
            )
        runs += [run | {"family": name.split("-")[0]} for run in json.loads(path.read_text())]

    signs = np.array([list(run["signs"].values()) for run in runs])
    right, labels, by, family = (
        np.array([run[key] for run in runs]) for key in ("right", "labels", "by", "family")
    )
    # The default's first batches are what most people see, and where the signs have most to say.
    weights = np.where(by == "auto", np.where((labels >= 10) & (labels <= 60), 2, 1), 0.5)
    gaps = np.empty(len(runs))
    for own in (family == name for name in np.unique(family)):
        fitted = _fit(signs[~own], right[~own], weights[~own])
        gaps[own] = 100 * (fitted.predict_proba(signs[own])[:, 1] - right[own])
    bands = {"Up to 30": labels <= 30, "31 to 100": (labels > 30) & (labels <= 100), "More": labels > 100}
    lines = [
        [
            title,
            band.sum(),
            np.abs(gaps[band]).mean(),
            100 * np.mean(gaps[band] > 10),
            100 * np.mean(gaps[band] < -10),
        ]
        for title, band in bands.items()
    ]
    print(
        table(["Labels", "Models", "Mean error, points", "Over 10 too high, %", "Over 10 too low, %"], lines)
    )
    print(dict(zip(runs[0]["signs"], _fit(signs, right, weights).coef_[0].round(2).tolist(), strict=True)))


if __name__ == "__main__":
    main()
