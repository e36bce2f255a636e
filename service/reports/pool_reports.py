"""Pools as callers see them."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, Row, func, select

from schemas.base import Page, Paging
from schemas.pools import Annotator, ClassCount, Counts
from schemas.pools import Pool as PoolReply
from service.access.keys import Caller
from service.catalog import classes, leases
from service.catalog.pool import Pool
from service.catalog.votes import visible_labels
from service.catalog.voting import OPEN
from service.loop import audits, models
from service.store.paging import page
from service.store.tables import annotators, labels, pools, votes, workspaces


def counts(db: Connection, pool: Pool) -> Counts:
    by_state = select(labels.c.state, func.count(), func.count().filter(labels.c.disagreement >= OPEN))
    found = {
        state: rest
        for state, *rest in db.execute(by_state.where(visible_labels(pool)).group_by(labels.c.state))
    }
    (labelled, disputed), (skipped, _) = found.get("labelled", (0, 0)), found.get("skipped", (0, 0))
    auto = int((audits.automatic(db, pool).codes >= 0).sum())
    return Counts(
        items=pool.item_count,
        labelled=labelled,
        auto=auto,
        skipped=skipped,
        unlabelled=pool.item_count - labelled - auto - skipped,
        leased=leases.count(db, pool),
        disputed=disputed,
        encoding=pool.unencoded,
    )


def class_counts(db: Connection, pool: Pool) -> list[ClassCount]:
    total, names = Counter[int](), classes.Names(db, pool)
    query = select(labels.c.label, func.count()).where(visible_labels(pool), labels.c.state == "labelled")
    for stored, count in db.execute(query.group_by(labels.c.label)):
        total.update(dict.fromkeys(pool.task.classes_in(names.current(stored)), count))
    described = classes.descriptions(db, pool)
    return [
        ClassCount(name=name, labelled=total[class_id], description=described.get(class_id))
        for class_id, name in names.of.items()
    ]


def annotator_page(db: Connection, pool: Pool, paging: Paging) -> Page[Annotator]:
    """The people who have a label that stands."""
    newest_first = func.row_number().over(
        partition_by=(votes.c.row, votes.c.annotator_id), order_by=(votes.c.at.desc(), votes.c.id.desc())
    )
    visible = votes.c.pool_id == pool.id, votes.c.row < pool.row_count
    cast = select(votes.c.annotator_id, votes.c.kind, newest_first.label("age")).where(*visible).subquery()
    query = select(annotators, func.count().label("votes")).join(cast, cast.c.annotator_id == annotators.c.id)
    query = query.where(cast.c.age == 1, cast.c.kind == "label").group_by(annotators.c.id)

    def described(rows: Sequence[Row]) -> list[Annotator]:
        return [Annotator(**{**row._mapping, "name": row.name or None}) for row in rows]

    return page(db, query, annotators.c.id, paging, described)


def describe(db: Connection, pool: Pool) -> PoolReply:
    names, model = classes.Names(db, pool), models.newest(db, pool)
    return PoolReply(
        **vars(pool) | {"task": pool.task.kind},
        multi_label=pool.task.multi_label,
        workspace=db.scalar(select(workspaces.c.name).where(workspaces.c.id == pool.workspace_id)),
        classes=list(names.of.values()),
        views=pool.shape.stored_views if pool.shape else {},
        encoders=pool.shape.encoders if pool.shape else None,
        counts=counts(db, pool),
        current_model=models.describe(pool, model, names) if model else None,
    )


def listing(db: Connection, caller: Caller, paging: Paging) -> Page[PoolReply]:
    query = select(pools).where(caller.sees(pools.c.workspace_id), pools.c.name.is_not(None))
    return page(db, query, pools.c.id, paging, lambda rows: [describe(db, Pool.of(row)) for row in rows])
