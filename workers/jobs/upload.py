"""Stores uploaded items, with their labels."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection, select
from xxhash import xxh3_128

from schemas import kinds
from schemas.files import ItemFileOptions
from schemas.items import NewItems
from schemas.problem import Refusal
from schemas.results import FileReport, ItemsStored, Preview
from schemas.settings import settings
from service.base.chunks import Chunk, Vote
from service.catalog import classes, items, sources
from service.catalog.pool import LockedPool, Pool
from service.catalog.shapes import Shape
from service.ingest import preview, unnamed, uploads
from service.ingest.intake import Admitted, Intake, Record
from service.loop import labels
from service.loop.changes import Change, follow
from service.queue import jobs
from service.store import blobs, tables
from service.store.database import read, slices
from workers.attempt import Attempt, Finish
from workers.pool_data import encoding, revising, segments, staging, streaming
from workers.pool_data.collecting import Collector
from workers.pool_data.unreadable import Unreadable


@dataclass(frozen=True)
class Source:
    chunks: Iterator[Chunk]
    fraction: Callable[[], float]
    report: dict[str, Any]
    options: NewItems | ItemFileOptions
    digest: Callable[[], str]


class Checkpoint(BaseModel):
    """A later attempt stores images in the same folder, and reuses the encodings if its models are the same."""

    models: dict[str, Any] | None = None
    images: str | None = None
    done: int = 0
    """Of the `steps` that change known items. From the first on, the new items are visible."""
    steps: int = 0
    result: ItemsStored | None = None
    """So far."""
    predicted: str | None = None
    """The source of the file's predictions, which are about the content that the steps bring."""


def _digest_of(path: Path, sheet: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: xxh3_128(sheet.encode())).hexdigest()


def _open(attempt: Attempt[kinds.Upload], pool: Pool, known: list[str]) -> Source:
    work = attempt.work
    if work.filename is None:
        new = NewItems.model_validate_json(body := uploads.input_bytes(attempt.job))
        digest = xxh3_128(body).hexdigest()
        options = new.model_copy(update={"items": []})  # so that the parsed items are freed
        return Source(iter([uploads.as_chunk(pool, new)]), lambda: 1, {}, options, lambda: digest)
    from workers.readers import Target, read_items

    path = uploads.input_file(attempt.job)
    reading = read_items(path, work.filename, work.options, Target(pool.task, known, pool.first_file or {}))
    return Source(
        reading.chunks,
        reading.fraction,
        reading.report,
        work.options,
        lambda: _digest_of(path, reading.report.get("sheet", "")),
    )


def _sent_behind_another(job: jobs.Job) -> bool:
    other = tables.jobs.c
    earlier = other.pool_id == job.pool_id, other.kind == job.kind, other.number < job.number
    with read() as db:
        return (
            db.execute(select(other.id).where(*earlier, other.ended_at > job.created_at).limit(1)).first()
            is not None
        )


def _remember(db: Connection, pool: LockedPool, report: dict[str, Any], adds: bool) -> None:
    """How the pool's first file was read, and which columns have held predictions in any."""
    first = pool.first_file or {}
    if adds and first.keys() <= {"predicting"}:
        first = first | report
    if names := {
        name for name, role in report.get("columns", {}).items() if role in ("prediction", "confidence")
    }:
        first = first | {"predicting": sorted(names.union(first.get("predicting", ())))}
    if first and first != pool.first_file:
        pool.update(db, first_file=first)


