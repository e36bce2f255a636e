"""One workspace cannot crowd the others out."""

import threading
from http.server import BaseHTTPRequestHandler

import pytest

from tests.service.console.visitor import Visitor
from tests.service.ops.scenes import new_workspace, png, scrape
from tests.support import slow
from tests.support.receiver import Receiver
from tests.support.servers import Host, until

ITEMS = [{"id": "a", "vector": [1]}]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    settings = {"MAX_RATE": 1, "MAX_BACKLOG": 2, "API_PROCESSES": 1, "BROKER_URL": "redis+socket:///nowhere"}
    with Host(tmp_path_factory.mktemp("strict"), "api", **settings) as made:
        yield made


def test_a_workspace_past_its_backlog_or_rate_is_told_to_wait_and_another_is_not(strict):
    (_, noisy), (_, quiet) = new_workspace(strict), new_workspace(strict)
    pool = noisy.new_pool()
    *accepted, refused = [noisy.post(f"{pool}/items", json={"items": ITEMS}) for _ in range(3)]
    assert [reply.status_code for reply in accepted] == [202, 202]
    hasty = until(lambda: (reply := noisy.get("/v1/jobs")).status_code == 429 and [reply])[0]
    for reply, code in ((refused, "too_many_jobs"), (hasty, "too_many_requests")):
        assert (reply.status_code, reply.json()["code"], reply.headers["Retry-After"]) == (429, code, "2")
    assert quiet.post(f"{quiet.new_pool()}/items", json={"items": ITEMS}).status_code == 202
    assert len(until(lambda: noisy.get("/v1/jobs").json().get("results"))) == 2


def test_the_console_has_the_same_limits_and_a_rate_of_its_own(strict):
    api = new_workspace(strict)[1]
    pool = api.new_pool()
    cancelled = api.ok("POST", f"{pool}/items", {"items": ITEMS})["id"]
    api.ok("POST", f"/v1/jobs/{cancelled}/cancel")
    for _ in range(2):
        until(lambda: api.post(f"{pool}/items", json={"items": ITEMS}).ok)
    until(lambda: api.get("/v1/jobs").status_code == 429)
    visitor = Visitor(strict.url, api.headers["Authorization"].split()[1])
    assert "MAX_BACKLOG" in visitor.submit(visitor.open(f"/jobs/{cancelled}"), "/retry").text
    until(lambda: "MAX_RATE" in visitor.get("/destinations").text, 20)


@slow.BREAKS
def test_a_workspaces_hung_receivers_take_only_their_share_of_the_threads(hosts, receiver):
    (_, noisy), (_, quiet), let_go = (
        new_workspace(hosts("sqlite")),
        new_workspace(hosts("sqlite")),
        threading.Event(),
    )
    with Receiver() as hung:
        hung.script = [lambda _: let_go.wait(30)] * 1000
        hooks = [noisy.ok("POST", "/v1/destinations", {"url": hung.url})["id"] for _ in range(80)]
        noisy.result(f"{noisy.new_pool(ITEMS)}/batches", {"size": 1})
        until(lambda: len(hung.calls) >= 8)
        sending = len(noisy.all("/v1/deliveries", status="sending"))
        quiet.ok("POST", "/v1/destinations", {"url": receiver.url})
        quiet.result(f"{quiet.new_pool(ITEMS)}/batches", {"size": 1})
        until(lambda: receiver.calls)
        untried = [one for one in noisy.all("/v1/deliveries", status="pending") if not one["attempts"]]
        for hook in hooks:
            noisy.ok("DELETE", f"/v1/destinations/{hook}")
        let_go.set()
    assert sending <= 8 and untried


@slow.BREAKS
def test_uploads_that_wait_for_a_hung_image_host_hold_no_slot(server):
    (_, noisy), (_, quiet), let_go, asked = (
        new_workspace(server),
        new_workspace(server),
        threading.Event(),
        set(),
    )

    class Hung(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.add(self.path.split("/")[1])
            let_go.wait(60)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(png(1))

    with Receiver(Hung) as site:
        hung = []
        for number in range(2):  # as many as there are slots
            items = [
                {"id": i, "image": f"http://127.0.0.1:{site.server_port}/{number}/{i}"} for i in range(4)
            ]
            pool = noisy.new_pool(features={"image": "classic"})
            hung.append(noisy.ok("POST", f"{pool}/items", {"items": items}))
        until(lambda: len(asked) == 2)
        for api in (quiet, noisy):
            assert len(api.result(f"{api.new_pool(ITEMS)}/batches", {"size": 1})["items"]) == 1
        assert [noisy.ok("GET", f"/v1/jobs/{job['id']}")["status"] for job in hung] == ["running"] * 2
        noisy.ok("POST", f"/v1/jobs/{hung[0]['id']}/cancel")
        let_go.set()
        last = noisy.wait(hung[1])
    assert (last["result"]["added"], last["attempts"]) == (4, 1)
    assert scrape(quiet)["job_guests_total", "upload"] == 1
