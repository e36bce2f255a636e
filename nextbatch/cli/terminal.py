"""Everything that the command prints. Results go to stdout; notes and progress go to stderr."""

import json
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from nextbatch.client.watcher import Report, Watcher

if TYPE_CHECKING:
    from nextbatch.schemas.base import AnyLabel, Span

as_json = ContextVar("as_json", default=False)
"""While set, stdout is kept for the command's JSON."""

# Control characters, line separators, the overrides of text direction, and lone surrogates.
_ACTIVE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Users' text cannot move the cursor, change colours or pass for another line."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*lines: str) -> None:
    if not as_json.get():
        for line in lines:
            print(plain(line), flush=True)


def fields_of(reply: Any) -> dict[str, Any]:
    """A reply, as the API gives it."""
    return reply.model_dump(mode="json")


def show_json(result: object) -> None:
    if as_json.get():
        print(json.dumps(result, default=fields_of), flush=True)


def note(*lines: str) -> None:
    for line in lines:
        print(plain(line), file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, length: int = 70) -> str:
    text = " ".join(text[: 10 * length].split())
    return text if len(text) <= length else f"{text[: length - 3]}..."


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def spelt(label: "AnyLabel", text: str | None = None) -> str:
    """A span shows its words where `text` holds them, and else its offsets."""

    def part(one: "str | Span") -> str:
        if isinstance(one, str):
            return one
        start, end = one["start"], one["end"]
        return f"[{text[start:end] if text and end <= len(text) else f'{start}:{end}'}]({one['label']})"

    if isinstance(label, str) or not label:
        return str(label)
    return ("|" if isinstance(label[0], str) else " ").join(map(part, label))


def command(*words: object) -> str:
    """A command line that can be pasted into a shell, whatever a path in it holds."""
    return shlex.join(["nextbatch", *map(str, words)])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:,}" if type(value) is int else plain(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never cut to the terminal's width, so that ids can be copied. Columns that are empty are left out."""
    from rich.cells import cell_len

    cells = [list(map(_cell, row)) for row in (header, *rows)]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip())


@contextmanager
def progress(what: str) -> Iterator[Report]:
    """A bar on a terminal. A log gets a line now and then, and none for quick work."""
    if not sys.stderr.isatty():
        due = time.monotonic() + 5

        def log(share: float | None, stage: str) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + 15
                note(stage + (f": {share:.0%}" if share else ""))

        yield log
        return

    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(
        *columns,
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(plain(what), total=None)
        yield lambda share, stage: bar.update(
            task, description=plain(stage), completed=share or 0, total=None if share is None else 1
        )


class TerminalWatcher(Watcher):
    def note(self, text: str) -> None:
        note(text)

    def progress(self, what: str) -> AbstractContextManager[Report]:
        return progress(what)
