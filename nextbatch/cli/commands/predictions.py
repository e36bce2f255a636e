"""The commands that bring in what models outside know: `predictions` and `ask`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import DryRun, PredictionReading
from nextbatch.cli.options import Json, PoolName, given, remote
from nextbatch.cli.terminal import counted, percent, say, table
from nextbatch.cli.understood import show_reading

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.predictions import Source
    from nextbatch.schemas.results import PredictionsStored


def show_sources(sources: Sequence[Source]) -> None:
    table(
        ("source", "predictions", "abstained", "agree with people", "estimated accuracy"),
        (
            [
                one.name,
                one.predictions,
                one.abstained or None,
                f"{one.agreed:,} of {one.compared:,}" if one.compared else "",
                percent(one.accuracy),
            ]
            for one in sources
        ),
    )


@remote
def predictions(
    client: Client,
    pool: PoolName,
    reading: PredictionReading,
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A table of ids, with labels or scores. Without one, the sources are listed.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Who made them. Default: --label-column, or the file's name."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop all the source's earlier predictions.")
    ] = False,
    skip_unknown: Annotated[
        bool, typer.Option("--skip-unknown", help="Leave out rows about items that the pool lacks.")
    ] = False,
    delete: Annotated[str | None, typer.Option(metavar="SOURCE", help="Delete this source.")] = None,
    dry_run: DryRun = False,
) -> PredictionsStored | list[Source] | Json:
    """Send another model's labels, or list their sources. They may come from an LLM, an older model or a rule."""
    found, options = client.pool(pool), reading.fields()
    options |= given(source=source, replace=replace, skip_unknown=skip_unknown, dry_run=dry_run)
    if (path and delete) or (options and not path):
        raise Failure(
            "Give a file with its options, or --delete SOURCE, or nothing to list the sources.",
            ExitCode.USAGE,
        )
    if delete:
        found.delete_source(delete)
        say(f"Deleted the source {delete}.")
        return {"deleted": delete}
    if path is None:
        show_sources(sources := list(found.sources()))
        if not sources:
            say(
                f"No predictions yet. Send some with `nextbatch predictions {pool} FILE` or `nextbatch ask {pool}`."
            )
        return sources
    result = found.add_predictions(path, **options)
    show_reading(result)
    what = f"{counted(result.stored, 'prediction')} under the source {result.source}"
    say(f"Would store {what}. Nothing was stored." if dry_run else f"Stored {what}.")
    if result.unknown:
        say(f"Left out, since the pool lacks their items: {result.unknown:,}.")
    return result


def _object(text: str | None) -> Json | None:
    try:
        if text is None or isinstance(parsed := json.loads(text), dict):
            return None if text is None else parsed
    except ValueError:
        pass
    raise Failure("""--extra: give a JSON object, such as '{"reasoning_effort": "low"}'.""", ExitCode.USAGE)


@remote
def ask(
    client: Client,
    pool: PoolName,
    endpoint: Annotated[
        str,
        typer.Option(
            "--endpoint",
            "--base-url",
            envvar="OPENAI_BASE_URL",
            metavar="URL",
            help="An OpenAI-compatible API, such as http://127.0.0.1:8080/v1.",
        ),
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help="The endpoint's name for the LLM.")],
    budget: Annotated[
        int,
        typer.Option(
            min=1, help="The most items to ask about, one a call, counting earlier runs of the source."
        ),
    ],
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="For its predictions. Default: --model.")
    ] = None,
    key_variable: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable that holds the LLM's key. Default: OPENAI_API_KEY."),
    ] = None,
    instructions: Annotated[str | None, typer.Option(help="What the task is, in your own words.")] = None,
    examples: Annotated[int, typer.Option(min=0, help="The most labelled items to show in each call.")] = 20,
    parallel: Annotated[int, typer.Option(min=1, max=64, help="Calls under way at once.")] = 4,
    rate: Annotated[float | None, typer.Option(min=0.01, help="The most calls a minute.")] = None,
    extra: Annotated[str | None, typer.Option(metavar="JSON", help="More fields for each request.")] = None,
) -> Json:
    """Ask an LLM about the items that are most worth it. Its answers are stored as predictions."""
    if key_variable and not os.environ.get(key_variable):
        raise Failure(
            "--key-variable: no such variable is set. Give its name, and not the key.", ExitCode.USAGE
        )
    asked = client.pool(pool).ask(
        endpoint,
        model,
        budget=budget,
        source=source,
        key=os.environ[key_variable] if key_variable else None,
        instructions=instructions,
        examples=examples,
        parallel=parallel,
        rate=rate,
        extra=_object(extra),
    )
    tokens = f", for {asked.prompt_tokens:,} tokens in and {asked.completion_tokens:,} out"
    say(f"Asked {asked.source} about {counted(asked.calls, 'item')}{tokens if asked.prompt_tokens else ''}.")
    if asked.unusable:
        say(f"Replies that named none of the classes: {asked.unusable:,}.")
    if asked.earlier:
        say(f"Asked about in earlier runs, and counted towards --budget: {asked.earlier:,}.")
    if asked.earlier + asked.calls < budget:
        say("No other item is worth asking about: the rest are labelled, leased, being encoded or copies.")
    return vars(asked)
