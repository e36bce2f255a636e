"""How much `find` reads to reach 95% of a class, and what it costs to prove that it has.

    python -m benchmarks.finding DATA_FOLDER [--sets A,B] [--seeds 3]
    python -m benchmarks.finding --time 1000000

A set is a file that `nextbatch add` reads, with labels, or a `.jsonl.gz` of `title`, `abstract` and `label`. It goes
through the service's own upload, and its rarest class is the one to find.
"""

import argparse
import gzip
import json
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import hypergeom

from benchmarks.datasets import table
from benchmarks.files import timed
from benchmarks.screener import Screener
from nextbatch.cli.simulation import scratch_pool
from nextbatch.client import uploads
from schemas.batches import NewBatch
from service.catalog.pool import lock_pool
from service.loop import batches
from service.queue import lifecycle
from service.store.database import write
from workers.attempt import Attempt
from workers.learning.features import Features, prepare
from workers.learning.features.terms import Terms
from workers.learning.labels import Labels
from workers.learning.numerics.rows import Rows
from workers.learning.strategies import Query, select
from workers.pool_data import terms

SETS = (
    "screen-kitchenham.jsonl.gz,screen-nagtegaal.jsonl.gz,sms_rare.csv,mammography.csv,trec6.csv,isolet.npz"
)
TARGET = 0.95
COSTED = 10  # checks for each seed
DRY = 200  # labels in a row without a positive


def load(path: Path, folder: Path) -> tuple[Features, Terms | None, np.ndarray]:
    """A process can do this once, since the service reads its settings once."""
    os.environ.update({f"NEXTBATCH_{name}_URL": "" for name in ("DATABASE", "BROKER", "BLOB")})
    os.environ["NEXTBATCH_DATA_DIR"] = str(folder)
    if path.suffix == ".gz":
        papers = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        items = (
            {
                "text": f"{paper['title'] or ''} {paper['abstract'] or ''}".strip(),
                "label": str(paper["label"]),
            }
            for paper in papers
        )
        (path := folder / "items.jsonl").write_text("\n".join(map(json.dumps, items)))
    options = {"label_column": "y"} if path.suffix == ".npz" else {}
    snapshot, _ = scratch_pool.load(uploads.source_of(path, print), {}, options, lambda *_: None)
    with write() as db:
        batches.request(db, lock_pool(db, snapshot.pool.id), NewBatch(size=1))
    job = lifecycle.claim("select")
    if not job or len(snapshot.labels) < len(snapshot.layout):
        raise ValueError(f"{path} needs a label for every item.")
    codes = snapshot.labels.codes
    return snapshot.features, terms.of(Attempt(job), snapshot), codes == np.bincount(codes).argmin()


def found(wanted: int, answers: np.ndarray) -> bool:
    return answers.sum() >= wanted


def dry(wanted: int, answers: np.ndarray) -> bool:
    return found(wanted, answers) and not answers[-DRY:].any()


