"""`nextbatch connect` and `nextbatch disconnect`."""

from __future__ import annotations

import re
import sys
import time
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nextbatch.cli.commands.add import create_if_new
from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import FeatureOptions
from nextbatch.cli.options import Json, PoolName, given, remote
from nextbatch.cli.ranges import as_in
from nextbatch.cli.strategy_options import StrategyOptions
from nextbatch.cli.terminal import counted, note, progress, say
from nextbatch.client.errors import Error

if TYPE_CHECKING:
    from nextbatch import Client, Pool
    from nextbatch.schemas.destinations import Destination

app = typer.Typer(
    help="Let Nextbatch choose what an annotation tool shows next.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Url = Annotated[str, typer.Option(help="The tool's address.")]
STEPS = ("upload", "prepare", "batch")
"""The jobs that lead to a first batch."""
MODES = {
    "order": "Its tasks become the pool's items, and our batches come first.",
    "import": "It gets the pool's batches as new tasks.",
    None: "Tasks that it gets become items, and batches of the pool's own items become tasks.",
}


@dataclass(frozen=True)
class LoopOptions(StrategyOptions, FeatureOptions):
    pool: Annotated[
        str | None, typer.Option(help="The pool, which is made if need be. Default: named after the project.")
    ] = None
    mode: Annotated[
        Literal["order", "import"] | None,
        typer.Option(
            help="Order the tool's tasks, or import the pool's batches. Default: by what each holds."
        ),
    ] = None
    batch_size: Annotated[
        int | None,
        typer.Option(callback=as_in("pools.Autopilot.batch_size"), help="Items in a batch. Default: 50."),
    ] = None
    refill_below: Annotated[
        int | None,
        typer.Option(
            callback=as_in("pools.Autopilot.refill_below"),
            help="Refill when fewer are left. Default: half a batch.",
        ),
    ] = None
    allow_private: Annotated[
        bool, typer.Option("--allow-private", "--yes", help="Approve a private address without being asked.")
    ] = False
    wait: Annotated[bool, typer.Option(help="Stay until the first batch is in the tool.")] = True


def _add(pool: Pool, tool: Json, approved: bool) -> Destination:
    """Approval takes an operator's key, so it is sent only where the server needs it."""
    try:
        return pool.connect(**tool)
    except Error as error:
        if error.code != "private_address":
            raise
        question = f"{tool['url']} is on a private network. Let Nextbatch call this one address?"
        if not (approved or (sys.stdin.isatty() and typer.confirm(question, err=True))):
            raise
    return pool.connect(**tool, allow_private=True)


def _autopilot(pool: Pool, loop: LoopOptions) -> Json:
    wanted: Json = dict(pool.info().autopilot or {"batch_size": 50})
    wanted = loop.over(wanted | given(batch_size=loop.batch_size))
    if loop.batch_size or loop.refill_below or "refill_below" not in wanted:
        wanted["refill_below"] = loop.refill_below or (wanted["batch_size"] + 1) // 2
    return wanted


def _await_first_batch(client: Client, pool: Pool, tool: Destination) -> Destination:
    """Ends without one once nothing has been under way for a moment, as in a project that is empty or finished."""
    idle = 0
    with progress("Reading the tasks") as report:
        while not tool.details.ranked and idle < 3:
            time.sleep(0.5)
            tool = client.destination(tool.id)
            jobs = [job for job in islice(pool.jobs(), 20) if job.kind in STEPS]
            working = [job for job in jobs if not job.ended_at]
            last = jobs[0] if jobs and jobs[0].created_at > tool.created_at else None
            if problem := tool.problem or (
                last and last.status == "failed" and last.error and last.error.detail
            ):
                raise Failure(f"{problem} The pool stays connected until `nextbatch disconnect {pool.name}`.")
            if working:
                report(working[-1].progress or None, (working[-1].stage or "waiting").capitalize())
            idle = 0 if working or not tool.synced_at or pool.info().counts.leased else idle + 1
    return tool


def _connect(client: Client, wanted: Json, default_pool: str, loop: LoopOptions) -> Destination:
    pool = client.pool(loop.pool or default_pool)
    made = create_if_new(client, pool.name, {})
    try:
        autopilot = _autopilot(pool, loop)
        if features := loop.features():
            pool.update(features=features)
        tool = _add(pool, wanted | given(mode=loop.mode), loop.allow_private)
    except (Error, Failure, typer.Abort):
        if made:
            pool.delete()
        raise
    try:
        pool.update(autopilot=autopilot)
    except Error:  # only now are the tool's classes known
        note(f"The tool is connected, but gets no batches until `nextbatch autopilot {pool.name}` succeeds.")
        raise
    details = tool.details
    say(
        f"Connected {details.title!r} to the pool {pool.name}, to learn {details.question!r}.",
        MODES.get(details.mode, f"Its mode is {details.mode}."),
        f"Batches of {autopilot['batch_size']} follow whenever fewer than {autopilot['refill_below']} items are left.",
        f"These settings change, until `nextbatch disconnect {pool.name}` puts them back:",
        *(f"  {change}" for change in details.changes or ()),
    )
    note(*details.notes or ())
    if loop.wait:
        details = (tool := _await_first_batch(client, pool, tool)).details
        if details.left_out:
            note(f"Tasks left out: {details.left_out}")
        ranked = details.ranked
        say(
            f"Ranked {counted(ranked, 'task')}: {details.link}"
            if ranked
            else "There is nothing to label yet."
        )
    return tool


@app.command("label-studio")
@remote
def label_studio(
    client: Client,
    url: Url,
    token: Annotated[
        str, typer.Option(envvar="LABEL_STUDIO_API_KEY", help="A personal access token or a legacy token.")
    ],
    project: Annotated[int, typer.Option(help="The number in the project's URL.")],
    loop: LoopOptions,
    control: Annotated[
        str | None, typer.Option(help="The <Choices> or <Labels> to learn, if there are several.")
    ] = None,
    id_field: Annotated[
        str | None, typer.Option(help="The data key that holds each task's item id. Default: the task's id.")
    ] = None,
) -> Destination:
    """Drive a Label Studio project. Its most useful tasks come first, until you disconnect."""
    body = given(
        kind="label-studio", url=url, token=token, project=project, control=control, id_field=id_field
    )
    return _connect(client, body, f"label-studio-{project}", loop)


@app.command()
@remote
def argilla(
    client: Client,
    url: Url,
    token: Annotated[str, typer.Option(envvar="ARGILLA_API_KEY", help="An owner's or admin's API key.")],
    dataset: Annotated[str, typer.Option(help="The dataset's name or id.")],
    loop: LoopOptions,
    question: Annotated[str | None, typer.Option(help="The label question, if there are several.")] = None,
    field: Annotated[str | None, typer.Option(help="The text or image field. Default: the first.")] = None,
) -> Destination:
    """Drive an Argilla dataset. It gets batches with suggestions, and its labels come back."""
    body = given(kind="argilla", url=url, token=token, dataset=dataset, question=question, field=field)
    return _connect(client, body, "argilla-" + re.sub(r"[^\w.-]+", "-", dataset)[:80], loop)


def _tool_of(pool: Pool) -> Destination | None:
    return next((one for one in pool.destinations() if one.kind != "webhook"), None)


@remote
def disconnect(
    client: Client,
    pool: PoolName,
    force: Annotated[
        bool, typer.Option("--force", help="Forget the tool at once, without putting its settings back.")
    ] = False,
) -> Json:
    """Disconnect a pool's annotation tool. Its settings are put back, and the pool keeps its items and labels."""
    tool = _tool_of(found := client.pool(pool))
    if tool is None:
        raise Failure(f"The pool {pool} is connected to no annotation tool.", ExitCode.NOT_FOUND)
    if len(list(found.destinations())) == 1:  # nobody is left to send batches to
        found.update(autopilot=None)
    with progress("Putting the settings back"):
        left = client.delete_destination(tool.id, force=force)
        while left:
            if left.problem:
                raise Failure(
                    f"{left.problem} Nextbatch keeps trying for three days; --force gives up now.",
                    ExitCode.UNAVAILABLE,
                )
            time.sleep(0.5)
            left = _tool_of(found)
    outcome = "were left as they are" if force else "are as they were"
    say(f"Disconnected {tool.details.title!r}. Its settings {outcome}.")
    return {"id": tool.id, "restored": not force}
