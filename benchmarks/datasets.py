"""Labelled data for the benchmarks, and the protocol that splits and scores it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from workers.learning.features import Features, prepare
from workers.learning.labels import Labels
from workers.learning.numerics.linalg import scale_to_unit
from workers.learning.numerics.rows import Arrays
from workers.pool_data.hints import HINTS

TEN = ("mfeat", "scene15", "corel1k", "coil20", "usps", "isolet", "banking77", "trec6", "letter", "dna")
SEEDS = (0, 1, 2)
ROUNDS = 10
POOL = 1500


@dataclass(frozen=True)
class Dataset:
    views: Arrays
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "Dataset":
        return Dataset({name: view[rows] for name, view in self.views.items()}, self.y[rows])

    @property
    def truth(self) -> Labels:
        return Labels.single(np.arange(len(self.y)), self.y)

    @property
    def batch(self) -> int:
        """Picks a round: the number of classes, held within 10 to 50."""
        return int(np.clip(self.y.max() + 1, 10, 50))

    def features(self) -> Features:
        return prepare(self.views, HINTS)


def load(folder: Path | None, names: Sequence[str] = TEN) -> dict[str, Dataset]:
    """Those of the named `.npz` files (`y`, `view_<name>`) that a folder has. Without a folder, the digits."""
    if folder is None:
        pixels, y = load_digits(return_X_y=True)
        return {"digits": Dataset({"pixels": pixels}, y)}
    found = {}
    for name in names:
        if (path := folder / f"{name}.npz").exists():
            with np.load(path) as file:
                views = {key[5:]: file[key].astype(np.float32) for key in file if key.startswith("view_")}
                found[name] = Dataset(views, np.unique(file["y"], return_inverse=True)[1])
    if not found:
        raise SystemExit(f"{folder} has none of {', '.join(f'{name}.npz' for name in names)}.")
    return found


def blobs(n: int, columns: int, classes: int, seed: int = 0, spread: float = 1.0) -> Dataset:
    """A synthetic pool of any size: Gaussian classes, each `spread` times as wide as the cloud of centres."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    vectors = rng.standard_normal((n, columns), np.float32)
    vectors *= spread
    vectors += rng.standard_normal((classes, columns), np.float32)[y]
    return Dataset({"vector": vectors}, y)


def other_classes(y: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """For each label, a wrong one at random."""
    return (y + rng.integers(1, classes, len(y))) % classes


def plain_features(data: Dataset, fitted: int) -> np.ndarray:
    """What peers and a user's own classifier get: at most 128 principal components of the first `fitted` rows.

    Columns are standardised where their units differ: among several views, and in a narrow table.
    """
    views = []
    for view in data.views.values():
        centred = view - view[:fitted].mean(axis=0)
        if len(data.views) > 1 or view.shape[1] <= 32:
            centred /= centred[:fitted].std(axis=0) + 1e-8
        views.append(centred * scale_to_unit(centred[:fitted]))
    x = np.hstack(views)
    if x.shape[1] > 128:
        x = PCA(min(128, fitted), svd_solver="covariance_eigh").fit(x[:fitted]).transform(x)
    return x * scale_to_unit(x[:fitted])


def logistic() -> LogisticRegression:
    return LogisticRegression(C=30, max_iter=1000)


@dataclass(frozen=True)
class Split:
    """A pool with its batch size, and the plain features of the pool (`x`) and of a test set."""

    pool: Dataset
    batch: int
    x: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray

    def test_accuracy(self, picks: np.ndarray) -> float:
        """What the picks are worth to a logistic regression that sees nothing else."""
        y = self.pool.y[picks]
        if len(np.unique(y)) < 2:
            return float(np.mean(self.test_y == y[0]))
        return float(logistic().fit(self.x[picks], y).score(self.test_x, self.test_y))


def split(data: Dataset, seed: int) -> Split:
    size = min(POOL, int(0.7 * len(data.y)))
    both = data.take(np.random.default_rng(seed).permutation(len(data.y))[: size + POOL])
    x = plain_features(both, size)
    return Split(both.take(np.arange(size)), data.batch, x[:size], x[size:], both.y[size:])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, with floats to one decimal."""
    lines = [header, ["---"] * len(header), *rows]
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
