"""The command that sends labels back."""

from __future__ import annotations

import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextbatch.cli.commands import auto_label
from nextbatch.cli.failures import ExitCode, Failure, with_options
from nextbatch.cli.file_options import DryRun, Reading
from nextbatch.cli.options import Json, PoolName, given, remote
from nextbatch.cli.terminal import counted, say
from nextbatch.cli.understood import show_classes, show_notes, show_reading
from nextbatch.client import records
from nextbatch.client.errors import NotFound

if TYPE_CHECKING:
    from nextbatch import Client, Pool
    from nextbatch.schemas.items import LabelsStored
    from nextbatch.schemas.jobs import Job
    from nextbatch.schemas.pools import Pool as PoolInfo


def _exists(pool: Pool, item_id: str) -> bool:
    try:
        return bool(pool.item(item_id))
    except NotFound:
        return False


def _split(pool: Pool, pair: str) -> tuple[str, str]:
    """Ids and labels may hold `=` themselves, so the pool's ids settle where the pair divides."""
    ways = [(pair[: mark.start()], pair[mark.end() :]) for mark in re.finditer("=", pair)]
    if not ways:
        raise Failure(f"{pair} is neither a file nor a pair such as 17=cat.", ExitCode.USAGE)
    if len(ways) > 1:
        ways = [way for way in ways if _exists(pool, way[0])]
    if len(ways) != 1:
        raise Failure(
            f"{pair} starts with the id of {'several items' if ways else 'no item'}. Send it in a file."
        )
    if not ways[0][1].strip():
        raise Failure(f"{pair} has no label. To take one back, use --withdraw.", ExitCode.USAGE)
    return ways[0]


def _votes(pool: Pool, info: PoolInfo, pairs: list[str], separator: str | None) -> list[Json]:
    from service import tasks
    from service.tasks.spelling import Known

    task, known = tasks.named(info.task, info.multi_label), Known(info.classes)
    labels: dict[str, list[Any]] = {}
    try:
        for item_id, cell in (_split(pool, pair) for pair in pairs):
            text = pool.item(item_id).text if task.marks_text else None
            labels.setdefault(item_id, []).append(task.read(cell, known, separator, text))
        votes = []
        for item_id, each in labels.items():  # several pairs for an item are as one cell that lists them
            votes.append({"id": item_id, "label": task.read(each if any(each) else [], known)})
    except ValueError as fault:
        raise Failure(with_options(f"The label of item {item_id!r}: {fault}"), ExitCode.USAGE) from None
    return votes


def _require_its_own(pool: Pool, info: PoolInfo, path: Path, record: records.Record) -> None:
    """Pools share ids such as 0, 1, 2, so the server would take another's labels for its own."""
    if record.pool != pool.name and (not record.export or _exists(pool, "0")):
        raise Failure(
            f"{path} was written for the pool {record.pool}. To send it to {pool.name}, add --force."
        )
    if record.created not in (None, info.created_at.isoformat()) and _exists(pool, "0"):
        raise Failure(
            f"{path} was written for an earlier pool called {pool.name}, whose ids may have stood for other items. "
            "If they are the same, add --force."
        )


def _send_file(pool: Pool, info: PoolInfo, path: Path, fields: Json, force: bool) -> LabelsStored:
    if record := records.of(path):
        if not force:
            _require_its_own(pool, info, path, record)
        if record.export:
            fields |= given(human_only=record.is_untouched(path))
        elif record.sent and record.pool == pool.name:
            fields |= {"replace": True}  # whoever edits a sheet that was sent sees its labels
    result = pool.label(path, **fields)
    if not result.stored + result.unchanged:
        show_notes(result)
        raise Failure(f"{path} holds no labels. Fill in its label column, and save it.")
    return result


def _show_change(before: PoolInfo, after: PoolInfo, stored: int) -> None:
    counts = after.counts
    labelled = f"{counts.labelled:,} of {counts.items:,} items are labelled"
    waiting = f", and {counts.leased:,} wait in open batches" if counts.leased else ""
    say(f"Stored {counted(stored, 'vote')}. {labelled}{waiting}.")
    new = [name for name in after.classes if name not in before.classes]
    if new and before.classes:
        say(f"New classes: {', '.join(new)}")  # where a typo shows
    if (disputed := counts.disputed - before.counts.disputed) > 0:
        say(
            f"Newly disputed: {counted(disputed, 'item')}. Other annotators disagree, so the export may keep "
            "their label until one more vote settles it."
        )


def _last_verdict(pool: Pool) -> Job | None:
    return next(pool.jobs(kind="certify"), None)


def _show_verdict(client: Client, pool: Pool, earlier: Job | None) -> None:
    """That which the labels set off, even if it came before we looked."""
    from nextbatch.schemas.audits import AutoLabelRun

    job = _last_verdict(pool)
    if job is None or (earlier and earlier.id == job.id and earlier.ended_at):
        return
    if isinstance(run := client.wait(job.id), AutoLabelRun):
        auto_label.show(run)


@remote
def label(
    client: Client,
    pool: PoolName,
    reading: Reading,
    labels: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE | ID=LABEL...", help="A filled sheet, any table of ids and labels, or pairs."
        ),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Never offer this item again. Repeatable.")
    ] = None,
    withdraw: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take back your label or skip. Repeatable.")
    ] = None,
    annotator: Annotated[str | None, typer.Option(metavar="NAME", help="Whose votes these are.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Accept a sheet written for another pool.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="The file corrects earlier labels that name no annotator.")
    ] = False,
    human_only: Annotated[
        bool, typer.Option("--human-only", help="Of an export, read only the rows whose source is human.")
    ] = False,
    dry_run: DryRun = False,
) -> LabelsStored:
    """Send labels from a sheet, a file or ID=LABEL pairs."""
    from nextbatch.schemas.results import LabelFileStored
    from service.tasks.forms import class_names

    labels = labels or []
    others = [{"id": one, "skipped": True} for one in skip or ()]
    others += [{"id": one, "withdrawn": True} for one in withdraw or ()]
    files = [one for one in labels if os.path.exists(one) and not os.path.isdir(one)]
    if not (labels or others) or (files and len(labels + others) > 1):
        raise Failure(
            "Give either one file, or any number of ID=LABEL, --skip and --withdraw.", ExitCode.USAGE
        )
    before = (found := client.pool(pool)).info()
    verdict = _last_verdict(found)
    if files:
        fields = reading.fields() | given(
            annotator=annotator, replace=replace, human_only=human_only, dry_run=dry_run
        )
        result = _send_file(found, before, Path(files[0]), fields, force)
    else:
        votes = _votes(found, before, labels, reading.label_separator)
        result = found.label(votes + others, annotator=annotator, **given(dry_run=dry_run))
        show_classes(Counter(name for vote in votes for name in class_names(vote["label"])))
    if isinstance(result, LabelFileStored):
        show_reading(result)
    else:
        show_notes(result)
    if dry_run:
        say(f"Would store {counted(result.stored, 'vote')}. Nothing was stored.")
        return result
    _show_change(before, after := found.info(), result.stored)
    if not after.paused:
        _show_verdict(client, found, verdict)
    return result
