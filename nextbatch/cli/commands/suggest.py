"""`nextbatch suggest`: the pool's model, applied to items that are not in the pool."""

from __future__ import annotations

import codecs
import csv
import json
from itertools import zip_longest
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import Force, ImageFolder, ItemReading
from nextbatch.cli.options import PoolName, given, remote
from nextbatch.cli.terminal import counted, fields_of, percent, say, spelt, table
from nextbatch.cli.understood import show_notes
from nextbatch.client import writing
from nextbatch.schemas.names import EXPORT_FORMATS
from service.base.sheet_rows import runners_up
from service.base.spreadsheet import guard

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.results import Suggestions


def _write(result: Suggestions, file: IO[bytes], as_csv: bool) -> None:
    """In the form of an export, whose `source` keeps the rows from passing for people's labels."""
    text = codecs.getwriter("utf-8")(file)
    fields = "id", "label", "source", "confidence", "alternatives"
    if as_csv:
        (sheet := csv.writer(text)).writerow(fields)
    for item in result.items:
        row = fields_of(item) | {"source": "suggested"}
        if as_csv:
            cells = (row[name] for name in fields)
            sheet.writerow(
                guard(one) if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in cells
            )
        else:
            print(json.dumps({name: row[name] for name in fields}, ensure_ascii=False), file=text)


@remote
def suggest(
    client: Client,
    pool: PoolName,
    reading: ItemReading,
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE_OR_FOLDER", exists=True, help="Items in any form that `nextbatch add` takes."
        ),
    ] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text, in place of a file. Repeatable.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .jsonl file to write. Default: a table.")
    ] = None,
    force: Force = False,
    image_folder: ImageFolder = None,
) -> Suggestions:
    """Suggest labels for new items, by the pool's model. The pool does not change."""
    if bool(path) == bool(text):
        raise Failure("Give either a file or --text.", ExitCode.USAGE)
    if out:
        if (form := EXPORT_FORMATS.get(out.suffix.lower())) not in ("csv", "jsonl"):
            raise Failure("--out: end the name in .csv or .jsonl.", ExitCode.USAGE)
        writing.require_writable(out)
        if out.exists() and not force:
            raise Failure(f"{out} exists. Choose another --out, or add --force.")
    result = client.pool(pool).suggest(
        path or text or [], **reading.fields(), **given(image_folder=image_folder)
    )
    show_notes(result)
    if out:
        with writing.replacing(out) as file:
            _write(result, file, form == "csv")
        say(f"Wrote {counted(result.count, 'suggestion')} to {out}.")
    else:
        rows = (
            [one.id, spelt(one.label, shown), percent(one.confidence), runners_up(one)]
            for one, shown in zip_longest(result.items, text or ())
        )
        table(("id", "suggestion", "confidence", "alternatives"), rows)
    return result
