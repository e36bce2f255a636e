"""Showing how a file was read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from nextbatch.cli.failures import with_options
from nextbatch.cli.terminal import note, say, shortened, spelt

if TYPE_CHECKING:
    from nextbatch.schemas.items import LabelsStored
    from nextbatch.schemas.results import (
        FileReport,
        FirstRow,
        ItemsStored,
        LabelFileStored,
        PredictionsStored,
        Suggestions,
    )

_COLUMNS, _CLASSES = 8, 20


def _first(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def show_classes(counts: Mapping[str, int]) -> None:
    if counts:
        say(f"Classes: {_first([f'{name} ({count:,})' for name, count in counts.items()], _CLASSES)}")


def _line(name: str, text: str) -> str:
    return f"  {name + ':':10} {text}"


def _show_columns(report: FileReport) -> None:
    by_role: dict[str, list[str]] = {}
    for column, role in report.columns.items():
        by_role.setdefault(role, []).append(column)
    form = ", ".join(filter(None, (report.format, report.encoding, report.sheet)))
    if form == "zip" and not by_role:  # which a folder travels as
        return
    say(f"Read as {form}{', with these columns:' if by_role else '.'}")
    say(*(_line(role, _first(names, _COLUMNS)) for role, names in by_role.items()))


def _show_first(row: FirstRow, is_item: bool) -> None:
    """Only an item's own text is sure to be the one in which its spans count."""
    say("First row:")
    text = row.text if is_item else None
    for name, value in row.model_dump(exclude_none=True).items():
        say(_line(name, shortened(spelt(value, text) if name == "label" else str(value))))


def show_notes(result: ItemsStored | LabelsStored | PredictionsStored | Suggestions) -> None:
    note(*map(with_options, result.notes))
    note(*(f"Left out {one.id}: {one.reason}." for one in getattr(result, "left_out", ())))


def show_reading(result: ItemsStored | LabelFileStored | PredictionsStored) -> None:
    if result.file:
        _show_columns(result.file)
    if (preview := result.preview) and preview.first:
        _show_first(preview.first, is_item=hasattr(result, "added"))
        show_classes(preview.classes)
    show_notes(result)
