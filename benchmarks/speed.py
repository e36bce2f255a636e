"""How long users wait, from HTTP request to result, beside scikit-activeml called in process.

python -m benchmarks.speed [peers] [scale] [labels] [classes] [--data FOLDER] [--sizes 100000 1000000] [--out FOLDER]

`peers`: 70,000 × 128, batches of 100 with 500 labels known. `scale`: pools of 384 columns from an .npz file.
`labels`: the largest size with 500 classes and 50,000 labels. `classes`: a retrain at 500 and 5,000, in process.
The first two's pools are grown from a data folder's usps.npz, or else from the digits.
"""

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.datasets import Dataset, blobs, load, plain_features, table
from benchmarks.serving import answer, peak_gigabytes, save, server, settle, timed, upload
from tests.support.data import ids
from tests.support.servers import Host
from workers.learning.labels import Labels
from workers.learning.models import predict
from workers.learning.numerics.rows import spans
from workers.learning.strategies import Query, select

BATCH, KNOWN = 100, 500
STRATEGIES = ("auto", "mred", "mv-bmal", "margin", "random")


def grown(folder: Path | None, n: int, columns: int) -> Dataset:
    """Real handwriting at any size: random images, with noise, under a random rotation to `columns`."""
    [source] = load(folder, ["usps"]).values()
    [pixels], rng = source.views.values(), np.random.default_rng(0)
    rotation = rng.standard_normal((pixels.shape[1], columns)) / np.sqrt(pixels.shape[1])
    base = ((pixels - pixels.mean(axis=0)) @ rotation).astype(np.float32)
    rows = rng.integers(len(base), size=n)
    vectors = rng.standard_normal((n, columns), np.float32)
    vectors *= 0.5 * base.std()
    vectors += base[rows]
    return Dataset({"vector": vectors}, source.y[rows])


def first_batch(host: Host, data: Dataset) -> tuple[str, float, list[str]]:
    """From the first byte of the upload to the first batch."""
    pool, file = host.api.new_pool(), save(host, data)
    seconds, batch = timed(
        lambda: upload(host, pool, file) and host.api.result(f"{pool}/batches", {"size": BATCH})
    )
    file.unlink()
    return pool, seconds, ids(batch)


def warm_batch(host: Host, pool: str, y: np.ndarray, picked: list[str], strategy: str, repeats: int) -> float:
    """The median wait for a batch that is asked for right after the last one's labels. `picked` is kept current."""
    waits = []
    for _ in range(repeats):
        answer(host, pool, y, picked)
        seconds, batch = timed(
            lambda: host.api.result(f"{pool}/batches", {"size": BATCH, "strategy": strategy})
        )
        picked[:] = ids(batch)
        waits.append(seconds)
    return statistics.median(waits)


def peer_query(name: str, x: np.ndarray, y: np.ndarray, repeats: int) -> float:
    """The median wait with one thread or with all, whichever serves the peer better."""
    known, waits = np.where(np.arange(len(y)) < KNOWN, y, -1), []
    query = peers.querier(name, np.unique(y), seed=0)
    for threads in {1, os.cpu_count()}:
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            waits.append(statistics.median(timed(lambda: query(x, known, BATCH))[0] for _ in range(repeats)))
    return min(waits)


def in_process(data: Dataset) -> float:
    """The median wait for `auto` when it is called as the peers are, on one thread."""
    labels = Labels.single(np.arange(KNOWN), data.y[:KNOWN])
    query = Query(data.features(), labels, np.empty(0, np.int64), np.arange(len(data.y)) >= KNOWN, BATCH, 0)
    with threadpool_limits(1):
        return statistics.median(timed(lambda: select("auto", query))[0] for _ in range(9))


