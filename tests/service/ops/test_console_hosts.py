"""The console on several hosts, which share PostgreSQL, Redis and S3."""

from concurrent.futures import ThreadPoolExecutor

from service.queue.heartbeats import SILENCE
from tests.service.console.visitor import Visitor, page_of
from tests.service.ops.scenes import settle
from tests.service.ops.services import frozen
from tests.support import slow
from tests.support.data import blobs
from tests.support.servers import until

pytestmark = slow.CLUSTER


def test_a_session_a_click_and_a_sheet_hold_across_hosts(cluster):
    api, (items, truth) = cluster.apis[0].api, blobs(40)
    here, there = Visitor(cluster.apis[0].url), Visitor(cluster.apis[1].url, None)
    there.cookies.update(here.cookies)
    path = page_of(pool := api.new_pool(items))
    form = here.open(f"{path}/batches")
    with ThreadPoolExecutor() as mice:
        first, _ = mice.map(lambda visitor: visitor.submit(form, "/batches", size="6"), (here, there))
    batch = there.wait_for(first.path, "Download the sheet")
    assert "6 new votes" in here.fill_in(batch, truth).text
    assert [one["status"] for one in api.all(f"{pool}/batches")] == ["completed"]
    assert sum(map(len, there.mapped(path).dots("labelled").values())) == 6
    settle(api)


def test_the_overview_names_a_frozen_broker_and_forgets_a_killed_worker(cluster):
    api, visitor = cluster.apis[0].api, Visitor(cluster.apis[0].url)
    pool = api.new_pool(blobs(9)[0])
    settle(api)
    with frozen([cluster.redis.process]):
        job = api.ok("POST", f"{pool}/batches", {"size": 1})
        visitor.wait_for("/", "The broker does not answer")
        visitor.wait_for(f"/jobs/{job['id']}", "check the broker")
    api.wait(job)
    until(lambda: "The broker does not answer" not in visitor.open("/").text)

    killed = [one for one in cluster.workers[0].processes("workers.app", "ingest") if not one.children()]
    names = [f":{process.pid} " for process in killed]
    assert any(name in visitor.open("/").text for name in names)
    for process in killed:
        process.kill()
    until(lambda: not any(name in visitor.open("/").text for name in names), SILENCE / 2)
    until(lambda: sum(worker["queue"] == "ingest" for worker in api.all("/v1/workers")) == 2)
