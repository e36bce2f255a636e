"""Users' names and values as messages show them."""

from collections.abc import Callable, Iterable
from typing import Any


def quoted(value: Any) -> str:
    text = str(value)
    return f'"{text[:60]}…"' if len(text) > 60 else f'"{text}"'


def listed(names: Iterable[str], most: int = 20, show: Callable[[str], str] = repr) -> str:
    shown = list(names)
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(map(show, shown[:most])) + more
