"""Small uploads that only add items. Those that wait in a row are stored together, in one transaction.

Each is checked by itself and gets a result of its own. One that asks for anything more ends the group, and is an
ordinary upload when its turn comes.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Connection
from xxhash import xxh3_128_hexdigest

from schemas import kinds
from schemas.items import NewItems
from schemas.problem import Refusal
from schemas.results import ItemsStored
from service.base.chunks import Chunk, Vote
from service.catalog import classes, items
from service.catalog.pool import LockedPool, Pool
from service.ingest import preview, uploads
from service.ingest.intake import Admitted, Intake
from service.loop import labels
from service.loop.changes import Change, follow
from service.queue import jobs, lifecycle
from service.queue.jobs import Job
from service.store import blobs
from service.store.database import read
from workers.attempt import Attempt, Finish, Overtaken
from workers.pool_data import encoding, segments, staging, upkeep
from workers.pool_data.unreadable import Unreadable

UPLOADS, ITEMS, BYTES = 100, 200, 2**20
"""The most in one group. Votes count as items."""


@dataclass(frozen=True)
class _Member:
    job: Job
    chunk: Chunk
    intake: Intake
    admitted: list[Admitted]

    @property
    def votes(self) -> list[Vote]:
        return [replace(one, at=self.job.created_at) if one.at is None else one for one in self.intake.votes]

    def result(self, known: list[str], notes: list[str]) -> ItemsStored:
        intake = self.intake
        return ItemsStored(
            added=len(self.admitted),
            replaced=0,
            unchanged=intake.unchanged,
            labels=len(intake.votes),
            encoding=0,
            left_out=[],
            notes=notes + preview.on_empty_texts(intake.empty_texts),
            file=None,
            preview=preview.of(intake.votes, known, intake.first_row, intake.empty_texts),
        )


def _is_small(job: Job) -> bool:
    return job.kind == kinds.Upload.KIND and blobs.is_small(job.blob or "")


def _member(pool: Pool, job: Job, body: bytes, next_row: int) -> _Member | None:
    new = NewItems.model_validate_json(body)
    intake = Intake(pool, False, lambda: xxh3_128_hexdigest(body))
    intake.next_row = next_row
    try:
        admitted = intake.admit(chunk := uploads.as_chunk(pool, new))
    except Refusal:
        return None
    if new.dry_run or not admitted or any(row < next_row for row in intake.rows.values()):
        return None
    return _Member(job, chunk, intake, admitted)


def _gather(attempt: Attempt, pool: Pool) -> list[_Member]:
    with read() as db:
        waiting = [] if pool.paused else jobs.in_line(db, pool, UPLOADS - 1)
        bodies = blobs.small_contents(db, [job.blob or "" for job in (attempt.job, *waiting)])
    group: list[_Member] = []
    ids: set[str] = set()
    count = size = 0
    # A word's state takes far more room than the word.
    most_bytes = BYTES // 32 if pool.shape and pool.shape.words else BYTES
    for job in (attempt.job, *waiting):
        if not _is_small(job) or job.blob not in bodies or (group and job.attempt):
            break
        if not (member := _member(pool, job, bodies[job.blob], pool.row_count + len(ids))):
            break
        own = {one.record["id"] for one in member.admitted}
        count, size = count + max(len(own), len(member.intake.votes)), size + len(bodies[job.blob])
        if own & ids or count > ITEMS or size > most_bytes:
            break
        group.append(member)
        ids |= own
        attempt.step()
    return group


def together(attempt: Attempt[kinds.Upload]) -> Finish[ItemsStored] | None:
    """None if the attempt's upload is not of this kind."""
    if not _is_small(attempt.job) or attempt.job.attempt > 1 or attempt.redone:
        return None
    before = attempt.read_pool()
    if not (shape := before.shape) or shape.image or not (group := _gather(attempt, before)):
        return None
    staging.clear(attempt, before)
    records = [one.record for member in group for one in member.admitted]
    if shape.slow:
        content = encoding.content_of(attempt, shape, records, Unreadable(attempt, False))
    else:
        content = segments.joined([encoding.as_given(shape, one.chunk, one.admitted) for one in group])
    assert content
    packed, cast = segments.packed(content), [vote for member in group for vote in member.votes]
    rows = {record["id"]: record["row"] for record in records}

    def store_votes(db: Connection, pool: LockedPool) -> list[list[str]]:
        """Each member's notes."""
        try:
            stored = labels.store(db, pool, cast, rows, staged=True) if cast else None
        except Refusal:  # of one of them, so each must go alone until that one has failed
            raise Overtaken from None
        if stored:
            staging.show_classes(db, pool)
        return [classes.admit(db, pool, one.votes) if stored and stored.notes else [] for one in group]

    def finish(db: Connection, pool: LockedPool) -> ItemsStored:
        known = list(classes.Names(db, pool).of.values()) if cast else []
        blank = dict.fromkeys(name for record in records for name in record)
        items.add(db, [blank | record for record in records])
        results = [one.result(known, notes) for one, notes in zip(group, store_votes(db, pool), strict=True)]
        if not lifecycle.succeed_behind(db, attempt.job, [one.job for one in group[1:]], results[1:]):
            raise Overtaken
        pool.update(db, row_count=pool.row_count + len(rows), item_count=pool.item_count + len(rows))
        segments.enter(db, attempt.job, blobs.put_small(db, pool.id, packed), content)
        segments.publish(db, pool, attempt.job)
        change = Change.ITEMS_ADDED | Change.ENCODING_WANTED | (Change.LABELS if cast else Change.NOTHING)
        follow(db, pool, change | upkeep.wanted(db, pool), attempt.job.position)
        return results[0]

    return finish
