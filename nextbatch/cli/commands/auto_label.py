"""`nextbatch auto-label`: let the model label the rest, under a promise that an audit checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nextbatch.cli import sheets
from nextbatch.cli.commands import batches
from nextbatch.cli.failures import Failure
from nextbatch.cli.options import PoolName, remote
from nextbatch.cli.ranges import as_in
from nextbatch.cli.sheets import Sheet
from nextbatch.cli.terminal import counted, percent, say, table

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.audits import AutoLabelRun, Estimate
    from nextbatch.schemas.batches import Batch

Run = Annotated[str | None, typer.Argument(metavar="RUN", help="Default: the newest run with a verdict.")]
app = typer.Typer(no_args_is_help=True, help="Let the model label the rest, after an audit.")


def _estimate(found: Estimate | None) -> str:
    return f"{found.estimate:.1%} ({found.low:.1%} to {found.high:.1%})" if found else ""


def _bound(run: AutoLabelRun) -> str:
    """Of the labels that stand now, rounded down."""
    if not run.standing:
        return ""
    return f"{1000 * max(run.standing - (run.most_wrong or 0), 0) // run.standing / 10:.1f}%"


def show(run: AutoLabelRun) -> None:
    """A run's verdict."""
    if run.status == "applied":
        say(
            f"The audit passed: {counted(run.labelled or 0, 'item')} ({run.coverage:.1%} of the rest) "
            "got an automatic label."
        )
        if run.standing:
            say(f"Proven: the {run.standing:,} that stand have a precision of at least {_bound(run)}.")
        if run.target == "accuracy":
            say(
                f"The promise of {run.promise:.1%} is about the whole export, once people have labelled the rest."
            )
        if run.held_for:
            say(f"Held back: {counted(run.held_back or 0, 'item')}, to protect {', '.join(run.held_for)}.")
        if run.advice:
            say(run.advice)
    elif run.status in ("rejected", "abandoned"):
        say(f"The audit labelled nothing. {run.advice or ''}".strip())
    else:
        say(f"The run is {run.status}.")
    if run.accuracy and run.spans:
        say(f"Estimated: the model has every span right in {_estimate(run.accuracy)} of the candidates.")
        for name, found in run.spans:
            if found:
                say(f"Estimated: its spans' {'F1' if name == 'f1' else name} is {_estimate(found)}.")
    elif run.accuracy:
        say(f"Estimated: the model's accuracy on all the candidates is {_estimate(run.accuracy)}.")
    if run.cause and run.unconfirmed:
        say(f"To ask for second opinions: `nextbatch auto-label recheck {run.pool} --out second.csv`.")


def show_all(runs: Sequence[AutoLabelRun]) -> None:
    audit = ("audit", "wrong", "skipped", "unanswered", "removed")
    table(
        ("run", "status", "promise", *audit, "standing", "proven precision", "model's accuracy"),
        (
            [
                *(run.id, run.status, f"{percent(run.promise)} {run.target}"),
                *(run.audit_size, run.wrong, run.skipped, run.unanswered, run.removed),
                *(run.standing, _bound(run), _estimate(run.accuracy)),
            ]
            for run in runs
        ),
    )


def _chosen(client: Client, pool: str, run: str | None) -> AutoLabelRun:
    if run:
        return client.pool(pool).auto_label_run(run)
    for one in client.pool(pool).auto_label_runs():
        if one.status in ("applied", "rejected"):
            return one
    raise Failure(f"{pool} has no run with a verdict.")


@app.command()
@remote
def start(
    client: Client,
    pool: PoolName,
    sheet: Sheet,
    precision: Annotated[
        float | None,
        typer.Option(
            help="The share of automatic labels that must be right, from 0.5 up to 1. Default: 0.95.",
            callback=as_in("audits.NewAudit.precision"),
        ),
    ] = None,
    accuracy: Annotated[
        float | None,
        typer.Option(
            help="In place of --precision: the share of the finished export that must be right.",
            callback=as_in("audits.NewAudit.accuracy"),
        ),
    ] = None,
    class_loss: Annotated[
        float | None,
        typer.Option(
            help="The share of a small class that may get another's label; 1 holds nothing back. Default: 0.1.",
            callback=as_in("audits.NewAudit.class_loss"),
        ),
    ] = None,
    scope: Annotated[
        Literal["new", "all"] | None,
        typer.Option(help="Default: only the items that no run has taken, if they are enough."),
    ] = None,
    audit_size: Annotated[
        int | None,
        typer.Option(
            callback=as_in("audits.NewAudit.audit_size"),
            help="Items for you to label. Default: 400, or what fits.",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(callback=as_in("audits.NewAudit.seed"), help="Default: a new random one.")
    ] = None,
    hours: batches.Hours = None,
) -> Batch:
    """Draw an audit batch. Its last label sets off the auto-labelling."""
    sheets.check(sheet, pool)
    batch = client.pool(pool).auto_label(
        precision=precision,
        accuracy=accuracy,
        class_loss=class_loss,
        scope=scope,
        audit_size=audit_size,
        seed=seed,
        expires_in=batches.seconds(hours),
    )
    return batches.hand_out(client, batch, sheet)


@app.command()
@remote
def recheck(
    client: Client, pool: PoolName, sheet: Sheet, run: Run = None, hours: batches.Hours = None
) -> Batch:
    """Draw a blind batch of second opinions on an audit. Its last label sets off a new verdict."""
    sheets.check(sheet, pool)
    run = _chosen(client, pool, run).id
    batch = client.pool(pool).second_opinions(run, expires_in=batches.seconds(hours))
    return batches.hand_out(client, batch, sheet)


@app.command("show")
@remote
def show_run(client: Client, pool: PoolName, run: Run = None) -> AutoLabelRun:
    """Show a run's verdict. Its estimates by class and the commonest confusions follow."""
    show(found := _chosen(client, pool, run))
    if found.classes:
        say("")
        table(
            ("class", "labelled", "estimated precision", "estimated recall", "estimated loss"),
            (
                [one.name, one.labelled, *map(_estimate, (one.precision, one.recall, one.lost))]
                for one in found.classes
            ),
        )
    if found.confusions:
        say("")
        table(
            ("predicted", "answered", "times"),
            ([str(one.predicted), str(one.answered), one.count] for one in found.confusions),
        )
    return found


@app.command("list")
@remote
def list_runs(client: Client, pool: PoolName) -> list[AutoLabelRun]:
    """List the pool's runs, newest first."""
    runs = list(client.pool(pool).auto_label_runs())
    show_all(runs)
    if not runs:
        say(f"No runs yet. Start one with `nextbatch auto-label start {pool} --out audit.csv`.")
    return runs


@app.command()
@remote
def undo(
    client: Client,
    pool: PoolName,
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Default: the newest run whose labels stand.")
    ] = None,
) -> AutoLabelRun:
    """Take back a run's automatic labels. People's labels stay."""
    runs = client.pool(pool).auto_label_runs()
    run = run or next((one.id for one in runs if one.status == "applied"), None)
    if run is None:
        raise Failure(f"{pool} has no automatic labels to take back.")
    client.pool(pool).undo_auto_labels(run)
    undone = client.pool(pool).auto_label_run(run)
    say(f"The run {run} is {undone.status}.")
    return undone
