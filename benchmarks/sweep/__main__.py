"""Times every feature through HTTP, the Python client, the command and the console, on pools of every kind.

python -m benchmarks.sweep [POOL...] [--database sqlite] [--out FOLDER]

The pools are made up: see pools.py. Each figure is one run. The table gives a feature's slowest interface, less the
time that the command takes to start. Every interface's own time is printed on the way, and saved in the folder.
"""

import argparse
import json
from pathlib import Path
from statistics import median

from benchmarks.datasets import table
from benchmarks.serving import server, timed
from benchmarks.sweep.features import everything
from benchmarks.sweep.pools import POOLS
from benchmarks.sweep.user import User


def sweep(name: str, database: str) -> dict[str, dict[str, float]]:
    make, items, classes, labels = POOLS[name]
    more = range(items, items + max(items // 100, 3))
    with server(database) as host:
        user = User(host, make(more.stop, classes), name)
        start = median(timed(lambda: user.run("status"))[0] for _ in range(3))
        everything(user, items, labels, more)
    return {"The command's start": {"": start}} | user.times


def slowest(times: dict[str, dict[str, float]], feature: str) -> str:
    start = times["The command's start"][""]
    waits = [wait - start * (interface == "cli") for interface, wait in times.get(feature, {}).items()]
    return f"{max(*waits, 0):.2f}" if waits else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="*", default=list(POOLS), help=", ".join(POOLS))
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    found = {name: sweep(name, options.database) for name in options.pools}
    features = dict.fromkeys(feature for times in found.values() for feature in times)
    rows = [(feature, *(slowest(times, feature) for times in found.values())) for feature in features]
    print(table(["Seconds", *found], rows))
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        for name, times in found.items():
            (options.out / f"sweep-{name}.json").write_text(json.dumps(times, indent=1))


if __name__ == "__main__":
    main()
