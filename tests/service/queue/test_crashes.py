"""kill -9 of each part of `nextbatch serve`."""

import signal

import numpy as np
import psutil
import pytest

from tests.support import slow
from tests.support.data import blobs, ids, npz
from tests.support.servers import Host, until

BIG = npz(vector=np.random.default_rng(0).normal(size=(150_000, 4)).astype(np.float32))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    for name in ("service", "workers", "schemas", "cli"):
        (folder / f"{name}.py").write_text("raise SystemExit('a file in the current folder was imported')")
    with Host(folder, LEASE_SECONDS=3, SHUTDOWN_SECONDS=1) as running:
        yield running


def hooked_pool(api, receiver, items=None):
    pool = api.new_pool(items)
    api.ok("POST", f"{pool}/destinations", {"kind": "webhook", "url": receiver.url})
    return pool


def under_way(api, job):
    until(lambda: api.ok("GET", f"/v1/jobs/{job['id']}")["status"] == "running")


def assert_done_once_and_delivered(api, pool, job, receiver):
    batch = api.wait(job)["result"]
    assert [listed["id"] for listed in api.all(f"{pool}/batches")] == [batch["id"]]
    assert ids(until(lambda: receiver.events("batch.ready"))[0]["data"]) == ids(batch)
    assert len({call.headers["webhook-id"] for call in receiver.calls}) == 1


def gone(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


@slow.BREAKS
@pytest.mark.parametrize("victim", ["the process in mid-job", "its parent"])
def test_a_worker_killed_in_mid_job(host, receiver, victim):
    api = host.api
    pool = hooked_pool(api, receiver)
    upload = api.ok("POST", f"{pool}/items", files=BIG)
    batch = api.ok("POST", f"{pool}/batches", {"size": 5, "strategy": "random"})
    under_way(api, upload)
    worker = host.processes("workers.app ingest")[0]
    for process in [worker] if victim == "its parent" else worker.children():
        process.kill()
    upload = api.wait(upload)
    assert (upload["attempts"], upload["result"]["added"]) == (2, 150_000)
    assert_done_once_and_delivered(api, pool, batch, receiver)


@slow.BREAKS
def test_the_broker_killed(host, receiver):
    pool = hooked_pool(host.api, receiver, blobs(20)[0])
    [broker] = host.processes("-server", "broker")
    broker.send_signal(signal.SIGSTOP)
    reply = host.api.post(f"{pool}/batches", json={"size": 5})
    broker.kill()
    assert reply.status_code == 202
    assert_done_once_and_delivered(host.api, pool, reply.json(), receiver)


def test_cancelling_stops_a_running_upload_and_stores_nothing(host):
    api = host.api
    pool = api.new_pool()
    under_way(api, upload := api.ok("POST", f"{pool}/items", files=BIG))
    api.ok("POST", f"/v1/jobs/{upload['id']}/cancel")
    assert api.result(f"{pool}/items", {"items": blobs(3)[0]})["added"] == 3
    assert (api.wait(upload)["status"], api.ok("GET", pool)["counts"]["items"]) == ("cancelled", 3)


def test_the_whole_server_killed_just_after_a_202(host, receiver):
    pool = hooked_pool(host.api, receiver)
    host.api.ok("POST", f"{pool}/items", {"items": blobs(20)[0]})
    job = host.api.ok("POST", f"{pool}/batches", {"size": 5})
    host.kill()
    host.start()
    assert_done_once_and_delivered(host.api, pool, job, receiver)


@slow.BREAKS
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_supervisor(host, how):
    processes = host.processes()
    host.process.send_signal(how)
    host.process.wait(60)
    until(lambda: gone(processes), 5)
    host.start()
