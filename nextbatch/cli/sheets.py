"""The sheet that a person fills in."""

from __future__ import annotations

import codecs
import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nextbatch.cli import pictures
from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.terminal import command, note, percent, say, shortened, spelt, table
from nextbatch.client import records, writing
from service.base.sheet_rows import CONTENT, rows_of, runners_up

if TYPE_CHECKING:
    from nextbatch import Pool
    from nextbatch.schemas.batches import BatchItem


@dataclass(frozen=True)
class Sheet:
    out: Annotated[Path | None, typer.Option(help="Write a sheet to fill in, such as batch.csv.")] = None
    delimiter: Annotated[
        Literal[",", ";"], typer.Option(help="Of a .csv sheet. Excel wants ; where decimals have a comma.")
    ] = ","


def check(sheet: Sheet, pool: str) -> None:
    """Refuse a path that cannot take the sheet. Called before a batch is leased for it, and again after."""
    if (path := sheet.out) is None:
        return
    if path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise Failure(
            f"--out: a sheet is a .csv or .tsv file, which Excel opens, or .jsonl; not {path.name}.",
            ExitCode.USAGE,
        )
    writing.require_writable(path)
    if not records.holds_anything(path):
        return
    if (record := records.of(path)) and record.export:
        raise Failure(f"{path} is an export. Choose another --out.")
    if not (record and record.is_spent(path)):
        send = command("label", record.pool if record else pool, path)
        raise Failure(
            f"{path} exists and may hold labels. Send them with `{send}`, remove the file, or choose another --out."
        )


def _make_way(path: Path) -> None:
    """A filled sheet is kept even once it has been sent: it may hold remarks, or rows that are still to do."""
    if not (records.holds_anything(path) and (record := records.of(path))):
        return
    if not record.is_untouched(path):
        note(f"The sheet that you sent is now {records.set_aside(path, 'sent')}.")
    elif record.batch:
        release = command("release", record.pool, record.batch)
        note(f"Replaced a blank sheet. If its items are still leased, free them with `{release}`.")


def _write_table(sheet: Sheet, path: Path, items: Sequence[BatchItem]) -> None:
    with writing.replacing(path) as file:
        # Without the BOM, Excel guesses wrongly.
        text = codecs.getwriter("utf-8-sig")(file, "backslashreplace")
        delimiter = "\t" if path.suffix.lower() == ".tsv" else sheet.delimiter
        csv.writer(text, delimiter=delimiter).writerows(rows_of(items))


def _write_lines(path: Path, items: Sequence[BatchItem]) -> None:
    """For a program to fill in. Nothing is cut short or guarded."""
    with writing.replacing(path) as file:
        for item in items:
            guess = item.suggestion
            row: dict[str, object] = {"id": item.id, "label": None, "suggestion": guess and guess.label}
            row |= {"confidence": guess and guess.confidence} | item.model_dump(include={"rank", *CONTENT})
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def _write(sheet: Sheet, path: Path, pool: Pool, items: Sequence[BatchItem], batch: str | None) -> None:
    items, page = pictures.save(pool, items, path)
    info = pool.info()
    check(sheet, pool.name)
    _make_way(path)
    if is_lines := path.suffix.lower() == ".jsonl":
        _write_lines(path, items)
    else:
        _write_table(sheet, path, items)
    # The server checks texts and data against the items. A sheet with neither is only as good as its ids.
    bare = any(item.text is None and not isinstance(item.data, dict) for item in items)
    created = info.created_at.isoformat() if bare else None
    records.remember(path, records.Record(pool.name, records.digest(path), batch=batch, created=created))
    say(f"Fill in the label column of {path}, then run: {command('label', pool.name, path)}")
    if not is_lines and info.task == "spans":
        say(
            "Copy in the suggestion or the text, with each span in brackets: to [Rome](LOC). For none, write []."
        )
    if page:
        say(f"To see the images, open {page}")


def _row(item: BatchItem) -> list[object]:
    label, confidence = (item.suggestion.label, item.suggestion.confidence) if item.suggestion else ("", None)
    data = None if item.data is None else json.dumps(item.data, ensure_ascii=False)
    return [
        item.rank,
        item.id,
        shortened(spelt(label, item.text)),
        percent(confidence),
        runners_up(item.suggestion),
        shortened(item.text or data or ""),
    ]


def present(sheet: Sheet, pool: Pool, items: Sequence[BatchItem], batch: str | None = None) -> None:
    """Write the items to the sheet if one was asked for, or else list them."""
    if sheet.out:
        _write(sheet, sheet.out, pool, items, batch)
    else:
        table(("rank", "id", "suggestion", "confidence", "alternatives", "content"), map(_row, items))
