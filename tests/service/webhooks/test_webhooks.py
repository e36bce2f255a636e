import threading
import time
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from schemas.problem import Refusal
from schemas.settings import settings as service_settings
from service.base import outbound
from service.webhooks.deliveries import WAITS, next_wait
from tests.support.data import blobs, npz
from tests.support.servers import Api, until


@pytest.fixture
def hooked(api, receiver):
    pool = api.new_pool(blobs(9)[0])
    return pool, api.ok("POST", f"{pool}/destinations", {"kind": "webhook", "url": receiver.url})


def delivery(api, hook, status):
    return until(lambda: api.all("/v1/deliveries", destination=hook["id"], status=status))[0]


def test_retries_keep_their_id_honour_retry_after_and_follow_no_redirect(api, receiver, hooked):
    pool, hook = hooked
    receiver.script += [(307, {"Location": "/elsewhere"}), (429, {"Retry-After": "2"})]
    api.result(f"{pool}/batches", {"size": 2})
    sent = delivery(api, hook, "delivered")
    assert [attempt["status_code"] for attempt in sent["attempts"]] == [307, 429, 204]
    _, second, third = (datetime.fromisoformat(attempt["at"]) for attempt in sent["attempts"])
    assert (third - second).total_seconds() >= 2
    api.ok("POST", f"/v1/deliveries/{sent['id']}/replay")
    until(lambda: len(receiver.calls) == 4)
    assert {(call.path, call.headers["webhook-id"]) for call in receiver.calls} == {("/hook", sent["id"])}
    assert all(Webhook(hook["secret"]).verify(call.body, call.headers) for call in receiver.calls)


def test_a_receiver_that_drips_its_answer_meets_the_total_deadline(api, receiver, hooked):
    def drip(handler):
        with suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 100:
                handler.wfile.write(bytes([byte]))
                time.sleep(0.1)

    receiver.script.append(drip)
    api.result(f"{hooked[0]}/batches", {"size": 2})
    assert delivery(api, hooked[1], "delivered")["attempts"][0]["error"] == "no answer within 2 s"


def test_410_disables_the_webhook_and_what_it_missed_can_be_replayed(api, receiver, hooked):
    pool, hook = hooked
    receiver.script.append(410)
    api.result(f"{pool}/batches", {"size": 2})
    until(lambda: not api.ok("GET", f"/v1/destinations/{hook['id']}")["enabled"])
    missed = api.result(f"{pool}/batches", {"size": 2})
    replay = f"/v1/deliveries/{delivery(api, hook, 'failed')['id']}/replay"
    assert (api.post(replay).status_code, len(receiver.calls)) == (409, 1)
    api.ok("PATCH", f"/v1/destinations/{hook['id']}", {"enabled": True})
    api.ok("POST", replay)
    assert until(lambda: receiver.calls[1:])[0].event["data"]["id"] == missed["id"]


def test_a_released_batch_is_no_longer_delivered(api, receiver, hooked):
    receiver.script += [500] * 9
    batch = api.result(f"{hooked[0]}/batches", {"size": 2})
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    assert delivery(api, hooked[1], "cancelled")["type"] == "batch.ready"


def test_a_delivered_batch_that_is_released_is_not_replayed(api, hooked):
    batch = api.result(f"{hooked[0]}/batches", {"size": 2})
    path = f"/v1/deliveries/{delivery(api, hooked[1], 'delivered')['id']}"
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    assert api.post(f"{path}/replay").json()["detail"] == api.ok("GET", path)["obstacle"]
    assert api.ok("GET", path)["status"] == "delivered"


def test_an_attempt_that_a_replay_overtakes_is_logged_too(api, receiver, hooked):
    answer = threading.Event()
    receiver.script.append(lambda handler: answer.wait(30))
    api.result(f"{hooked[0]}/batches", {"size": 2})
    until(lambda: receiver.calls)
    path = f"/v1/deliveries/{api.all('/v1/deliveries', destination=hooked[1]['id'])[0]['id']}"
    api.ok("POST", f"{path}/replay")
    delivery(api, hooked[1], "delivered")
    answer.set()
    until(lambda: [attempt["status_code"] for attempt in api.ok("GET", path)["attempts"]] == [None, 204])


