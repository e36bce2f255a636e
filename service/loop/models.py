"""Asking for models, and keeping their predictions."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, Row, Select, insert, select, true, update

from schemas import kinds
from schemas.base import Page, Paging
from schemas.names import ModelKind
from schemas.pools import Model
from service.catalog import classes, sources
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Predictions
from service.loop import settling
from service.outbox import events
from service.queue import jobs
from service.store import blobs
from service.store.paging import page
from service.store.tables import labels, models

MILESTONE_GROWTH = 1.1
"""A model is a point in the pool's history when its labels have grown this much, and by 10, since the last.

Measuring change between such points makes it independent of how often labels happen to set off a retrain.
"""


@dataclass(frozen=True)
class Trained:
    kind: str
    labels: int
    class_ids: list[int]
    revision: int
    row_count: int
    confidence: float | None
    details: dict[str, Any]
    seconds: float
    blob: str


@dataclass(frozen=True)
class Movement:
    """Since the last point in the history. Shares are of the distinct unlabelled items."""

    changed: float | None = None
    rare_changed: float | None = None
    """Among the items of rare classes, labelled or not."""
    unfamiliar: float | None = None
    """New items that are unlike those labelled. They count as `changed` too."""
    revised: bool = False
    """Some of that point's labels have been given again or taken back."""


def _newest_first(pool: Pool, kind: str) -> Select:
    return (
        select(models).where(models.c.pool_id == pool.id, models.c.kind == kind).order_by(models.c.id.desc())
    )


def newest(db: Connection, pool: Pool, kind: str | None = None) -> Row | None:
    return db.execute(_newest_first(pool, kind or pool.model).limit(1)).first()


def may_have(db: Connection, pool: Pool) -> bool:
    """Whether the pool has a model, or something beside labels that one could be trained on."""
    if newest(db, pool) or sources.has_any(db, pool):
        return True
    return bool(pool.shape and pool.shape.text and classes.Names(db, pool).of)


def milestones(db: Connection, pool: Pool, kind: str, limit: int | None = None) -> list[Row]:
    """Newest first."""
    return list(db.execute(_newest_first(pool, kind).where(models.c.milestone).limit(limit)))


def predictions(model: Row | None) -> Predictions | None:
    """None also when the files are gone: predictions are a cache, which the next retrain restores."""
    try:
        return Predictions.load(model.blob) if model and model.blob else None
    except FileNotFoundError:
        return None


def suggestions(db: Connection, pool: Pool, model: Row | None) -> Predictions | None:
    """The model's predictions. Until the retrain, a class may stand for new content, but spans would not fit it."""
    return of_known_content(db, pool, model) if pool.task.marks_text else predictions(model)


def of_known_content(db: Connection, pool: Pool, model: Row | None) -> Predictions | None:
    """The model's predictions, but for items that have been replaced since it was trained."""
    if not ((found := predictions(model)) and model and model.revision is not None):
        return found
    since = labels.c.revision > model.revision, labels.c.replaced > model.revision
    rows = db.scalars(select(labels.c.row).where(labels.c.pool_id == pool.id, *since)).all()
    if not (stale := [row for row in rows if row < len(found.codes)]):
        return found
    (codes := found.codes.copy())[stale] = -1
    return replace(found, codes=codes)


def current_predictions(db: Connection, pool: Pool) -> Predictions | None:
    """The pool's model's, unless a label, an item or what else it learns from has changed since it was trained."""
    if (model := newest(db, pool)) is None or model.revision is None or jobs.pending(db, pool, kinds.Train):
        return None
    later = select(labels.c.row).where(labels.c.pool_id == pool.id, labels.c.revision > model.revision)
    return None if db.execute(later.limit(1)).first() else predictions(model)


def request(db: Connection, pool: LockedPool, kind: ModelKind | None) -> str:
    pool.task.allow_model(kind or pool.model, "kind")
    return jobs.submit(db, pool, kinds.Train(kind=kind or pool.model, asked=True))


def _settled(db: Connection, pool: Pool) -> bool:
    return settling.unrest(newest(db, pool), milestones(db, pool, pool.model, 2)) is None


def _enter_history(db: Connection, pool: Pool, trained: Trained, moved: Movement) -> tuple[bool, Movement]:
    """Whether the model is a point in the history. It replaces the points whose labels no longer stand."""
    points = milestones(db, pool, trained.kind)
    if not points:
        return True, moved
    last, rewritten = points[0].labels, moved.revised and (moved.changed or 0) > settling.SETTLED
    if trained.labels >= last and not rewritten:
        return trained.labels >= max(last * MILESTONE_GROWTH, last + 10), moved
    if not (void := [point for point in points if point.labels >= trained.labels]):
        return True, moved
    db.execute(update(models).where(models.c.id.in_([point.id for point in void])).values(milestone=False))
    # Having fewer labels cannot show that a model has settled any further.
    changed = None if void[-1].changed is None else max(void[-1].changed, moved.changed or 0)
    return True, replace(
        moved, changed=changed, rare_changed=max(void[-1].rare_changed or 0, moved.rare_changed or 0)
    )


def record(db: Connection, pool: LockedPool, trained: Trained, moved: Movement) -> Model:
    was_settled = _settled(db, pool)
    milestone, moved = _enter_history(db, pool, trained, moved)
    stale = models.c.pool_id == pool.id, models.c.kind == trained.kind, models.c.blob.is_not(None)
    outdated = db.execute(
        select(models.c.id, models.c.blob).where(*stale, true() if milestone else ~models.c.milestone)
    ).all()
    blobs.release(db, [model.blob for model in outdated], blobs.CACHE_GRACE)
    db.execute(update(models).where(models.c.id.in_([model.id for model in outdated])).values(blob=None))
    blobs.keep(db, trained.blob)
    if trained.kind == pool.model:
        sources.set_figures(db, pool, trained.details.get("sources", {}))
    shares = {name: share for name, share in vars(moved).items() if name != "revised"}
    added = insert(models).values(pool_id=pool.id, milestone=milestone, **vars(trained), **shares)
    model = describe(pool, db.execute(added.returning(models)).one(), classes.Names(db, pool))
    events.emit(db, pool, "model.trained", model.model_dump(mode="json"))
    if not was_settled and _settled(db, pool):
        events.emit(db, pool, "pool.settled", {"labels": model.labels, "changed": model.changed})
    return model


def forget(db: Connection, pool: LockedPool) -> None:
    """Stop suggesting: what the models came from has been taken back."""
    sources.set_figures(db, pool, {})
    mine = models.c.pool_id == pool.id
    blobs.release(
        db, db.scalars(models.delete().where(mine).returning(models.c.blob)).all(), blobs.CACHE_GRACE
    )


def describe(pool: Pool, model: Row, names: classes.Names) -> Model:
    known = [
        names.of[class_id]
        for class_id in sorted(set(filter(None, map(names.successors.get, model.class_ids))))
    ]
    return Model(**model._mapping, pool=pool.name, classes=known)


def listing(db: Connection, pool: Pool, paging: Paging) -> Page[Model]:
    names = classes.Names(db, pool)
    query = select(models).where(models.c.pool_id == pool.id)
    return page(
        db,
        query,
        models.c.id,
        paging,
        lambda rows: [describe(pool, row, names) for row in rows],
        newest_first=True,
    )
