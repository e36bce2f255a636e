"""`nextbatch add`: items into a pool, which is made if need be."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import DryRun, ImageFolder, ItemReading, PoolKind
from nextbatch.cli.options import Json, PoolName, given, remote, wants_spans
from nextbatch.cli.terminal import counted, fields_of, note, say
from nextbatch.cli.understood import show_reading
from nextbatch.client.errors import Error, NotFound

if TYPE_CHECKING:
    from nextbatch import Client, Pool
    from nextbatch.client.uploads import Source
    from nextbatch.schemas.pools import Pool as PoolInfo
    from nextbatch.schemas.results import ItemsStored


def create_if_new(client: Client, name: str, wanted: Json) -> bool:
    """True if the pool is new."""
    try:
        client.create_pool(name, **wanted)
    except Error as error:
        if error.code != "already_exists":
            raise
        return False
    return True


def _require_task(pool: PoolInfo, wanted: Json) -> None:
    if wanted.get("task", pool.task) != pool.task:
        raise Failure(f"--task: {pool.name} exists, and its task is {pool.task}. Choose another name.")
    if wanted.get("multi_label") and not pool.multi_label:
        raise Failure(f"--multi-label: {pool.name} exists, and takes one label an item. Choose another name.")


def _delete_if_empty(pool: Pool) -> None:
    with suppress(Error):
        if not any(job.kind == "upload" for job in pool.unfinished_jobs()) and not pool.info().counts.items:
            pool.delete()


@contextmanager
def _to_fill(client: Client, name: str, wanted: Json) -> Iterator[tuple[Pool, bool]]:
    """The pool, and whether it is new. A new one goes if its file fails, so that the next try may choose anew."""
    pool = client.pool(name)
    if not (created := create_if_new(client, name, wanted)):
        _require_task(pool.info(), wanted)
        if changes := {
            field: value for field, value in wanted.items() if field not in ("task", "multi_label")
        }:
            pool.update(**changes)
    try:
        yield pool, created
    except Error as error:
        if created and error.code != "no_answer":
            _delete_if_empty(pool)
        raise


@contextmanager
def _to_rehearse(client: Client, name: str, wanted: Json) -> Iterator[tuple[Pool, bool]]:
    """The pool, and whether it would be new. A new one is tried under another name."""
    try:
        _require_task((pool := client.pool(name)).info(), wanted)
    except NotFound:
        pool = client.create_pool(f"dry-run-{secrets.token_hex(4)}", **wanted)
    if not (is_new := pool.name != name) and "classes" in wanted:
        note(
            "A dry run checks the labels against the classes that the pool has now, and not against --classes."
        )
    try:
        yield pool, is_new
    finally:
        if is_new:
            pool.delete()


def _add(client: Client, name: str, wanted: Json, source: Source, options: Json) -> tuple[bool, ItemsStored]:
    """Whether the pool is new, and what adding gave."""
    is_new = False
    try:
        with (_to_rehearse if options.get("dry_run") else _to_fill)(client, name, wanted) as (pool, is_new):
            return is_new, pool.add(source, **options)
    except Error as error:
        if not (is_new and wants_spans(wanted, error.field)):
            raise
    note("The file holds spans, so the pool's task is spans.")
    return _add(client, name, wanted | {"task": "spans"}, source, options)


def classes_in(path: Path) -> list[Json]:
    from workers.readers import read_classes

    return [{"name": name} | given(description=text) for name, text in read_classes(path).items()]


def _show(result: ItemsStored, pool: str, is_new: bool, dry_run: bool) -> None:
    show_reading(result)
    came = {"label": result.labels, "prediction": result.predictions}
    beside = " and ".join(counted(count, noun) for noun, count in came.items() if count)
    what = f"{counted(result.added, 'item')} to {'the new pool ' if is_new else ''}{pool}"
    what += beside and f", with {beside}"
    say(f"Would add {what}. Nothing was stored." if dry_run else f"Added {what}.")
    others = {
        "Given new content": result.replaced,
        "There already": result.unchanged,
        "Being encoded in the background": result.encoding,
    }
    say(*(f"{kind}: {count:,}." for kind, count in others.items() if count))


@remote
def add(
    client: Client,
    pool: PoolName,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE_OR_FOLDER",
            exists=True,
            help="CSV, TSV, a workbook, JSON, JSON Lines, CoNLL, Parquet, .npy, .npz, or a ZIP or folder of images "
            "or texts.",
        ),
    ],
    kind: PoolKind,
    reading: ItemReading,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Refuse any other label. Default: accept every label.")
    ] = None,
    classes_file: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="As --classes, from a table with the columns name and description.",
        ),
    ] = None,
    prediction_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column of another model's labels, stored as predictions."),
    ] = None,
    confidence_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of their confidences.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Accept new content under known ids.")] = False,
    image_folder: ImageFolder = None,
    dry_run: DryRun = False,
) -> Json:
    """Add items, and create the pool if it is new."""
    from nextbatch.client.uploads import source_of
    from nextbatch.schemas.base import names_in_line

    source = source_of(path, note)  # a folder without images is refused before a pool is made
    if classes and classes_file:
        raise Failure("Give either --classes or --classes-file.", ExitCode.USAGE)
    listed = classes_in(classes_file) if classes_file else names_in_line(classes) if classes else None
    wanted = kind.fields() | given(classes=listed)
    options = reading.fields() | given(replace=replace, image_folder=image_folder, dry_run=dry_run)
    options |= given(prediction_column=prediction_column, confidence_column=confidence_column)
    is_new, result = _add(client, pool, wanted, source, options)
    _show(result, pool, is_new, dry_run)
    return {"pool": pool, "created": is_new and not dry_run} | fields_of(result)
