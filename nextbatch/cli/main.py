"""The `nextbatch` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nextbatch.cli import terminal
from nextbatch.cli.commands import (
    add,
    auto_label,
    backup,
    batches,
    connect,
    demo,
    export,
    keys,
    labels,
    pools,
    predictions,
    recall,
    serve,
    simulate,
    status,
    suggest,
)
from nextbatch.cli.failures import foreseen


class _Group(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.Abort, typer.TyperException):
            raise
        except Exception as error:
            if (failure := foreseen(error)) is None:
                raise
            terminal.note(f"Error: {failure}")
            terminal.show_json({"error": {"detail": str(failure), "status": failure.status}})
            raise typer.Exit(failure.code) from None


# Help drawn by rich takes three times as long.
app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nextbatch {version('nextbatch')}")
        raise typer.Exit


@app.callback()
def nextbatch(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Nextbatch tells annotation tools what to label next. Try `nextbatch demo`."""


app.command()(demo.demo)
app.command()(serve.serve)
app.command()(add.add)
app.command("next")(batches.next_batch)
app.command()(labels.label)
app.command()(status.status)
app.command()(export.export)
app.command()(pools.classes)
app.command()(predictions.predictions)
app.command()(predictions.ask)
app.command()(suggest.suggest)
app.command()(batches.search)
app.command()(pools.train)
app.command()(batches.release)
app.command()(batches.autopilot)
app.command()(pools.rename_class)
app.command()(pools.delete)
app.command()(simulate.simulate)
app.command()(serve.api)
app.command()(serve.worker)
app.add_typer(auto_label.app, name="auto-label")
app.add_typer(recall.app, name="recall")
app.add_typer(keys.app, name="keys")
app.add_typer(keys.workspaces, name="workspaces")
app.command()(backup.backup)
app.command()(backup.restore)
app.add_typer(connect.app, name="connect")
app.command()(connect.disconnect)
