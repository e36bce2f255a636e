"""The stored history of votes, and the labels that it comes to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, select

from service.catalog.pool import LockedPool, Pool
from service.catalog.voting import Ballot, Verdict, decide
from service.store.database import slices, upsert
from service.store.tables import annotators, labels, votes

_HISTORY = (
    select(votes.c.row, annotators.c.name, votes.c.kind, votes.c.label, votes.c.at, votes.c.ground_truth)
    .join(annotators, annotators.c.id == votes.c.annotator_id)
    .where(votes.c.pool_id == bindparam("pool"), votes.c.row.in_(bindparam("rows")))
    .order_by(votes.c.id)
)


class Unused(NamedTuple):
    """Classes or annotators that a look at all the votes found no need for. That takes too long for the lock."""

    ids: Collection[int]
    then: Pool

    def later_votes(self) -> ColumnElement[bool]:
        """Those that may have changed that since, or are staged: all that is left to look at under the lock."""
        mine = select(labels.c.row).where(labels.c.pool_id == self.then.id)
        changed = mine.where(labels.c.revision > self.then.revision)
        rows = changed.union_all(mine.where(labels.c.row >= self.then.row_count))
        return and_(votes.c.pool_id == self.then.id, votes.c.row.in_(rows))


def visible_labels(pool: Pool) -> ColumnElement[bool]:
    # The sum keeps SQLite on the covering index, which a plain bound on `row` would lure it away from.
    return and_(labels.c.pool_id == pool.id, labels.c.row + 0 < pool.row_count)


def histories(db: Connection, pool: Pool, rows: Sequence[int]) -> dict[int, list[Ballot]]:
    found: dict[int, list[Ballot]] = defaultdict(list)
    for some in slices(rows):
        for row, *ballot in db.execute(_HISTORY, {"pool": pool.id, "rows": some}):
            found[row].append(Ballot(*ballot))
    return found


def settle(db: Connection, pool: LockedPool, history: Mapping[int, list[Ballot]], revision: int) -> None:
    """Write what these rows' votes come to."""
    write_verdicts(db, pool, {row: decide(ballots, pool.task) for row, ballots in history.items()}, revision)


def write_verdicts(db: Connection, pool: LockedPool, verdicts: Mapping[int, Verdict], revision: int) -> None:
    rows = [
        {"pool_id": pool.id, "row": row, "revision": revision, **one._asdict()}
        for row, one in verdicts.items()
    ]
    for some in slices(rows):
        db.execute(upsert(labels, "state", "label", "disagreement", "revision"), some)
