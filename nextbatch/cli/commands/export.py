"""`nextbatch export`: every item's label, from a model that has seen all the labels so far."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import Force
from nextbatch.cli.options import Json, PoolName, remote
from nextbatch.cli.terminal import command, counted, note, plain, say
from nextbatch.client import records
from nextbatch.client.errors import Error
from nextbatch.schemas.names import EXPORT_FORMATS, ExportFormat, ExportPart, LabelSource, ModelKind

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.pools import Counts


def _failure(error: Error, pool: str, out: Path | None) -> Failure:
    """With the remedies that the command has."""
    failure = Failure.of(error, pool)
    if error.code == "export_changed" and out and (record := records.of(out)):
        return Failure(
            f"{out} has been changed since it was exported. Send the corrections with "
            f"`{command('label', record.pool, out)}`, choose another --out, or add --force."
        )
    if error.code == "file_exists":
        return Failure(f"{out} exists and is not an export. Choose another --out, or add --force.")
    if error.code == "pool_paused":
        return Failure(f"{failure} Resume it, or add --no-wait.")
    if error.job:
        return Failure(f"{failure} To export without retraining, add --no-wait.", failure.code)
    return failure


def _summary(counts: Counts, source: str | None, out: Path) -> str:
    what = (
        f"the items whose source is {source.replace(',', ' or ')}"
        if source
        else counted(counts.items, "item")
    )
    chosen = source.split(",") if source else get_args(LabelSource)
    parts = [f"{counts.labelled:,} labelled by people"] if "human" in chosen else []
    if "auto" in chosen and (counts.auto or not parts):
        parts.append(f"{counts.auto:,} {'' if parts else 'labelled '}automatically")
    return f"Wrote {what} to {out}{': ' if parts else ''}{', '.join(parts)}."


def _to_terminal() -> Callable[[bytes], None]:
    decode = codecs.getincrementaldecoder("utf-8")().decode
    begun = ""

    def write(block: bytes) -> None:
        nonlocal begun
        *lines, begun = (begun + decode(block)).split("\n")
        for line in lines:
            print(plain(line.removesuffix("\r")))

    return write


def _among(names: Any) -> Callable[[str | None], str | None]:
    def check(listed: str | None) -> str | None:
        for name in listed.split(",") if listed else ():
            if name.strip() not in get_args(names):
                raise typer.BadParameter(f"{name!r} is not one of {', '.join(get_args(names))}.")
        return listed and "".join(listed.split())

    return check


@remote
def export(
    client: Client,
    pool: PoolName,
    out: Annotated[Path | None, typer.Option(help="The file to write. Default: stdout.")] = None,
    format: Annotated[
        ExportFormat | None,
        typer.Option(help="Default: by the suffix of --out, or jsonl."),
    ] = None,
    include: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="More columns: content, votes, alternatives.", callback=_among(ExportPart)
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Only these labels: human, auto, suggested, none.",
            callback=_among(LabelSource),
        ),
    ] = None,
    model: Annotated[
        ModelKind | None, typer.Option(help="Whose suggestions. Default: the pool's model.")
    ] = None,
    no_wait: Annotated[
        bool,
        typer.Option("--no-wait", help="Use the model as it is, even if it has not seen the latest labels."),
    ] = False,
    force: Force = False,
) -> Json | None:
    """Write every item's label. Each comes with its source and confidence, and what --include names."""
    chosen = format or (EXPORT_FORMATS.get(out.suffix.lower()) if out else "jsonl")
    if not chosen:
        raise Failure(
            f"--out: end the name in one of {', '.join(EXPORT_FORMATS)}, or give --format.", ExitCode.USAGE
        )
    if not out and chosen == "parquet" and sys.stdout.isatty():
        raise Failure("Parquet is not for a terminal. Give --out.", ExitCode.USAGE)
    found, target = (
        client.pool(pool),
        out or (_to_terminal() if sys.stdout.isatty() else sys.stdout.buffer.write),
    )
    wanted: Json = {"format": chosen, "include": include or (), "source": source or (), "model": model}
    try:
        kept = found.export_to(target, **wanted, wait=not no_wait, force=force)
    except Error as error:
        raise _failure(error, pool, out) from None
    sys.stdout.flush()
    counts = (info := found.info()).counts
    if counts.unlabelled and chosen != "conll" and not info.current_model and not model:
        note("There is no model yet, so unlabelled items have no suggestion.")
    if kept:
        note(f"{out} may hold corrections, and is kept as {kept}.")
    if out is None:
        return None
    say(_summary(counts, source or ("human,auto" if chosen == "conll" else None), out))
    return {"file": str(out), "format": chosen, "counts": counts}
