"""Two API hosts and two worker hosts on PostgreSQL, Redis and S3, each with a disk of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text
from werkzeug.serving import make_server

from service.store.database import CONNECTIONS
from tests.service.ops.scenes import image_url, logged, png, scrape, settle
from tests.service.ops.services import connect, ended, frozen
from tests.support import slow
from tests.support.data import blobs, export, ids, label
from tests.support.servers import Api, until

pytestmark = slow.CLUSTER

WAIT = {"Prefer": "wait=60"}


@pytest.fixture
def api(cluster):
    return cluster.apis[0].api


def test_hosts_that_start_at_once_migrate_once(cluster):
    for once in ("alembic_version", "keys WHERE from_settings", "workspaces WHERE name = 'default'"):
        assert cluster.sql(f"SELECT count(*) FROM {once}") == [(1,)]
    assert not [line for line in logged(*cluster.hosts) if "restarting" in line["event"]]


def test_what_one_host_accepts_the_others_work_on_and_serve(cluster, api):
    other = cluster.apis[1].api
    items, truth = blobs(200)
    pool = api.new_pool(items)
    label(other, pool, truth, ids(other.result(f"{pool}/batches", {"size": 12})))
    api.result(f"{pool}/models")
    assert {key: record["label"] for key, record in export(other, pool).items()} == truth
    pictures = api.new_pool([{"id": "one", "image": image_url(3)}])
    assert other.get(f"{pictures}/images/one").content == png(3)
    settle(api)
    assert scrape(api) == scrape(other)
    until(lambda: scrape(api)["workers", "select"] == 2)


def test_a_pool_with_a_long_queue_takes_turns_with_the_others(cluster, api):
    pools = [api.new_pool(blobs(100)[0]) for _ in range(4)]
    for pool, jobs in zip(pools, (12, 12, 12, 1), strict=True):
        api.ok("PATCH", pool, {"paused": True})
        last = [api.ok("POST", f"{pool}/batches", {"size": 1, "strategy": "random"}) for _ in range(jobs)][-1]
    cluster.sql("UPDATE pools SET paused = false")
    started = api.wait(last)["started_at"]
    settle(api)
    ours = [job for job in api.all("/v1/jobs", kind="batch") if f"/v1/pools/{job['pool']}" in pools]
    assert len(ours) == 37 and sum(job["started_at"] < started for job in ours) <= 6


def test_requests_that_wait_for_one_pools_lock_hold_up_no_other(cluster, api):
    items, truth = blobs(20)
    busy, quiet = api.new_pool(items), api.new_pool(items)
    settle(api)
    with ThreadPoolExecutor(2 * CONNECTIONS) as clients, connect(cluster.postgres.url).begin() as db:
        db.execute(
            text("UPDATE pools SET paused = false WHERE name = :name"), {"name": busy.rpartition("/")[2]}
        )
        posts = [clients.submit(label, Api(api.url), busy, truth, ["0-0"]) for _ in range(2 * CONNECTIONS)]
        until(lambda: cluster.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
        for item_id in truth:
            label(api, quiet, truth, [item_id])
        assert not any(post.done() for post in posts)
    assert all(post.result()["stored"] == 1 for post in posts)


def ready(api, path="/readyz"):
    reply = api.get(path)
    return reply.status_code, {name for name, passed in reply.json()["checks"].items() if not passed}


def test_a_host_stays_ready_and_accepts_work_without_the_broker(cluster, api):
    pool = api.new_pool(blobs(20)[0])
    cluster.redis.kill()
    try:
        until(lambda: ready(api) == (200, {"broker"}))
        assert ready(api, "/readyz?all") == (503, {"broker"})
        job = api.ok("POST", f"{pool}/batches", {"size": 2})
    finally:
        cluster.redis.start()
    assert api.wait(job)["status"] == "succeeded"


def test_a_host_is_not_ready_while_the_blob_store_hangs(cluster, api):
    with frozen([cluster.s3.process]):
        until(lambda: ready(api) == (503, {"blobs"}))
    until(lambda: ready(api) == (200, set()))


def test_a_host_is_alive_but_not_ready_without_the_database(cluster, api):
    cluster.postgres.kill()
    try:
        until(lambda: ready(api)[0] == 503)
        assert "database" in ready(api)[1] and api.get("/healthz").ok
        reply = api.get("/v1/pools")
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "2")
        assert "database is unavailable" in reply.json()["detail"]
    finally:
        cluster.postgres.start()
    cluster.wait_until_whole()


def test_a_stopping_api_host_answers_those_who_wait(cluster, api):
    host, pool = cluster.apis[1], api.new_pool(blobs(20)[0])
    api.ok("PATCH", pool, {"paused": True})
    with ThreadPoolExecutor(1) as client:
        waiting = client.submit(Api(host.url).post, f"{pool}/batches", json={"size": 1}, headers=WAIT)
        until(lambda: api.all("/v1/jobs", pool=pool.rpartition("/")[2], kind="batch"))
        host.process.terminate()
        try:
            assert waiting.result().status_code == 202
            assert host.process.wait(60) == 0
        finally:
            host.process.wait(60)
            host.start()
    api.ok("DELETE", pool)


@pytest.fixture
def slow_image():
    """The URL of an image whose first download never ends, and the event that it has begun."""
    asked, over = threading.Event(), threading.Event()

    def application(_, start_response):
        if not asked.is_set():
            asked.set()
            over.wait()
        start_response("200 OK", [])
        return [png(1)]

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}/a.png", asked
    over.set()
    server.shutdown()


def test_a_stopping_worker_host_hands_its_job_to_another(cluster, api, slow_image):
    url, asked = slow_image
    job = api.ok("POST", f"{api.new_pool()}/items", {"items": [{"id": "a", "image": url}]})
    assert asked.wait(60)
    [host] = [one for one in cluster.workers if any(line.get("job") == job["id"] for line in logged(one))]
    children = host.processes()
    host.process.terminate()
    assert host.process.wait(60) == 0
    job = api.wait(job)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert not [
        line
        for line in logged(*cluster.hosts)
        if line["event"] == "lease lapsed" and line["job"] == job["id"]
    ]
    until(lambda: ended(children))
    assert scrape(api)["workers", "sweeper"] == 1
    host.start()
