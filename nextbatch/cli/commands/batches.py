"""The commands that hand out items: `next`, `search`, `release` and `autopilot`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from nextbatch.cli import sheets, terminal
from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.options import Json, PoolName, given, remote
from nextbatch.cli.ranges import as_in
from nextbatch.cli.sheets import Sheet
from nextbatch.cli.strategy_options import StrategyOptions
from nextbatch.cli.terminal import counted, note, progress, say
from nextbatch.client.errors import Error

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.batches import Batch
    from nextbatch.schemas.pools import Pool as PoolInfo
    from nextbatch.schemas.results import Matches

HOUR = 3600
Seed = Annotated[
    int | None,
    typer.Option(
        callback=as_in("batches.NewBatch.seed"), help="The same pool, labels and seed give the same batch."
    ),
]
Hours = Annotated[
    float | None,
    typer.Option(
        help="How long the items stay leased. Default: a day; a week for an audit.",
        callback=as_in("batches.Lease.expires_in", HOUR),
    ),
]


def seconds(hours: float | None) -> float | None:
    return hours and hours * HOUR


def _why_none(client: Client, batch: Batch) -> str:
    if batch.items:
        return f"Nothing is left to label in {batch.id}, which is {batch.status}."
    sentences, pool = ["Nothing is left to label.", *batch.notes], client.pool(batch.pool)
    if held := next(pool.batches("open"), None):
        sentences.append(
            f"Open batches hold {counted(pool.info().counts.leased, 'item')}: get the newest again with "
            f"`nextbatch next {pool.name} --batch {held.id}`."
        )
    return " ".join(sentences)


def hand_out(client: Client, batch: Batch, sheet: Sheet) -> Batch:
    """Show a batch or write its sheet."""
    waiting = [item for item in batch.items if item.leased]
    if not waiting:
        raise Failure(_why_none(client, batch), ExitCode.NOTHING_LEFT)
    note(*batch.notes)
    say(f"Batch {batch.id}: {counted(len(waiting), 'item')}, picked by {batch.strategy}.")
    try:
        sheets.present(sheet, client.pool(batch.pool), waiting, batch.id)
    except (OSError, Error, Failure, KeyboardInterrupt):
        note(f"The batch is still leased. Get it with `nextbatch next {batch.pool} --batch {batch.id}`.")
        raise
    return batch


def _batch_of(client: Client, pool: str, batch_id: str) -> Batch:
    batch = client.batch(batch_id)
    if batch.pool != pool:
        raise Failure(f"The batch {batch_id} belongs to the pool {batch.pool}, not {pool}.")
    return batch


@remote
def next_batch(
    client: Client,
    pool: PoolName,
    sheet: Sheet,
    picking: StrategyOptions,
    size: Annotated[int, typer.Option(callback=as_in("batches.NewBatch.size"), help="How many items.")] = 50,
    seed: Seed = None,
    annotator: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whom a review is for: leave out what they have answered."),
    ] = None,
    hours: Hours = None,
    batch: Annotated[
        str | None, typer.Option(metavar="ID", help="Pick nothing new: give what is left of this batch.")
    ] = None,
) -> Batch:
    """Pick the items to label next."""
    sheets.check(sheet, pool)
    if batch:
        return hand_out(client, _batch_of(client, pool, batch), sheet)
    picked = client.pool(pool).next(
        size, **picking.over({}), seed=seed, annotator=annotator, expires_in=seconds(hours)
    )
    return hand_out(client, picked, sheet)


@remote
def search(
    client: Client,
    pool: PoolName,
    like: Annotated[list[str], typer.Argument(metavar="ID...", help="Examples of what you are looking for.")],
    sheet: Sheet,
    unlike: Annotated[
        list[str] | None,
        typer.Option("--not", metavar="ID", help="An example of what you are not. Repeatable."),
    ] = None,
    size: Annotated[int, typer.Option(callback=as_in("items.NewSearch.size"), help="How many items.")] = 20,
) -> Matches:
    """Find more items like the given ones."""
    sheets.check(sheet, pool)
    found = client.pool(pool).search(like, unlike or (), size=size)
    if sheet.out or not terminal.as_json.get():
        from nextbatch.schemas.batches import BatchItem

        items = []
        with progress("Fetching the items") as report:
            for hit in found.items:
                items.append(BatchItem(**dict(client.pool(pool).item(hit.id)) | dict(hit), leased=False))
                report(len(items) / len(found.items), "Fetching the items")
        sheets.present(sheet, client.pool(pool), items)
    return found


@remote
def release(
    client: Client,
    pool: PoolName,
    batch: Annotated[
        str | None, typer.Argument(metavar="BATCH", help="Default: every open batch but an audit.")
    ] = None,
) -> Json:
    """Let a batch's unlabelled items be picked again."""
    listed = [_batch_of(client, pool, batch)] if batch else client.pool(pool).batches("open")
    released = [one for one in listed if one.status == "open" and (batch or one.purpose != "audit")]
    for one in released:
        client.release_batch(one.id)
        say(f"Released {counted(one.remaining, 'item')} of {one.id}.")
    if not released:
        say("That batch is not open." if batch else "There is no open batch to release.")
    return {"released": [one.id for one in released]}


def describe_autopilot(pool: PoolInfo) -> str:
    if not (pilot := pool.autopilot):
        return "off"
    spent = pilot.budget and pool.counts.labelled >= pilot.budget
    resting = (
        f"; resting until {'that is raised' if spent else 'labels or items arrive'}" if pool.resting else ""
    )
    budget = f", up to {counted(pilot.budget, 'label')}" if pilot.budget else ""
    options = ", ".join(f"{name} {value!r}" for name, value in pilot.options.items())
    return (
        f"{counted(pilot.batch_size, 'item')} by {pilot.strategy}{options and f' ({options})'} "
        f"whenever fewer than {pilot.refill_below:,} are leased{budget}{resting}"
    )


@remote
def autopilot(
    client: Client,
    pool: PoolName,
    picking: StrategyOptions,
    size: Annotated[
        int | None,
        typer.Option(callback=as_in("pools.Autopilot.batch_size"), help="Items in each batch. At first: 50."),
    ] = None,
    refill_below: Annotated[
        int | None,
        typer.Option(
            callback=as_in("pools.Autopilot.refill_below"),
            help="Refill when fewer are leased. At first: a fifth of --size.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=0, help="Rest once the pool has this many labels. 0 for no limit, as at first."),
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop issuing batches.")] = False,
) -> PoolInfo:
    """Keep sending batches to the pool's destinations."""
    wanted = given(batch_size=size, refill_below=refill_below)
    wanted |= {} if budget is None else {"budget": budget or None}
    if off and (wanted or picking != StrategyOptions()):
        raise Failure("--off goes with no other option.", ExitCode.USAGE)
    first = {"batch_size": 50, "refill_below": max((size or 50) // 5, 1)}
    pilot = None if off else picking.over(dict(client.pool(pool).info().autopilot or first) | wanted)
    changed = client.pool(pool).update(autopilot=pilot)
    say(f"Autopilot: {describe_autopilot(changed)}.")
    return changed