class Upload:
    """Stages items, then labels, then encodings, in short transactions; `_publish` makes them all visible."""

    def __init__(self, attempt: Attempt[kinds.Upload]) -> None:
        self.attempt, self.pool = attempt, attempt.read_pool()
        with read() as db:
            self.known = list(classes.Names(db, self.pool).of.values())
        self._open = partial(_open, attempt, self.pool, self.known)
        self.source = self._open()
        self.intake = Intake(
            self.pool,
            self.source.options.replace,
            self.source.digest,
            not self.pool.row_count and _sent_behind_another(attempt.job),
        )
        self.broken = Unreadable(attempt, self.source.options.skip_broken)
        self.predicted = Collector(attempt, self.pool)
        self.checkpoint = attempt.checkpoint(Checkpoint)
        self.shape: Shape | None = None
        self.notes: list[str] = []
        self.preview: Preview | None = None
        self.stored_labels = self.unencoded = 0

    def run(self) -> Finish[ItemsStored]:
        staging.clear(self.attempt, self.pool)
        progress = self.attempt.stage("reading", 0, 0.1)
        dry_run = self.source.options.dry_run
        for chunk in filter(len, self.source.chunks):
            if self.shape is None and chunk.ids is None and self.source.report:
                self.intake.recognise(self._again())
            admitted = self.intake.admit(chunk)
            self.predicted.add(chunk.predicted, self.intake.rows_of(chunk))
            if dry_run:
                self.shape = self.intake.shape
                self._try_images([one.record for one in admitted])
                progress(self.source.fraction())
                continue
            if self.shape is None:
                self.shape = self._settle_shape()
                progress = self.attempt.stage("reading", 0, 0.2 if self.shape.slow else 0.95)
            self._stage(self.shape, chunk, admitted)
            progress(self.source.fraction())
        if self.source.report.get("image_paths"):
            return lambda db, pool: self._result(0, 0)
        if self.shape is None:
            raise Refusal("The file holds no items.", "unreadable_file")
        self.preview = preview.of(
            self.intake.votes, self.known, self.intake.first_row, self.intake.empty_texts
        )
        self._check_unnamed()
        if dry_run:
            return self._rehearsal()
        self._stage_votes()
        if self.shape.slow:
            self._encode(self.shape)
        if self.broken.rows:
            self._leave_out_broken()
        self.predicted.stage(renewed=[record["row"] for record in self._changes()[1]], lost=self.broken.rows)
        if self.intake.numbered and self.intake.is_first:
            self.intake.digest  # noqa: B018  (reads the whole file, so not in the last transaction)
        return self._commit()

    def _again(self) -> Iterator[Chunk]:
        yield from self.attempt.stepping(self._open().chunks)

    def _try_images(self, records: list[Record]) -> None:
        if self.shape and self.shape.image:
            from service.base.images import decode

            uploaded = [record for record in records if isinstance(record["image"], bytes)]
            self.broken.try_each(lambda record: decode(record.pop("image")).size, uploaded)

    def _check_unnamed(self) -> None:
        clashes: list[unnamed.Clash] = []
        for some in self.attempt.stepping(slices(self._votes(on_new=False))):
            with read() as db:
                clashes += unnamed.attribute(db, self.pool, some, self.intake.rows)[1]
        refuse = self.source.report and not self.source.options.replace
        # A label that an item has had before is not stored again.
        self.notes += unnamed.settle(
            [one for one in clashes if not one.stale], "refuse" if refuse else "replace"
        )

    def _settle_shape(self) -> Shape:
        assert self.intake.shape
        shape, checkpoint = self.intake.shape, self.checkpoint
        if not shape.slow:
            self._keep_encodings_by(None)
        if shape.image:
            # Fail before the images are stored, and not after. The texts' language will choose their model.
            encoding.load_models(self.attempt, self._pinned(replace(shape, text_model=None)))
            checkpoint.images = checkpoint.images or blobs.reserve(self.pool.id)
            with self.attempt.staging() as db:
                blobs.release(db, [checkpoint.images], settings().blob_grace_seconds + settings().job_seconds)
                self.attempt.save_checkpoint(db, checkpoint)
        return shape

    def _pinned(self, shape: Shape) -> Shape:
        return shape if self.pool.shape else encoding.with_commits(self.attempt, shape)

    def _keep_encodings_by(self, models: dict[str, Any] | None) -> None:
        """Drop the segments of earlier attempts, unless these same models made them."""
        if models and models == self.checkpoint.models:
            return
        with read() as db:
            earlier = segments.staged(db, self.attempt.job)
        if earlier or models:
            self.checkpoint.models = models
            with self.attempt.staging() as db:
                segments.drop(db, earlier, 0)
                self.attempt.save_checkpoint(db, self.checkpoint)

    def _stage(self, shape: Shape, chunk: Chunk, admitted: list[Admitted]) -> None:
        if shape.image:
            for one in admitted:
                one.record["image_blob"] = f"{self.checkpoint.images}/{one.number}"
            encoding.store_uploaded_images([one.record for one in admitted], self.broken)
        new = [one.record for one in admitted if one.record["row"] >= self.pool.row_count]
        for some in staging.steps(new, staging.STEP):
            with self.attempt.staging() as db:
                items.add(db, some)
        if admitted and not shape.slow:
            segments.stage(self.attempt, encoding.as_given(shape, chunk, admitted))

    def _votes(self, *, on_new: bool) -> list[Vote]:
        rows = self.intake.rows
        usable = (vote for vote in self.intake.votes if rows[vote.id] not in self.broken.rows)
        return [vote for vote in usable if (rows[vote.id] >= self.pool.row_count) == on_new]

    def _stage_votes(self) -> None:
        at = self.attempt.job.created_at
        for some in slices(self._votes(on_new=True), staging.VOTES):
            with self.attempt.locked() as (db, pool):
                stored = labels.store(db, pool, some, self.intake.rows, default_at=at, once=True, staged=True)
            self.stored_labels += stored.stored
            self.notes += stored.notes

    def _encode(self, shape: Shape) -> None:
        new = np.setdiff1d(np.arange(self.pool.row_count, self.intake.next_row), list(self.broken.rows))
        sample = encoding.next_sample(
            self.pool, shape, encoding.in_turn(new, list(self.intake.rows.values()))
        )
        self.unencoded = len(new) - len(sample)
        replaced = [record for record in self.intake.replaced if record["row"] not in self.broken.rows]
        records = replaced + encoding.records_of(self.pool, sample)
        if shape.text_model and not (self.pool.shape or self.pool.features.text_model):
            shape, notes = encoding.by_language(shape, records)
            self.notes += notes
        self.shape = shape = self._pinned(shape)
        self._keep_encodings_by(
            shape.encoders.model_dump() | {"edition": shape.edition, "commits": shape.commits}
        )
        encoding.encode(self.attempt, shape, records, self.broken, self.attempt.stage("encoding", 0.2, 0.99))

    def _leave_out_broken(self) -> None:
        with read() as db:
            if not self.pool.shape and not segments.staged(db, self.attempt.job):
                first = self.broken.listed()[0]
                raise Refusal(
                    f"No image could be read. That of item {first.id!r}: {first.reason}.",
                    "unreadable_image",
                )
        for some in slices([row for row in self.broken.rows if row >= self.pool.row_count], staging.VOTES):
            with self.attempt.staging() as db:
                staging.delete_rows(db, self.pool, rows=list(some))

    def _changes(self) -> tuple[int, list[Record]]:
        """How many items are new, and those that get new content."""
        first, broken = self.pool.row_count, self.broken.rows
        added = self.intake.next_row - first - sum(row >= first for row in broken)
        return added, [record for record in self.intake.replaced if record["row"] not in broken]

    def _rehearsal(self) -> Finish[ItemsStored]:
        (added, replaced), examples = self._changes(), classes.examples(self.intake.votes)
        self.stored_labels = len(self._votes(on_new=True) + self._votes(on_new=False))

        def finish(db: Connection, pool: LockedPool) -> ItemsStored:
            self.notes += classes.rehearse(db, pool, examples) + self.predicted.publish(db, pool)
            return self._result(added, len(replaced))

        return finish

    def _commit(self) -> Finish[ItemsStored]:
        """The first step is stored as the new items are published. From then on nothing can be refused."""
        attempt, (added, replaced), on_known = self.attempt, self._changes(), self._votes(on_new=False)
        steps, examples = revising.plan(replaced, on_known), classes.examples(on_known)

        def begin(db: Connection, pool: LockedPool) -> ItemsStored:
            self._publish(db, pool, added, bool(replaced))
            self.notes += classes.admit(db, pool, examples) if examples else []
            self.stored_labels += steps[0].store(db, pool, attempt.job.created_at)
            return self._result(added, len(replaced))

        if len(steps) == 1:
            return begin
        revising.save(key := attempt.new_blob(), attempt.stepping(steps))
        with attempt.locked() as (db, pool):
            state = Checkpoint(
                done=1, steps=len(steps), result=begin(db, pool), predicted=self.predicted.source
            )
            attempt.save_checkpoint(db, state)
            attempt.replace_input(db, key)
        return _carry_on(attempt, state)

    def _publish(self, db: Connection, pool: LockedPool, added: int, replaces: bool) -> None:
        assert self.shape
        job, intake = self.attempt.job, self.intake
        pool.update(
            db,
            row_count=intake.next_row,
            item_count=pool.item_count + added,
            unencoded=pool.unencoded + self.unencoded,
        )
        if pool.shape is None and (first := segments.staged(db, job)[:1]):
            stored = {name: view.shape[1] for name, view in segments.load(first[0]).views.items()}
            digest = intake.digest if intake.numbered and intake.is_first else None
            pool.update(db, shape=replace(self.shape, stored_views=stored), first_digest=digest)
        if self.source.report:
            _remember(db, pool, self.source.report, bool(added))
        segments.publish(db, pool, job)
        staging.show_classes(db, pool)
        if self.checkpoint.images:
            blobs.keep(db, self.checkpoint.images)
        self.notes += self.predicted.publish(db, pool)
        change = Change.ENCODING_WANTED
        change |= Change.ITEMS_ADDED | Change.UNPREPARED if added else Change.NOTHING
        change |= Change.ITEMS_REPLACED | Change.UNPREPARED if replaces else Change.NOTHING
        change |= Change.LABELS if self.stored_labels else Change.NOTHING
        follow(db, pool, change, job.position)

    def _result(self, added: int, replaced: int) -> ItemsStored:
        report, notes = self.source.report, self.source.report.get("notes", []) + self.notes
        notes += preview.on_empty_texts(self.intake.empty_texts, bool(report.get("sheet")))
        if replaced and self.pool.task.marks_text:
            notes.append(
                "Where a new text has changed or moved the characters of a span, that vote is taken back."
            )
        return ItemsStored(
            added=added,
            replaced=replaced,
            unchanged=self.intake.unchanged,
            labels=self.stored_labels,
            predictions=self.predicted.count,
            encoding=self.unencoded,
            left_out=self.broken.listed(),
            notes=list(dict.fromkeys(notes)),
            file=FileReport(**report) if report else None,
            preview=self.preview,
        )


def _carry_on(attempt: Attempt[kinds.Upload], state: Checkpoint) -> Finish[ItemsStored]:
    result, progress = state.result, attempt.stage("storing changes")
    assert result
    for step in revising.saved(attempt.job, state.done):
        progress(state.done / state.steps)
        with attempt.locked() as (db, pool):
            result.labels += step.store(db, pool, attempt.job.created_at)
            if state.predicted:
                sources.bring_forward(db, pool, state.predicted)
            state.done += 1
            attempt.save_checkpoint(db, state)
    return lambda db, pool: result


def run(attempt: Attempt[kinds.Upload]) -> Finish[ItemsStored]:
    if (state := attempt.checkpoint(Checkpoint)).done:
        return _carry_on(attempt, state)
    return streaming.together(attempt) or Upload(attempt).run()
