"""Finding, creating, changing and deleting pools."""

from sqlalchemy import Connection, Executable, Row, bindparam, delete, insert, select, update

from schemas import kinds
from schemas.pools import FeatureChoice, NewPool, PoolChange
from schemas.problem import Refusal
from schemas.settings import settings, within_limit
from service import tasks
from service.access.keys import Caller
from service.catalog import classes, sought
from service.catalog.pool import LOCKING, LockedPool, Pool
from service.catalog.votes import Unused
from service.loop.changes import Change, follow
from service.outbox import destinations
from service.queue import jobs
from service.store import tables
from service.store.database import Now, upsert
from service.store.tables import pools

_NAMED = pools.c.workspace_id == bindparam("workspace"), pools.c.name == bindparam("pool")
_FIND, _LOCK = select(pools).where(*_NAMED), LOCKING.where(*_NAMED)


def _named(db: Connection, statement: Executable, caller: Caller, name: str) -> Row:
    pool = db.execute(statement, {"workspace": caller.workspace_id, "pool": name}).first()
    if pool is None:
        raise Refusal(f"There is no pool {name!r}. Create it with POST /v1/pools.", "pool_not_found")
    return pool


def find(db: Connection, caller: Caller, name: str) -> Pool:
    return Pool.of(_named(db, _FIND, caller, name))


def lock(db: Connection, caller: Caller, name: str) -> LockedPool:
    return LockedPool.of(_named(db, _LOCK, caller, name))


def _permit(caller: Caller, features: FeatureChoice) -> None:
    """A model is downloaded with the server's token or read from its disk, so the operator says which may be named."""
    for field, name in (("text_model", features.text_model), ("image_model", features.image_model)):
        if name and not caller.operator and not settings().allows_model(name):
            raise Refusal(
                f"only an operator's key may name {name!r}, unless it is added to NEXTBATCH_ALLOW_MODELS.",
                "forbidden",
                field=f"features.{field}",
            )


def create(db: Connection, caller: Caller, new: NewPool) -> LockedPool:
    _permit(caller, new.features)
    task = tasks.named(new.task, new.multi_label)
    task.allow_model(new.model, "model")
    values = new.model_dump(exclude={"classes", "multi_label"}) | {"task": task.name}
    made = db.execute(
        upsert(pools).values(workspace_id=caller.workspace_id, **values).returning(pools)
    ).first()
    if made is None:
        raise Refusal(f"The pool {new.name!r} exists already. Choose another name.", "already_exists")
    earlier = tables.false_starts.c
    db.execute(
        delete(tables.false_starts).where(
            earlier.workspace_id == made.workspace_id, earlier.pool == made.name
        )
    )
    classes.list_only(db, pool := LockedPool.of(made), new.classes)  # no other transaction sees it yet
    return pool


def change(
    db: Connection, caller: Caller, pool: LockedPool, wanted: PoolChange, dropped: Unused | None = None
) -> None:
    """`dropped` is what `classes.droppable` gave before the lock."""
    given, changed = wanted.model_fields_set, Change.NOTHING
    if (features := wanted.features.over(pool.features)) != pool.features:
        _permit(caller, wanted.features)
        if pool.shape or jobs.pending(db, pool, kinds.Upload):
            raise Refusal(
                "the pool's items are encoded already. Create another pool.", "wrong_state", field="features"
            )
        pool.update(db, features=features)
    if "autopilot" in given:
        if wanted.autopilot:
            pool.task.allow_strategy(wanted.autopilot.strategy, "autopilot.strategy")
            within_limit("max_batch", wanted.autopilot.batch_size, field="autopilot.batch_size")
        pool.update(db, autopilot=wanted.autopilot)
        changed |= Change.AUTOPILOT
    if "classes" in given:
        if jobs.midway(db, pool):
            raise Refusal(
                "a job is storing labels. Try again when it has ended.", "pool_busy", field="classes"
            )
        classes.list_only(db, pool, wanted.classes, dropped)
        changed |= Change.KNOWLEDGE if wanted.classes else Change.NOTHING
    if pool.autopilot and given & {"autopilot", "classes"}:
        sought.check(db, pool, pool.autopilot, "autopilot.options.class")
    if "model" in given and wanted.model != pool.model:
        pool.task.allow_model(wanted.model, "model")
        pool.update(db, model=wanted.model)
        changed |= Change.MODEL
    if "paused" in given and wanted.paused != pool.paused:
        pool.update(db, paused=wanted.paused)
        changed |= Change.NOTHING if pool.paused else Change.RESUMED
    follow(db, pool, changed)


def _note_false_start(db: Connection, pool: LockedPool) -> None:
    """The command deletes a new pool whose first file is refused, which would leave no trace of the refusal."""
    c = tables.jobs.c
    uploads = select(tables.jobs).where(c.pool_id == pool.id, c.kind == kinds.Upload.KIND)
    last = db.execute(uploads.order_by(c.number.desc()).limit(1)).first()
    if last and last.status == "failed" and not (upload := kinds.Upload(**last.params)).options.dry_run:
        note = {"pool": pool.name, "file": upload.filename, "detail": last.error["detail"]}
        note = {name: text and text.replace("\0", "") for name, text in note.items()}
        db.execute(insert(tables.false_starts).values(workspace_id=pool.workspace_id, **note))


def remove(db: Connection, pool: LockedPool) -> None:
    """Make a pool vanish at once. The sweeper then erases what it held, a little at a time."""
    if not pool.row_count:
        _note_false_start(db, pool)
    unfinished = tables.jobs.c.pool_id == pool.id, tables.jobs.c.status.in_(jobs.UNFINISHED)
    db.execute(update(tables.jobs).where(*unfinished).values(status="cancelled", ended_at=Now()))
    destinations.remove_all(db, pool)
    db.execute(update(pools).where(pools.c.id == pool.id).values(name=None))
