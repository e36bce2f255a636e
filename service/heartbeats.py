"""Which workers and sweepers are alive."""

import os
import socket
import threading
import time
from collections import Counter

from sqlalchemy import Connection, delete, select

from schemas.jobs import Worker
from service.logs import log
from service.store.database import Now, upsert, write
from service.store.tables import heartbeats

EVERY = 3
SILENCE = 4 * EVERY
"""Seconds after which a process counts as dead."""


def _name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def beat(queue: str) -> None:
    with write() as db:
        db.execute(upsert(heartbeats, "seen_at", "queue").values(name=_name(), queue=queue, seen_at=Now()))


def keep_beating(queue: str) -> None:
    def loop() -> None:
        while True:
            try:
                beat(queue)
            except Exception as error:
                log.warning("heartbeat failed", error=str(error))
            time.sleep(EVERY)

    threading.Thread(target=loop, daemon=True).start()


def leave() -> None:
    with write() as db:
        db.execute(delete(heartbeats).where(heartbeats.c.name == _name()))


def live(db: Connection) -> list[Worker]:
    query = select(heartbeats).where(heartbeats.c.seen_at > Now() - SILENCE)
    return [
        Worker(**row._mapping) for row in db.execute(query.order_by(heartbeats.c.queue, heartbeats.c.name))
    ]


def count(db: Connection) -> Counter[str]:
    return Counter(worker.queue for worker in live(db))
