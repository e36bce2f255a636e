"""Times every feature through HTTP, the CLI and the console, on pools of many shapes.

python -m benchmarks.sweep [--items 1000 100000 1000000] [--classes 10 500] [--labels 100 50000] [--out FOLDER]

Pools are synthetic, of 64 columns. A pool gets at most half its items labelled. Each figure is one run.
"""

import argparse
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import requests

from benchmarks.datasets import blobs, table
from benchmarks.serving import answer, save, server, settle, timed, upload
from benchmarks.speed import STRATEGIES
from schemas.pools import ModelKind
from tests.support.data import ids
from tests.support.servers import KEY, NEXTBATCH, Host

Note = Callable[[str, Callable[[], object]], object]


def over_http(host: Host, pool: str, y: np.ndarray, note: Note) -> str:
    """Returns the id of a batch."""
    api = host.api
    for strategy in (*STRATEGIES, "review"):
        batch = note(
            f"HTTP batch, {strategy}",
            partial(api.result, f"{pool}/batches", {"size": 100, "strategy": strategy}),
        )
        note("HTTP release", partial(api.ok, "DELETE", f"/v1/batches/{batch['id']}"))
    for kind in ModelKind.__args__:
        note(f"HTTP retrain, {kind}", partial(api.result, f"{pool}/models", {"kind": kind}))
    note("HTTP search", partial(api.result, f"{pool}/searches", {"positive": ["0"], "size": 100}))
    for path in ("", "/items", "/items/0", "/labels", "/classes", "/models", "/progress", "/batches"):
        note(f"HTTP GET pool{path}", partial(api.ok, "GET", pool + path))
    for path in ("/v1/pools", "/v1/jobs", "/v1/queues", "/metrics", "/readyz"):
        note(f"HTTP GET {path}", lambda path=path: api.get(path).raise_for_status())
    for name in ("jsonl", "csv", "parquet"):
        note(
            f"HTTP export, {name}",
            lambda name=name: api.get(f"{pool}/export?format={name}").raise_for_status(),
        )
    audit = note("HTTP audit", partial(api.result, f"{pool}/auto-labels", {"audit_size": 200}))
    note("HTTP post 200 labels", partial(answer, host, pool, y, [i for i in ids(audit) if i.isdigit()]))
    api.ok("DELETE", f"/v1/batches/{audit['id']}")  # in case it holds one of the items that the CLI added
    note("HTTP certify", partial(api.wait, api.all("/v1/jobs", kind="certify")[0]))
    settle(host)
    return audit["id"]


def in_console(host: Host, pool: str, batch_id: str, note: Note) -> None:
    with requests.Session() as browser:
        browser.post(f"{host.url}/sign-in", data={"key": KEY}).raise_for_status()
        own = f"/pools/default/{pool.rpartition('/')[2]}"
        note("Console map job", lambda: (browser.get(host.url + own), settle(host)))
        pages = {path: path for path in ("/", "/pools", "/jobs", "/deliveries")} | {
            "batch": f"/batches/{batch_id}"
        }
        pages |= {
            f"pool{path}": own + path for path in ("", "/batches", "/items", "/classes", "/auto-labels")
        }
        for name, path in pages.items():
            note(f"Console {name}", lambda path=path: browser.get(host.url + path).raise_for_status())


def by_cli(host: Host, pool: str, y: np.ndarray, note: Note) -> None:
    def run(*words: str) -> None:
        subprocess.run(
            [NEXTBATCH, *words], env=host.environment, cwd=host.folder, check=True, capture_output=True
        )

    name = pool.rpartition("/")[2]
    note("CLI --help", partial(run, "--help"))
    note("CLI status", partial(run, "status", name))
    note("CLI export", partial(run, "export", name, "--out", f"{name}.csv"))
    if host.api.all(f"{pool}/auto-labels")[0]["status"] == "applied":
        note("CLI auto-label undo", partial(run, "auto-label", "undo", name))
    note("CLI next", partial(run, "next", name, "--size", "100", "--out", f"{name}-batch.csv"))
    note("CLI search", partial(run, "search", name, "0"))
    note("CLI release", partial(run, "release", name))
    note("CLI label", partial(run, "label", name, f"1={y[1]}"))
    extra = save(host, blobs(100, 64, 2, seed=len(host.api.all(f"{pool}/batches"))), "extra.npz")
    note("CLI add 100 items", partial(run, "add", name, str(extra)))


def sweep(
    host: Host, items: int, classes: int, label_counts: list[int], found: dict[str, dict[str, float]]
) -> None:
    data, pool, done = blobs(items, 64, classes), host.api.new_pool(), 0
    for count in sorted({min(count, items // 2) for count in label_counts}):
        shape = f"{items:,} / {classes} / {count:,}"

        def note(name: str, work: Callable[[], object], shape: str = shape) -> object:
            found[name][shape], result = timed(work)
            return result

        if not done:
            note("HTTP upload", partial(upload, host, pool, save(host, data)))
            note("HTTP first batch", partial(host.api.result, f"{pool}/batches", {"size": 10}))
        note("HTTP post all labels", partial(answer, host, pool, data.y, range(done, done := count)))
        settle(host)
        in_console(host, pool, over_http(host, pool, data.y, note), note)
        by_cli(host, pool, data.y, note)
        settle(host)
        print(
            shape,
            {name: round(times[shape], 2) for name, times in found.items() if times.get(shape, 0) > 0.5},
            flush=True,
        )
    note("HTTP delete pool", partial(host.api.ok, "DELETE", pool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in (
        ("items", [1000, 100_000, 1_000_000]),
        ("classes", [10, 500]),
        ("labels", [100, 50_000]),
    ):
        parser.add_argument(f"--{name}", type=int, nargs="+", default=default)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for items, classes in product(options.items, options.classes):
        began = time.perf_counter()
        with server() as host:
            ready = time.perf_counter() - began
            sweep(host, items, classes, options.labels, found)
        found["`serve` ready"][list(found["HTTP upload"])[-1]] = ready
    shapes = list(found["CLI status"])
    rows = [
        (name, *(f"{times[shape]:.2f}" if shape in times else "" for shape in shapes))
        for name, times in found.items()
    ]
    text = table(["Seconds, for items / classes / labels", *shapes], rows)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "sweep.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
