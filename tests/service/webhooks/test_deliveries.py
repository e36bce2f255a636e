"""Deliveries inside the test's own process, where a sender can be made to die."""

from contextlib import suppress

import pytest
from sqlalchemy import select, update

from schemas.destinations import NewWebhook
from service.access import keys
from service.base import outbound
from service.catalog.pool import lock_pool
from service.outbox import events
from service.store import tables
from service.store.database import write
from service.webhooks import deliveries, subscribing
from tests.support.servers import KEY
from tests.support.store import in_process, make_pool


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_delivery_that_kills_its_sender_has_no_more_attempts_than_any_other(
    kind, monkeypatch, receiver, tmp_path
):
    deaths = []

    def die(*_, **__):
        deaths.append(1)
        raise SystemExit

    with in_process(kind, monkeypatch, DATA_DIR=tmp_path):
        pool = make_pool("fatal")
        with write() as db:
            caller = keys.enter(db, keys.authenticate(db, KEY), None)
            subscribing.add_webhook(db, caller, None, NewWebhook(url=receiver.url, allow_private=True))
            events.emit(db, lock_pool(db, pool), "pool.exhausted", {"items": 0})
        monkeypatch.setattr(outbound, "call", die)
        for _ in range(3 * len(deliveries.WAITS)):
            with suppress(SystemExit):
                deliveries.send_due(lambda: False)
            with write() as db:
                db.execute(update(tables.deliveries).values(next_attempt_at=0))
        with write() as db:
            last = db.execute(select(tables.deliveries)).one()
            problem = db.scalar(select(tables.destinations.c.problem))
    assert (len(deaths), len(last.log), last.status) == (13, 13, "failed") and "cut off" in problem
