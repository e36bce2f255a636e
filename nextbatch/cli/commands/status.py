"""`nextbatch status`: all pools at a glance, or one in full."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from nextbatch.cli.commands import auto_label
from nextbatch.cli.commands.batches import describe_autopilot
from nextbatch.cli.commands.predictions import show_sources
from nextbatch.cli.options import Json, pool_name, remote
from nextbatch.cli.terminal import counted, fields_of, percent, say, table

if TYPE_CHECKING:
    from nextbatch import Client
    from nextbatch.schemas.audits import Progress
    from nextbatch.schemas.batches import BatchSummary
    from nextbatch.schemas.jobs import Job
    from nextbatch.schemas.pools import Annotator, ClassCount
    from nextbatch.schemas.pools import Pool as PoolInfo
    from nextbatch.schemas.predictions import Source

COUNTS = ("items", "labelled", "auto", "skipped", "unlabelled", "leased", "disputed", "encoding")
LONGEST_LIST = 12


def _counts(pools: list[PoolInfo]) -> None:
    shown = [
        name for name in COUNTS if name in COUNTS[:2] or any(getattr(pool.counts, name) for pool in pools)
    ]
    table(("pool", *shown), ([pool.name, *(getattr(pool.counts, name) for name in shown)] for pool in pools))


def _classes(counts: list[ClassCount]) -> str:
    named = [f"{one.name} {one.labelled:,}" for one in sorted(counts, key=lambda one: -one.labelled)]
    if len(named) > LONGEST_LIST:
        half = LONGEST_LIST // 2
        named[half:-half] = [f"({len(named) - LONGEST_LIST:,} more)"]
    return ", ".join(named) or "none yet"


def _show_state(
    pool: PoolInfo, class_counts: list[ClassCount], batches: list[BatchSummary], jobs: list[Job]
) -> None:
    _counts([pool])
    model = pool.current_model
    trained = f"trained on {counted(model.labels, 'label')}" if model else "not trained yet"
    say("", f"Classes:    {_classes(class_counts)}", f"Model:      {pool.model}, {trained}")
    if (used := pool.encoders) and used.text_model:
        prompt = f", with the prompt {used.text_prompt!r}" if used.text_prompt else ""
        say(f"Texts:      encoded by {used.text_model}{prompt}")
    if used and used.image_model:
        say(f"Images:     encoded by {used.image_model}")
    if pool.autopilot:
        say(f"Autopilot:  {describe_autopilot(pool)}")
    if pool.paused:
        say("Paused:     no job starts until the pool is resumed")
    for job in jobs:
        doing = f"waiting for {job.waiting_for}" if job.waiting_for else f"{job.progress:.0%} done"
        say(f"Job:        {job.kind}, {doing}")
    for batch in batches:
        say(f"Open batch: {batch.id}, {batch.remaining:,} of {batch.size:,} left to {batch.purpose}")


def _show_results(progress: Progress, annotators: list[Annotator], sources: list[Source]) -> None:
    if history := progress.history[-LONGEST_LIST:]:
        say("")
        table(
            ("labels", "predictions changed", "mean confidence"),
            ([one.labels, percent(one.changed), percent(one.confidence)] for one in history),
        )
    if len(annotators) > 1:
        say("")
        table(
            ("annotator", "labels", "estimated accuracy", "agreement"),
            (
                [one.name or "(unnamed)", one.votes, percent(one.accuracy), percent(one.agreement)]
                for one in annotators
            ),
        )
    if sources:
        say("")
        show_sources(sources)
    if progress.audits:
        say("")
        auto_label.show_all(progress.audits)
    say("", progress.advice)


@remote
def status(
    client: Client,
    pool: Annotated[
        str | None, typer.Argument(metavar="POOL", help="Default: list all pools.", callback=pool_name)
    ] = None,
) -> Json | list[PoolInfo]:
    """Show the pools, or one pool's progress and next step."""
    if pool is None:
        pools = list(client.pools())
        _counts(pools)
        if not pools:
            say("No pools yet. Make one with `nextbatch add POOL FILE_OR_FOLDER`.")
        return pools
    found = client.pool(pool)
    info, progress = found.info(), found.progress()
    classes, batches, jobs = list(found.classes()), list(found.batches("open")), found.unfinished_jobs()
    annotators, sources = list(found.annotators()), list(found.sources())
    recall = list(found.recall_checks())
    _show_state(info, classes, batches, jobs)
    _show_results(progress, annotators, sources)
    say(*(f"Recall: {check.statement}" for check in recall))
    lists: Json = {"class_counts": classes, "open_batches": batches, "jobs": jobs, "annotators": annotators}
    return fields_of(info) | fields_of(progress) | lists | {"recall_checks": recall, "sources": sources}