def reading(
    query: Query, truth: np.ndarray, order: list[int], enough: Callable[[np.ndarray], bool]
) -> list[int]:
    """The items in the order read, until the answers are enough. A batch is a tenth of the labels, and 5 at least."""
    while not enough(truth[order]) and len(order) < len(truth):
        free = np.ones(len(truth), bool)
        free[order] = False
        asked = replace(
            query, labels=Labels.single(order, truth[order]), free=free, size=max(len(order) // 10, 5)
        )
        order = order + select("find", asked, {"class_": 1}).rows.tolist()
    return order


def cost(truth: np.ndarray, read: np.ndarray, rng: np.random.Generator) -> int:
    """The labels that the check takes from here."""
    screener = Screener(truth, rng)
    screener.read[read] = True
    while len(rows := screener.draw(TARGET)):
        screener.read[rows] = True
    return int(screener.read.sum()) - len(read)


def wrong(truth: np.ndarray, read: np.ndarray, rng: np.random.Generator) -> float:
    """The exact chance of passing, from one positive short of the target: that none of those left is drawn."""
    seen = truth & np.isin(np.arange(len(truth)), read)
    return hypergeom.pmf(0, len(truth) - len(read), truth.sum() - seen.sum(), cost(seen, read, rng))


def measure(path: Path, seeds: int) -> list[object]:
    with TemporaryDirectory() as folder:
        features, words, truth = load(path, Path(folder))
        wanted, runs = int(np.ceil(TARGET * truth.sum())), []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            query = Query(features, Labels.single([], []), np.empty(0, np.int64), truth, 0, seed, terms=words)
            start = [rng.choice(np.flatnonzero(side)) for side in (truth, ~truth)]
            order = reading(query, truth, start, partial(found, wanted))
            places = np.flatnonzero(truth[order]) + 1
            later = reading(query, truth, order, partial(dry, wanted))
            runs.append(
                [
                    truth[reading(query, truth, [], partial(found, 1))].argmax() + 1,
                    places[wanted - 1],
                    np.mean([cost(truth, np.array(order[: places[wanted - 1]]), rng) for _ in range(COSTED)]),
                    len(later),
                    np.mean([cost(truth, np.array(later), rng) for _ in range(COSTED)]),
                    # One positive too soon is where the check is likeliest to be wrong.
                    wrong(truth, np.array(order[: places[wanted - 2]]), rng),
                ]
            )
    first, *counts, wrongly = np.mean(runs, axis=0)
    return [
        path.name.partition(".")[0],
        f"{truth.sum():,} of {len(truth):,}",
        f"{first:.0f} ({(len(truth) + 1) / (truth.sum() + 1):.0f})",
        *(f"{count:,.0f} ({count / len(truth):.1%})" for count in counts),
        f"{wrongly:.1%}",
    ]


def timings(n: int) -> str:
    """A warm batch of 100 in a synthetic pool: 50,000 rows of 128 columns over and over, with Zipf's law for words."""
    rng, part = np.random.default_rng(0), min(n, 50_000)
    n -= n % part

    def tiled(block: np.ndarray) -> Rows:
        return Rows([np.concatenate([block] * (n // part))])

    small = prepare({"vector": rng.standard_normal((5000, 128), np.float32)})
    x = tiled(rng.standard_normal((part, 128), np.float32) / np.float32(11.3))
    features, lines = Features(small.basis, {"x": x, "fingerprint": Rows([np.arange(n)])}), []
    for kind, width in (("Vectors", 0), ("Short texts", 48), ("Abstracts", 384)):
        words = None
        if width:
            numbers = (rng.zipf(1.1, (part, width)) % 2**20 * 7919 % 2**20).astype(np.int32)
            words = Terms(
                tiled(numbers), tiled(np.full((part, width), width**-0.5, np.float32)), 2**20, width / 2, True
            )
        line: list[object] = [kind]
        for count in (200, 20_000):
            rows = rng.choice(n, min(count, n // 2), replace=False)
            free = np.ones(n, bool)
            free[rows] = False
            labels = Labels.single(rows, x[rows][:, 0] < 0.1)
            query = Query(features, labels, np.empty(0, np.int64), free, 100, 0, terms=words)
            select("find", query)
            line.append("{:.2f} s ({:.2f})".format(*timed(partial(select, "find", query))))
        lines.append(line)
    return table([f"{n:,} items: wall (processor)", "200 labels", "20,000 labels"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--time", type=int, metavar="ITEMS")
    arguments = parser.parse_args()
    if arguments.time:
        print(timings(arguments.time))
        return
    paths = [arguments.folder / name for name in arguments.sets.split(",")] if arguments.folder else []
    if not paths or not all(path.exists() for path in paths):
        parser.error(f"give a folder that has {arguments.sets}")
    header = [
        "Set",
        "Positives",
        "To the first (at random)",
        "Read",
        "Check",
        "Read on",
        "Check then",
        "Wrong",
    ]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
        print(table(header, process.map(measure, paths, [arguments.seeds] * len(paths))))


if __name__ == "__main__":
    main()
