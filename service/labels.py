"""Storing votes, and keeping each item's label in step with them. Every function takes a locked pool."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Connection, Row, bindparam, insert, or_, select, update

from schemas.items import LabelsStored, NewLabel, NewVote
from schemas.problem import Refusal
from service import autopilot, batches, classes, items, jobs, models
from service.chunks import Vote
from service.store import tables
from service.store.database import now, slices, upsert
from service.store.tables import labels, votes
from service.voting import Ballot, decide, standing

_HISTORY = (
    select(votes.c.row, votes.c.annotator, votes.c.kind, votes.c.label, votes.c.at)
    .where(votes.c.pool_id == bindparam("pool"), votes.c.row.in_(bindparam("rows")))
    .order_by(votes.c.id)
)


def as_vote(item_id: str, new: NewVote) -> Vote:
    return Vote(
        id=item_id,
        label=new.label,
        kind="skip" if new.skipped else "withdraw" if new.withdrawn else "label",
        annotator=new.annotator or "",
        at=new.at.timestamp() if new.at else None,
    )


def as_votes(new: Iterable[NewLabel]) -> list[Vote]:
    return [as_vote(one.id, one) for one in new]


def histories(db: Connection, pool: Row, rows: Sequence[int]) -> dict[int, list[Ballot]]:
    found: dict[int, list[Ballot]] = defaultdict(list)
    for some in slices(rows):
        for row, *ballot in db.execute(_HISTORY, {"pool": pool.id, "rows": some}):
            found[row].append(Ballot(*ballot))
    return found


def _decide(db: Connection, pool: Row, history: Mapping[int, list[Ballot]], revision: int) -> None:
    verdicts = [
        {"pool_id": pool.id, "row": row, "revision": revision, **decide(ballots, pool.multi_label)._asdict()}
        for row, ballots in history.items()
    ]
    for some in slices(verdicts):
        db.execute(upsert(labels, "state", "label", "disagreement", "revision"), some)


def store(
    db: Connection,
    pool: Row,
    cast: Sequence[Vote],
    rows: Mapping[str, int],
    *,
    default_at: float | None = None,
    with_items: bool = False,
    staged: bool = False,
) -> LabelsStored:
    """Store votes on the items whose rows are given by id.

    Votes that come `with_items` are never stored twice, so an old file cannot undo a later correction.
    `staged` votes are on items that are not visible yet.
    """
    spelling = classes.Spelling(db, pool, staged=staged)
    history = histories(db, pool, list({rows[vote.id] for vote in cast}))
    before = {row: tuple(ballots) for row, ballots in history.items()}
    moment = now(db)
    added = []
    for vote in cast:
        row = rows[vote.id]
        label = None if vote.label is None else spelling.stored(vote.label, vote.id)
        at = vote.at if vote.at is not None else default_at
        if at is None:  # an undated vote is its annotator's newest, whatever their clock claimed before
            at = max([moment, *(old.at for old in history[row] if old.annotator == vote.annotator)])
        ballot = Ballot(vote.annotator, vote.kind, label, at)
        known = before.get(row, ())
        if (vote.at is not None and ballot in known) or (
            with_items and any(old[:3] == ballot[:3] for old in known)
        ):
            continue
        history[row].append(ballot)
        added.append({"pool_id": pool.id, "row": row, **ballot._asdict()})
    for some in slices(added):
        db.execute(insert(votes), some)
    _decide(db, pool, {vote["row"]: history[vote["row"]] for vote in added}, 0 if staged else pool.revision)
    if added and not staged:
        answered = batches.end_leases(
            db, pool, list({vote["row"] for vote in added if vote["kind"] != "withdraw"})
        )
        reviewed = [
            row for row in answered if decide(before.get(row, ()), pool.multi_label).state == "labelled"
        ]
        for checked in slices(reviewed):
            db.execute(
                update(labels)
                .where(labels.c.pool_id == pool.id, labels.c.row.in_(checked))
                .values(reviewed=True)
            )
        models.retrain_soon(db, pool)
        autopilot.steer(db, pool, news=True)
    return LabelsStored(stored=len(added), unchanged=len(cast) - len(added), notes=spelling.notes)


def record(db: Connection, pool: Row, cast: Sequence[Vote], default_at: float | None = None) -> LabelsStored:
    """Store all of these votes, or none."""
    rows = items.require_rows(db, pool, [vote.id for vote in cast])
    return store(db, pool, cast, rows, default_at=default_at)


def must_wait(db: Connection, pool: Row, cast: Sequence[Vote]) -> bool:
    """Whether some of the items are unknown, but may yet come with an unfinished upload."""
    ids = {vote.id for vote in cast}
    return jobs.pending(db, pool, "upload") and len(items.rows_of(db, pool, list(ids))) < len(ids)


def take_back(db: Connection, pool: Row, item_id: str, annotator: str | None) -> None:
    row = items.find(db, pool, item_id).row
    voters = [ballot.annotator for ballot in standing(histories(db, pool, [row])[row])]
    cast = [Vote(item_id, kind="withdraw", annotator=voter) for voter in voters if annotator in (None, voter)]
    store(db, pool, cast, {item_id: row})


def rename_class(db: Connection, pool: Row, old: str, new: str) -> None:
    """Rename a class or, if another has the new name, merge it into that one."""
    ids = {name: class_id for class_id, name in classes.names(db, pool).of.items()}
    source, new = ids.get(classes.tidy(old)), classes.tidy(new)
    if source is None:
        raise Refusal(f"The pool has no class {old!r}.", 404)
    if jobs.pending(db, pool, "upload"):
        raise Refusal("An upload may be storing labels of this class. Try again when it has ended.", 409)
    alike = (
        class_id for name, class_id in ids.items() if name.casefold() == new.casefold() and class_id != source
    )
    target = ids.get(new) or next(alike, source)
    table = tables.classes
    if target == source:
        db.execute(table.delete().where(table.c.pool_id == pool.id, table.c.name == new, table.c.staged))
        db.execute(update(table).where(table.c.id == source).values(name=new))
        return
    merged = or_(table.c.id == source, table.c.merged_into == source)
    db.execute(update(table).where(table.c.pool_id == pool.id, merged).values(name=None, merged_into=target))
    rows: set[int] = set()
    for stored in classes.in_use(db, pool):
        if source in (class_ids := classes.unpack(stored)):
            label = classes.pack(target if class_id == source else class_id for class_id in class_ids)
            affected = votes.c.pool_id == pool.id, votes.c.label == stored, votes.c.row < pool.row_count
            rows.update(db.scalars(update(votes).where(*affected).values(label=label).returning(votes.c.row)))
    _decide(db, pool, histories(db, pool, list(rows)), pool.revision)
    models.retrain_soon(db, pool)
