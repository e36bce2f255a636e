"""Times every feature through HTTP, the Python client, the command and the console, on pools of every kind.

python -m benchmarks.sweep [POOL...] [--database sqlite] [--out FOLDER]

The pools are made up: see pools.py. Each figure is one run. The table gives a feature's fastest and slowest
interface. Every interface's own time is printed on the way, and saved in the folder.
"""

import argparse
import json
from pathlib import Path

from benchmarks.datasets import table
from benchmarks.serving import server
from benchmarks.sweep.features import everything
from benchmarks.sweep.pools import POOLS
from benchmarks.sweep.user import User


def sweep(name: str, database: str) -> dict[str, dict[str, float]]:
    make, items, classes, labels = POOLS[name]
    more = range(items, items + max(items // 100, 3))
    with server(database) as host:
        user = User(host, make(more.stop, classes), name)
        everything(user, items, labels, more)
    return user.times


def spread(waits: dict[str, float]) -> str:
    ends = (min(waits.values()), max(waits.values())) if waits else ()
    return "–".join(
        dict.fromkeys(f"{wait:.{2 if wait < 0.095 else 1 if wait < 9.95 else 0}f}" for wait in ends)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="*", default=list(POOLS), help=", ".join(POOLS))
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    found = {}
    for name in options.pools:
        found[name] = sweep(name, options.database)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"sweep-{name}.json").write_text(json.dumps(found[name], indent=1))
    features = dict.fromkeys(feature for times in found.values() for feature in times)
    rows = [(feature, *(spread(times.get(feature, {})) for times in found.values())) for feature in features]
    print(table(["Seconds", *found], rows))


if __name__ == "__main__":
    main()
