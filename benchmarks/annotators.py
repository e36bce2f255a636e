"""The consensus of several annotators: `python -m benchmarks.annotators --data FOLDER`.

The folder's `crowd-*.jsonl.gz` files have `truth`, `votes` by annotator, and `features` or `text`.
"""

import argparse
import gzip
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.datasets import Dataset, load, other_classes, table
from workers.learning.crowd import Votes, weigh
from workers.learning.labels import Labels

ITEMS, SIMULATED_ITEMS = 2000, 600


def _real(path: Path) -> tuple[Dataset, Votes]:
    with gzip.open(path) as file:
        rows = [row for row in map(json.loads, file) if row.get("votes")][:ITEMS]
    if "features" in rows[0]:
        x = np.array([row["features"] for row in rows])
    else:
        x = TruncatedSVD(100, random_state=0).fit_transform(
            TfidfVectorizer().fit_transform(row["text"] for row in rows)
        )
    places, names, given = zip(
        *((i, *vote) for i, row in enumerate(rows) for vote in row["votes"].items()), strict=True
    )
    codes = np.unique([*(row["truth"] for row in rows), *given], return_inverse=True)[1]
    votes = Votes(np.array(places), np.unique(names, return_inverse=True)[1], codes[len(rows) :])
    return Dataset({"x": x.astype(np.float32)}, codes[: len(rows)]), votes


def _simulated(data: Dataset, accuracies: list[float]) -> Votes:
    rng, n, classes = np.random.default_rng(0), len(data.y), data.y.max() + 1
    given = [
        np.where(rng.permutation(n) < a * n, data.y, other_classes(data.y, classes, rng)) for a in accuracies
    ]
    return Votes(
        np.tile(np.arange(n), len(given)), np.repeat(np.arange(len(given)), n), np.concatenate(given)
    )


def _cases(folder: Path | None) -> Iterator[tuple[str, Dataset, Votes]]:
    for path in sorted(folder.glob("crowd-*.jsonl.gz")) if folder else ():
        data, votes = _real(path)
        yield (name := path.name.split(".")[0]), data, votes
        if np.bincount(votes.places).min() > 2:
            order = np.lexsort((np.random.default_rng(0).random(len(votes.places)), votes.places))
            two = order[np.arange(len(order)) - np.searchsorted(votes.places, votes.places) < 2]
            yield (
                f"{name}, two votes an item",
                data,
                Votes(votes.places[two], votes.annotators[two], votes.codes[two]),
            )
    for name, data in load(folder, ("usps", "trec6", "banking77")).items():
        data = data.take(np.random.default_rng(0).permutation(len(data.y))[:SIMULATED_ITEMS])
        yield f"{name}, simulated: 98%, then 89%", data, _simulated(data, [0.98, 0.89])


def _measure(data: Dataset, votes: Votes) -> list[float]:
    """The majority's accuracy is its mean over all ways of breaking ties; the last vote breaks them for us."""
    n = len(data.y)
    counts, last = np.zeros((n, max(votes.codes.max(), data.y.max()) + 1)), np.zeros(n, np.int64)
    np.add.at(counts, (votes.places, votes.codes), 1)
    top = counts == counts.max(axis=1, keepdims=True)
    winning = top[votes.places, votes.codes]
    last[votes.places[winning]] = votes.codes[winning]
    labels = Labels(np.arange(n), last, [(c,) for c in range(counts.shape[1])])
    found = weigh(
        data.features(), labels, votes, 2 * counts.max(axis=1) > counts.sum(axis=1), np.zeros(n, bool)
    )
    cast = np.bincount(votes.annotators)
    off = found.accuracy - np.bincount(votes.annotators, votes.codes == data.y[votes.places]) / cast.clip(1)
    majority = top[np.arange(n), data.y] / top.sum(axis=1)
    return [
        100 * float(np.mean(x)) for x in (majority, found.labels.codes == data.y, np.abs(off[cast >= 30]))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="default: simulated annotators of scikit-learn's digits")
    lines = [[name, *_measure(data, votes)] for name, data, votes in _cases(parser.parse_args().data)]
    print(table(["Labels right, %", "Majority", "Weighed", "Mean error of `accuracy`, points"], lines))


if __name__ == "__main__":
    main()
