"""Spreads whole blocks of arithmetic over a job's threads.

A host keeps BLAS to one thread. Its own threads wait for each other within every product, which makes a small
retrain ten times slower on cores that other jobs share. Blocks do not wait for each other.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

threads = 1
"""A worker sets this as it starts."""
_NAME = "blocks"


def each(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[tuple[Part, Result]]:
    """Each part with its result, in order, so that sums do not depend on the number of threads.

    `work` may run on another thread: it reports no progress, and shares nothing that it writes.
    """
    rest = iter(parts)
    first = list(islice(rest, threads))
    if len(first) < 2 or threading.current_thread().name.startswith(_NAME):
        yield from ((part, work(part)) for part in chain(first, rest))
        return
    pool = ThreadPoolExecutor(threads, _NAME)
    try:
        ahead = deque((part, pool.submit(work, part)) for part in first)
        while ahead:
            ahead.extend((part, pool.submit(work, part)) for part in islice(rest, 1))
            part, future = ahead.popleft()
            yield part, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def run(work: Callable[[Part], object], parts: Iterable[Part]) -> None:
    """For work that fills its own part of an array."""
    deque(each(work, parts), 0)