def test_after_a_rotation_both_secrets_verify_and_neither_is_shown_again(api, receiver, hooked):
    pool, hook = hooked
    secret = api.ok("POST", f"/v1/destinations/{hook['id']}/rotate")["secret"]
    api.result(f"{pool}/batches", {"size": 2})
    [call] = until(lambda: receiver.calls)
    assert all(Webhook(one).verify(call.body, call.headers) for one in {secret, hook["secret"]})
    assert secret != hook["secret"]
    assert "whsec_" not in api.get("/v1/destinations").text


def test_a_workspace_webhook_hears_of_a_failed_job_in_any_pool(api, receiver):
    hook = api.ok("POST", "/v1/destinations", {"url": receiver.url, "events": ["job.failed"]})
    job = api.job(f"{api.new_pool()}/items", files=npz(vector=[[float("inf")]]))
    [event] = until(
        lambda: [event for event in receiver.events("job.failed") if event["data"]["id"] == job["id"]]
    )
    assert (event["data"]["pool"], event["data"]["error"]) == (job["pool"], job["error"])
    api.ok("DELETE", f"/v1/destinations/{hook['id']}")


@pytest.fixture
def allow(monkeypatch):
    return lambda *hosts: monkeypatch.setattr(service_settings(), "allow_hosts", list(hosts))


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_the_guard_judges_private_addresses(allow, address):
    allow()
    assert not outbound.permits("name", address)
    allow("name")
    assert outbound.permits("name", address)


def test_the_guard_acts_on_every_call(allow, receiver):
    def post(**options):
        return outbound.call(
            "POST", receiver.url.replace("127.0.0.1", "localhost"), json={}, seconds=5, max_bytes=0, **options
        )

    allow("127.0.0.0/8")
    assert post().status == 204
    allow()
    with pytest.raises(Refusal, match="NEXTBATCH_ALLOW_HOSTS"):
        post()
    assert (post(approved=True).status, len(receiver.calls)) == (204, 2)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, len(WAITS)), st.none() | st.text() | st.integers().map(str), st.floats(0, 1))
def test_no_retry_after_header_shortens_a_wait_or_stretches_it_past_a_day(failures, header, jitter):
    asked = outbound.Response(503, {} if header is None else {"Retry-After": header}, b"").retry_after
    assert WAITS[failures - 1] <= next_wait(failures, asked, jitter) <= 24 * 3600 * 1.2


def test_retries_go_on_for_three_days():
    assert sum(next_wait(failures, None, 0) for failures in range(1, len(WAITS) + 1)) >= 3 * 24 * 3600
    assert next_wait(len(WAITS) + 1, None, 0) is None


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/hooks/labels", "/hooks/labels"),
        ("/api/v2/next-batch/notify.php", "/api/v2/next-batch/notify.php"),
        ("/hook?token=abc", "/hook?…"),
        ("/services/T0MADEUP/B0MADEUP/madeUpTokenOfTwentyFourCh", "/services/…"),
        ("/hooks/catch/123456/madeup/", "/hooks/catch/…"),
        ("/webhook/abcdefab-1234-4abc-8abc-abcdefabcdef?x=1", "/webhook/…"),
        ("/madeuptokenofnothingbutletters", "/…"),
        ("/trigger/labels/with/key/madeup-token", "/trigger/labels/with/key/…"),
    ],
)
def test_what_may_be_a_token_reaches_the_receiver_and_no_read_key(api, receiver, path, shown):
    pool, origin = api.new_pool(blobs(9)[0]), receiver.url.removesuffix("/hook")
    hook = api.ok("POST", f"{pool}/destinations", {"url": origin + path, "events": ["batch.ready"]})
    api.result(f"{pool}/batches", {"size": 2})
    sent = delivery(api, hook, "delivered")
    assert (receiver.calls[0].path, hook["url"], sent["url"]) == (path, origin + path, origin + path)
    reader = Api(api.url, api.ok("POST", "/v1/keys", {"role": "read"})["key"])
    for where in (f"/v1/destinations/{hook['id']}", f"/v1/deliveries/{sent['id']}"):
        assert reader.ok("GET", where)["url"] == origin + shown
