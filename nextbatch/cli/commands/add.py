"""`nextbatch add`: items into a pool, which is made if need be."""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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


def _adjust(pool: Pool, wanted: Json) -> None:
    _require_task(pool.info(), wanted)
    changes: Any = {field: value for field, value in wanted.items() if field not in ("task", "multi_label")}
    if changes:
        pool.update(**changes)


def _delete_if_empty(pool: Pool) -> None:
    """Remove a pool whose first file failed, so that the next try may choose other options."""
    with suppress(Error):
        if not any(job.kind == "upload" for job in pool.unfinished_jobs()) and not pool.info().counts.items:
            pool.delete()


def _for_spans(wanted: Json) -> Json:
    note("The file holds spans, so the pool's task is spans.")
    return wanted | {"task": "spans"}


def _add(client: Client, name: str, wanted: Json, source: Source, options: Json) -> tuple[bool, ItemsStored]:
    """Whether the pool is new, and what adding gave."""
    pool = client.pool(name)
    if not (created := create_if_new(client, name, wanted)):
        _adjust(pool, wanted)
    try:
        return created, pool.add(source, **options)
    except Error as error:
        if created and error.code != "no_answer":
            _delete_if_empty(pool)
        if not (created and wants_spans(wanted, error.field)):
            raise
    return _add(client, name, _for_spans(wanted), source, options)


def _rehearse(
    client: Client, name: str, wanted: Json, source: Source, options: Json
) -> tuple[bool, ItemsStored]:
    """Whether the pool would be new, and what adding would give. A new one is tried under another name."""
    try:
        info = client.pool(name).info()
    except NotFound:
        trial = client.create_pool(f"dry-run-{secrets.token_hex(4)}", **wanted)
        try:
            return True, trial.add(source, dry_run=True, **options)
        except Error as error:
            if not wants_spans(wanted, error.field):
                raise
        finally:
            trial.delete()
        return _rehearse(client, name, _for_spans(wanted), source, options)
    _require_task(info, wanted)
    if "classes" in wanted:
        note(
            "A dry run checks the labels against the classes that the pool has now, and not against --classes."
        )
    return False, client.pool(name).add(source, dry_run=True, **options)


def classes_in(path: Path) -> list[Json]:
    from workers.readers import read_classes

    return [{"name": name} | given(description=text) for name, text in read_classes(path).items()]


def _summary(result: ItemsStored, pool: str, created: bool) -> str:
    came = [
        counted(count, noun)
        for count, noun in ((result.labels, "label"), (result.predictions, "prediction"))
        if count
    ]
    labels = f", with {' and '.join(came)}" if came else ""
    return f"{counted(result.added, 'item')} to {'the new pool ' if created else ''}{pool}{labels}"


def _show_counts(result: ItemsStored) -> None:
    for count, what in (
        (result.replaced, "Given new content"),
        (result.unchanged, "There already"),
        (result.encoding, "Being encoded in the background"),
    ):
        if count:
            say(f"{what}: {count:,}.")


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
    options = reading.fields() | given(replace=replace, image_folder=image_folder)
    options |= given(prediction_column=prediction_column, confidence_column=confidence_column)
    if dry_run:
        created, result = _rehearse(client, pool, wanted, source, options)
        show_reading(result)
        say(f"Would add {_summary(result, pool, created)}. Nothing was stored.")
        _show_counts(result)
        return {"pool": pool, "created": False} | fields_of(result)
    created, result = _add(client, pool, wanted, source, options)
    show_reading(result)
    say(f"Added {_summary(result, pool, created)}.")
    _show_counts(result)
    return {"pool": pool, "created": created} | fields_of(result)
