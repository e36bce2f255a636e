"""The commands that retrain, mend and delete a pool."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextbatch.cli.commands.add import classes_in
from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.options import Json, PoolName, remote
from nextbatch.cli.terminal import counted, say, shortened, table
from nextbatch.schemas.names import ModelKind

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.pools import ClassCount, Model
    from nextbatch.schemas.pools import Pool as PoolInfo


@remote
def train(
    client: Client,
    pool: PoolName,
    model: Annotated[ModelKind | None, typer.Option(help="Default: the pool's own.")] = None,
    use: Annotated[bool, typer.Option("--use", help="Make --model the one that suggests labels.")] = False,
) -> Model:
    """Retrain now. New labels also set this off by themselves."""
    trained = client.pool(pool).train(model)
    say(f"Trained {trained.kind} on {counted(trained.labels, 'label')}.")
    if use:
        client.pool(pool).update(model=trained.kind)
    return trained


@remote
def classes(
    client: Client,
    pool: PoolName,
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", exists=True, dir_okay=False, help="A table with the columns name and description."
        ),
    ] = None,
) -> list[ClassCount]:
    """Show the classes, or set them from a file. Any other label is then refused."""
    found = client.pool(pool)
    if path:
        found.update(classes=classes_in(path))
    listed = list(found.classes())
    table(
        ("class", "labelled", "description"),
        ([one.name, one.labelled, shortened(one.description or "")] for one in listed),
    )
    if not listed:
        say("No classes yet.")
    return listed


@remote
def rename_class(
    client: Client,
    pool: PoolName,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="If this class exists, the two become one for good.")
    ],
) -> PoolInfo:
    """Rename a class, or merge it into another."""
    changed = client.pool(pool).rename_class(old, new)
    say(f"What was labelled {old} is now {new}.")
    return changed


@remote
def delete(
    client: Client,
    pool: PoolName,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Delete only this item. Repeatable.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> Json:
    """Delete a pool, or some of its items, with their labels."""
    counts, ids = (found := client.pool(pool)).info().counts, list(dict.fromkeys(item or ()))
    for item_id in ids:
        found.item(item_id)  # so that a slip in one id deletes nothing
    what = (
        f"{counted(len(ids), 'item')} of {pool}"
        if ids
        else f"{pool}, with {counted(counts.items, 'item')} and {counted(counts.labelled, 'label')}"
    )
    if not yes:
        if not sys.stdin.isatty():
            raise Failure(f"This would delete {what}. Add --yes to do it.", ExitCode.USAGE)
        typer.confirm(f"Delete {what}?", abort=True, err=True)
    for item_id in ids:
        found.delete_item(item_id)
    if not ids:
        found.delete()
    say(f"Deleted {what}.")
    return {"pool": pool, "items": len(ids) or counts.items}
