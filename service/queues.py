"""The operator's view: what waits, and whether the service can do its work."""

from collections.abc import Callable

from sqlalchemy import Connection, func, select

from schemas.jobs import Queue, Readiness
from service import broker, heartbeats
from service.keys import Caller
from service.logs import log
from service.store import blobs
from service.store.database import Now, read
from service.store.tables import deliveries, jobs, pools


def overview(db: Connection, caller: Caller) -> list[Queue]:
    workers, found = heartbeats.count(db), []
    for name in broker.QUEUES:
        if name == "deliver":
            table, waiting, active, since = deliveries, "pending", "sending", deliveries.c.next_attempt_at
        else:
            table, waiting, active, since = jobs, "queued", "running", jobs.c.run_at
        queued = table.c.status == waiting
        query = select(
            func.count().filter(queued),
            func.count().filter(table.c.status == active),
            Now() - func.min(since).filter(queued, ~pools.c.paused),
        ).select_from(table.join(pools, pools.c.id == table.c.pool_id))
        query = query.where(table.c.status.in_((waiting, active)), caller.sees(pools.c.workspace_id))
        depth, running, oldest = db.execute(
            query.where(jobs.c.queue == name) if table is jobs else query
        ).one()
        found.append(
            Queue(
                name=name,
                queued=depth,
                running=running,
                oldest_seconds=max(oldest or 0, 0),
                workers=workers[name],
            )
        )
    return found


def readiness() -> Readiness:
    """Ready means that a job requested now would be run and its webhook sent."""
    checks = dict.fromkeys(
        ("database", "blobs", "broker", "sweeper", *(f"{name} workers" for name in broker.QUEUES)), False
    )

    def workers() -> None:
        with read() as db:
            alive = heartbeats.count(db)
        checks.update(
            {"sweeper": alive["sweeper"] > 0} | {f"{name} workers": alive[name] > 0 for name in broker.QUEUES}
        )

    probes: dict[str, Callable[[], object]] = {
        "database": workers,
        "blobs": blobs.probe,
        "broker": lambda: broker.backlog("select"),
    }
    for name, probe in probes.items():
        try:
            probe()
            checks[name] = True
        except Exception as error:
            log.warning("not ready", check=name, error=str(error))
    return Readiness(ready=all(checks.values()), checks=checks)
