"""The store's own guarantees, in process, on both databases."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select, update
from sqlalchemy.exc import IntegrityError

from schemas.destinations import DeliveryFilter
from schemas.keys import NewKey
from schemas.kinds import Purge, Select, Train, Upload
from schemas.problem import Refusal
from service.access import keys
from service.base.chunks import Vote
from service.catalog import leases
from service.catalog.pool import lock_pool
from service.loop import batches, labels
from service.outbox import events
from service.queue import lifecycle
from service.store import claims, tables
from service.store.claims import Superseded
from service.store.database import read, write
from service.store.migrations import comparing
from service.webhooks import deliveries
from tests.support.servers import KEY
from tests.support.store import in_process, lapse, make_pool, submit


@pytest.fixture(params=["sqlite", "postgres"])
def new_pool(request, tmp_path, monkeypatch):
    with in_process(request.param, monkeypatch, DATA_DIR=tmp_path, MAX_ATTEMPTS=2):
        yield make_pool


def finish(job):
    with write() as db:
        lifecycle.hold(db, job)
        lifecycle.succeed(db, job, None)


def test_the_migrations_build_exactly_the_tables(new_pool):
    with read() as db:
        assert compare_metadata(MigrationContext.configure(db, opts=comparing(db)), tables.metadata) == []


def test_racing_workers_run_each_job_once_and_each_pools_jobs_in_order(new_pool):
    pool_ids = [new_pool(name) for name in "abcd"]
    submitted = [(pool_id, submit(pool_id, Select(size=1))) for _ in range(10) for pool_id in pool_ids]
    ran = []

    def work(_):
        while job := lifecycle.claim("select"):
            ran.append((job.pool_id, job.id))
            finish(job)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert sorted(ran, key=lambda pair: pair[0]) == sorted(submitted, key=lambda pair: pair[0])


def test_a_pool_with_a_backlog_does_not_keep_another_waiting(new_pool):
    busy, quiet = new_pool("busy"), new_pool("quiet")
    for pool_id in [busy] * 5 + [quiet]:
        submit(pool_id, Select(size=1))
    finish(lifecycle.claim("select"))
    assert lifecycle.claim("select").pool_id == quiet


def test_nor_does_a_workspace_with_many_pools(new_pool):
    for pool_id in [new_pool(f"p{number}", "busy") for number in range(5)] + [
        quiet := new_pool("p", "quiet")
    ]:
        submit(pool_id, Select(size=1))
    finish(lifecycle.claim("select"))
    assert lifecycle.claim("select").pool_id == quiet


def test_nor_does_its_backlog_of_deliveries(new_pool):
    pool_ids = [new_pool("p", name) for name in ("busy", "quiet")]
    for pool_id, count in zip(pool_ids, (3, 1), strict=True):
        with write() as db:
            pool = lock_pool(db, pool_id)
            hook = {"id": f"hook {pool_id}", "kind": "webhook", "url": "", "approved": False, "secret": ""}
            db.execute(insert(tables.destinations), hook | {"workspace_id": pool.workspace_id})
            for _ in range(count):
                events.emit(db, pool, "pool.exhausted", {})
    assert [deliveries._claim().pool_id for _ in range(2)] == pool_ids


def test_workers_that_saw_the_same_job_need_one_transaction_each(new_pool, monkeypatch):
    for name in "abcd":
        submit(new_pool(name), Select(size=1))
    all_have_looked, begun = threading.Barrier(4), []

    def write_together():
        begun.append(all_have_looked.wait(5))
        return write()

    monkeypatch.setattr(claims, "write", write_together)
    with ThreadPoolExecutor(4) as threads:
        assert len({job.id for job in threads.map(lifecycle.claim, ["select"] * 4)}) == len(begun) == 4


def test_racing_retrain_requests_merge_and_wait_for_an_upload(new_pool):
    pool_id = new_pool("a")
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: submit(pool_id, Train(kind="auto")), range(16)))) == 1
    submit(pool_id, Upload())
    submit(pool_id, Train(kind="auto"))
    assert lifecycle.claim("train") is None
    finish(lifecycle.claim("ingest"))
    assert lifecycle.claim("train")


def test_a_worker_that_lost_its_lease_cannot_commit_and_attempts_are_capped(new_pool):
    submit(new_pool("a"), Select(size=1))
    frozen = lifecycle.claim("select")
    lapse()
    assert lifecycle.claim("select").attempt == 2
    with pytest.raises(Superseded):
        finish(frozen)
    lapse()
    with read() as db:
        status, error = db.execute(select(tables.jobs.c.status, tables.jobs.c.error)).one()
    assert (status, "NEXTBATCH_MAX_ATTEMPTS" in error["detail"]) == ("failed", True)


def test_the_database_keeps_an_item_out_of_two_live_batches(new_pool):
    pool_id, picks = new_pool("a"), batches.Picks([0], [1.0], [None], "label", "random", 0, [], 0)
    with write() as db:
        batches.issue(db, lock_pool(db, pool_id), picks, 60)
    with pytest.raises(IntegrityError), write() as db:
        batches.issue(db, lock_pool(db, pool_id), picks, 60)


def test_a_label_that_arrives_during_selection_is_left_out_at_commit(new_pool):
    pool_id = new_pool("a")
    picks = batches.Picks([0, 1], [2.0, 1.0], [None, None], "label", "random", 0, [], revision=0)
    with write() as db:
        labels.store(db, lock_pool(db, pool_id), [Vote("first", "cat")], {"first": 0})
    with write() as db:
        batches.issue(db, pool := lock_pool(db, pool_id), picks, 60)
        assert leases.rows(db, pool) == [1]


def test_a_stream_of_uploads_starves_neither_retraining_nor_merging(new_pool):
    pool_id = new_pool("a")
    for _ in range(3):
        submit(pool_id, Train(kind="auto"), delay=1e-6)
        submit(pool_id, Purge())
        submit(pool_id, Upload())
    time.sleep(0.01)
    assert (lifecycle.claim("train").kind, lifecycle.claim("ingest").kind) == ("train", "purge")


def test_a_paused_pool_is_still_purged(new_pool):
    pool_id = new_pool("a")
    for work in (Upload(), Purge()):
        submit(pool_id, work)
    with write() as db:
        lock_pool(db, pool_id).update(db, paused=True)
    finish(purge := lifecycle.claim("ingest"))
    assert (purge.kind, lifecycle.claim("ingest")) == ("purge", None)


def test_a_clock_that_is_set_back_holds_no_job_up(new_pool):
    submit(new_pool("a"), Train(kind="auto"), delay=600)
    assert lifecycle.claim("train") is None
    with write() as db:
        c = tables.jobs.c
        db.execute(update(tables.jobs).values(run_at=c.run_at + 3600, queued_at=c.queued_at + 3600))
    assert lifecycle.claim("train")


def test_the_last_two_operators_cannot_revoke_each_other_at_once(new_pool):
    with write() as db:
        first = keys.authenticate(db, KEY)
        second = keys.authenticate(db, keys.create(db, first, NewKey(role="admin", operator=True)).key)

    def revoke(caller, other):
        with suppress(Refusal), write() as db:
            keys.revoke(db, caller, other.key_id)
            time.sleep(0.3)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(revoke, (first, second), (second, first)))
    with read() as db:
        assert keys.has_operator(db)


def test_a_delivery_whose_body_cannot_be_built_is_given_up(new_pool, monkeypatch):
    pool_id = new_pool("p")
    with write() as db:
        caller, pool = keys.authenticate(db, KEY), lock_pool(db, pool_id)
        hook = {"id": "d", "kind": "webhook", "url": "http://127.0.0.1:9", "approved": False, "secret": ""}
        db.execute(insert(tables.destinations).values(workspace_id=pool.workspace_id, **hook))
        events.emit(db, pool, "batch.ready", {}, "a batch that does not exist")
    monkeypatch.setattr(deliveries, "WAITS", (0, 0))
    deliveries.send_due(lambda: False)
    with read() as db:
        [delivery] = deliveries.listing(db, caller, DeliveryFilter()).results
    assert (delivery.status, delivery.missed, len(delivery.attempts)) == ("failed", False, 3)