def against_peers(data: Dataset) -> str:
    with server() as host:
        first_batch(host, blobs(2000, 128, 3))  # a running server has its libraries loaded, as the peers do
        pool, first, picked = first_batch(host, data)
        warm_batch(host, pool, data.y, picked, "auto", KNOWN // BATCH - 1)
        settle(host)
        warm = warm_batch(host, pool, data.y, picked, "auto", 7)
    x = plain_features(data, len(data.y))
    theirs = {
        name: peer_query(name, x, data.y, 9 if name == "margin" else 1)
        for name in ("margin", "typiclust", "badge")
    }
    rows = [
        ("Nextbatch `auto`, warm", f"{warm:.3f}", "1"),
        ("Nextbatch `auto`, in process", f"{(own := in_process(data)):.3f}", f"{own / warm:.1f}"),
        ("Nextbatch, upload to first batch", f"{first:.1f}", ""),
    ]
    rows += [
        (f"scikit-activeml {name}", f"{seconds:.3f}", f"{seconds / warm:.1f}")
        for name, seconds in theirs.items()
    ]
    return table([f"{len(data.y):,} × 128", "Seconds", "Times our warm batch"], rows)


def at_scale(data: Dataset, more: Dataset) -> Iterator[tuple[str, float]]:
    with server() as host:
        pool, first, picked = first_batch(host, data)
        yield "Upload to first batch", first
        warm_batch(host, pool, data.y, picked, "auto", KNOWN // BATCH - 1)
        for strategy in STRATEGIES:
            settle(host)
            yield f"Warm `{strategy}` batch", warm_batch(host, pool, data.y, picked, strategy, 3)
        for kind in ("auto", "semal"):
            settle(host)
            yield f"`{kind}` retrain", timed(lambda: host.api.result(f"{pool}/models", {"kind": kind}))[0]  # noqa: B023
        file = save(host, more)
        yield (
            "Adding 1% more items, to the next batch",
            timed(lambda: upload(host, pool, file) and host.api.result(f"{pool}/batches", {"size": BATCH}))[
                0
            ],
        )
        yield "Peak memory of any process, GB", peak_gigabytes(host)


def many_labels(data: Dataset, known: int) -> str:
    with server() as host:
        pool, _, picked = first_batch(host, data)
        for span in spans(known, 10_000):
            answer(host, pool, data.y, [str(row) for row in range(span.start, span.stop)])
        settle(host)
        retrain = timed(lambda: host.api.result(f"{pool}/models", {"kind": "auto"}))[0]
        settle(host)
        warm = warm_batch(host, pool, data.y, picked, "auto", 3)
    title = f"{len(data.y):,} items, {data.y.max() + 1} classes, {known:,} labels"
    return table([title, "Seconds"], [["Warm `auto` batch", f"{warm:.2f}"], ["`auto` retrain", retrain]])


def many_classes(n: int, known: int) -> str:
    rows = []
    for classes in (500, 5000):
        data = blobs(n, 64, classes)
        retrain = partial(predict, "auto", data.features(), Labels.single(np.arange(known), data.y[:known]))
        began = time.process_time()
        with threadpool_limits(1):
            retrain()
        rows.append([f"{classes:,} classes", time.process_time() - began])
    return table([f"Retraining {n:,} items on {known:,} labels", "Processor seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["peers", "scale", "labels", "classes"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--out", type=Path)
    options, tables = parser.parse_args(), []
    if "peers" in options.parts:
        tables.append(against_peers(grown(options.data, 70_000, 128)))
        print(tables[-1], flush=True)
    if "scale" in options.parts:
        columns = []
        for n in options.sizes:
            data = grown(options.data, n + n // 100, 384)
            [vectors] = data.views.values()
            old, new = (
                Dataset({"vector": vectors[part]}, data.y[part]) for part in (slice(n), slice(n, None))
            )
            columns.append(dict(at_scale(old, new)))
        rows = [(name, *(f"{column[name]:.2f}" for column in columns)) for name in columns[0]]
        tables.append(table(["Seconds", *(f"{n:,} × 384" for n in options.sizes)], rows))
        print(tables[-1])
    if "labels" in options.parts:
        tables.append(many_labels(blobs(max(options.sizes), 64, 500), min(50_000, max(options.sizes) // 2)))
        print(tables[-1], flush=True)
    if "classes" in options.parts:
        tables.append(many_classes(min(options.sizes), min(options.sizes) // 5))
        print(tables[-1])
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "speed.md").write_text("\n".join(tables))


if __name__ == "__main__":
    main()
