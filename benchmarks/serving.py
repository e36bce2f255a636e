"""A real server with default settings, and pools on it, for the benchmarks that take times."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from benchmarks.datasets import Dataset
from nextbatch import Client
from tests.support.servers import KEY, QUICK, Host, database, until

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


@contextmanager
def server(kind: str = "sqlite", **settings: object) -> Iterator[Host]:
    with (
        TemporaryDirectory() as folder,
        database(kind) as where,
        Host(folder, **dict.fromkeys(QUICK, "") | where | settings) as host,
    ):
        yield host


def peak_gigabytes(host: Host) -> float:
    """The most that any one process has held, mapped files included. Linux only."""
    peaks = [0]
    for process in host.processes():
        with suppress(OSError, IndexError):
            peaks.append(int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
    return max(peaks) * 1024 / 1e9


def save(host: Host, data: Dataset, name: str = "items.npz", **more: np.ndarray) -> Path:
    np.savez(path := host.folder / name, **{f"view_{key}": view for key, view in data.views.items()}, **more)
    return path


def upload(host: Host, pool: str, path: Path) -> dict[str, Any]:
    """Stream a file to the pool, and return the job's result."""
    return Client(host.url, KEY).pool(pool.rpartition("/")[2]).add(path).model_dump()


def answer(host: Host, pool: str, y: np.ndarray, rows: Sequence[int | str] | np.ndarray) -> None:
    """Label the rows as a simulated annotator who is always right."""
    host.api.ok(
        "POST", f"{pool}/labels", {"labels": [{"id": str(row), "label": str(y[int(row)])} for row in rows]}
    )


def settle(host: Host) -> None:
    """Wait until no job is left but a purge, which is put off for minutes. A retrain that is put off starts now."""

    def idle() -> bool:
        left = [job for status in ("queued", "running") for job in host.api.all("/v1/jobs", status=status)]
        left = [job for job in left if (job["kind"], job["status"]) != ("purge", "queued")]
        if [(job["kind"], job["status"]) for job in left] == [("train", "queued")]:
            host.api.job(f"/v1/pools/{left[0]['pool']}/models")
        return not left

    until(idle, 1800)
