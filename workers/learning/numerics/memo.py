"""Results that are kept for as long as their owner."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def __call__(self, key: Hashable, compute: Callable[[], T], edition: object = None) -> T:
        """One result a key, until its `edition` changes."""
        if key not in self._kept or self._kept[key][0] != edition:
            self._kept.pop(key, None)  # so that the old and the new are never in memory together
            self._kept[key] = edition, compute()
        return self._kept[key][1]
