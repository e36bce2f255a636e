"""An action happens once, a page says what is so, and trouble shows on the overview."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.kinds import Certify
from schemas.problem import Problem
from tests.service.console.visitor import Page, Visitor, both_databases, page_of
from tests.service.ops.scenes import new_workspace, scrape
from tests.service.ops.services import sql
from tests.support.data import blobs, ids, label
from tests.support.servers import until

BAD_FILE = {"file": ("twice.csv", "id,x\n1,2\n1,3\n")}


@pytest.fixture
def api(server):
    """Of a workspace of its own, whose overview holds no other test's trouble."""
    return new_workspace(server)[1]


@pytest.fixture
def visitor(server, api):
    return Visitor(server.url, api.headers["Authorization"].split()[1])


def home(api, pool):
    return page_of(pool, api.ok("GET", pool)["workspace"])


def clicks(visitor, page, ending, **fields):
    """Four at once, and one more when those have been answered. Gives where they led."""
    form = page.form(ending)

    def click(_):
        reply = visitor.post(form.action, data=form.fields | fields, allow_redirects=False)
        assert reply.status_code == 303, Page(reply).text
        return reply.headers["Location"]

    with ThreadPoolExecutor(4) as mice:
        [location] = {*mice.map(click, range(4)), click(None)}
    return location


@both_databases
def test_a_form_acts_once_however_often_it_is_sent(api, visitor, receiver):
    pool = api.new_pool(blobs(30)[0])
    api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
    clicks(visitor, visitor.open(home(api, pool) + "/batches"), "/batches", size="3")
    [delivery] = until(lambda: api.all("/v1/deliveries", status="delivered"))
    assert len(api.all("/v1/jobs", kind="batch")) == 1

    page = visitor.open(f"/deliveries/{delivery['id']}")
    clicks(visitor, page, "/replay")
    until(lambda: api.all("/v1/deliveries", status="delivered"))
    clicks(visitor, page, "/replay")
    assert (
        len(until(lambda: api.all("/v1/deliveries", status="delivered"))[0]["attempts"])
        == len(receiver.calls)
        == 2
    )

    failed = api.job(f"{api.new_pool()}/items", files=BAD_FILE)
    page = visitor.open(f"/jobs/{failed['id']}")
    for _ in range(2):
        clicks(visitor, page, "/retry")
        assert api.wait(api.ok("GET", f"/v1/jobs/{failed['id']}"))["attempts"] == 2
    clicks(visitor, visitor.open(page.path), "/retry")  # a new page is a new wish
    assert api.wait(api.ok("GET", f"/v1/jobs/{failed['id']}"))["attempts"] == 3


@both_databases
def test_a_failing_webhook_shows_until_an_attempt_succeeds(api, visitor, receiver):
    pool = api.new_pool(blobs(9)[0])
    api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
    receiver.script.append((503, {"Retry-After": "600"}))
    api.result(f"{pool}/batches", {"size": 2})
    overview = visitor.wait_for("/", "is failing. The latest attempt failed: answered 503.")
    assert "Failing" in visitor.follow(overview, "Open the destination").text
    assert "answered 503" in visitor.open(home(api, pool)).text
    visitor.submit(overview, "/replay")
    until(lambda: "is failing" not in visitor.open("/").text)


@both_databases
def test_what_a_disabled_webhook_missed_is_explained_and_replayed_together(api, visitor, receiver):
    pool = api.new_pool(blobs(9)[0])
    hook = api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
    visitor.submit(visitor.open("/destinations"), hook["id"])
    released, *batches = (api.result(f"{pool}/batches", {"size": 2})["id"] for _ in range(3))
    api.ok("DELETE", f"/v1/batches/{released}")
    assert "is disabled. It has not got 2 events." in visitor.open("/").text
    assert visitor.open("/deliveries").text.count("Not sent, as its destination was disabled") == 3
    visitor.submit(visitor.submit(visitor.open("/destinations"), hook["id"]), "/replay")
    until(lambda: len(receiver.calls) == 2)
    assert {event["data"]["id"] for event in receiver.events("batch.ready")} == set(batches)
    overview = visitor.open("/")
    assert "has not got" not in overview.text
    [moot] = api.all("/v1/deliveries", status="failed")
    assert f"{moot['id']}/replay" not in overview.reply.text


def test_an_attempt_shows_as_under_way_and_as_cut_off_once_its_claim_has_lapsed(
    server, api, visitor, receiver
):
    pool, answer = api.new_pool(blobs(9)[0]), threading.Event()
    api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
    logs = []

    def watch(_):
        [delivery] = api.all("/v1/deliveries")
        logs.append(
            (
                visitor.open(f"/deliveries/{delivery['id']}").text,
                sql(server, "SELECT log FROM deliveries WHERE id = :id", id=delivery["id"]),
            )
        )
        answer.set()

    receiver.script.append(watch)
    api.result(f"{pool}/batches", {"size": 2})
    assert answer.wait(60)
    [(text, [(log,)])], [delivery] = logs, until(lambda: api.all("/v1/deliveries", status="delivered"))
    assert "An attempt is under way" in text and "cut off" not in text
    # What a sender that died at that moment leaves, once its claim has run out.
    lapsed = "UPDATE deliveries SET log = json_set(:log, '$[0].hidden_until', 1) WHERE id = :id"
    sql(server, lapsed, log=log, id=delivery["id"])
    assert "cut off: its worker stopped" in visitor.open(f"/deliveries/{delivery['id']}").text


@both_databases
def test_the_overview_names_the_latest_failure_and_a_refused_first_file(server, api, visitor):
    older, newer = api.new_pool(name="older"), api.new_pool(name="newer")
    first = api.job(f"{older}/items", files=BAD_FILE)
    api.job(f"{newer}/items", files=BAD_FILE)
    assert "File twice.csv" in visitor.open(f"/jobs/{first['id']}").text
    api.job(f"/v1/jobs/{first['id']}/retry")
    assert "The upload job of twice.csv in older failed" in visitor.open("/").text
    api.ok("DELETE", older)
    assert "The first upload to older, twice.csv, failed" in (text := visitor.open("/").text)
    assert first["error"]["detail"] in text
    stranger = new_workspace(server)[1].headers["Authorization"].split()[1]
    assert "twice.csv" not in Visitor(server.url, stranger).open("/").text
    api.new_pool(name="older")
    assert "The first upload" not in visitor.open("/").text


def test_a_paused_pool_shows_what_waits(api, visitor):
    api.ok("PATCH", pool := api.new_pool(), {"paused": True})
    api.ok("POST", f"{pool}/items", files={"file": ("first.csv", "x\n1\n2\n")})
    batch = api.ok("POST", f"{pool}/batches", {"size": 1})
    text = visitor.open(home(api, pool)).text
    assert "first.csv" in text and "on their way" in text and "no items yet" not in text
    assert batch["id"] in visitor.open(home(api, pool) + "/batches").reply.text
    assert "is paused, with 2 jobs waiting" in visitor.open("/").text
    api.ok("DELETE", pool)


@both_databases
def test_a_review_shows_only_its_own_answers_and_an_item_which_votes_count(api, visitor):
    items, truth = blobs(30)
    label(api, pool := api.new_pool(items), truth, truth, annotator="first")
    batch = api.result(f"{pool}/batches", {"size": 3, "strategy": "review"})
    label(api, pool, dict.fromkeys(truth, "slip"), answered := ids(batch)[:1], annotator="second")
    label(api, pool, truth, answered, annotator="second")
    api.ok("DELETE", f"/v1/batches/{batch['id'][6:12]}")  # the id as the heading shows it
    text = visitor.open(f"/batches/{batch['id']}").text
    assert "1 answered" in text and (text.count("Labelled"), text.count("Unanswered")) == (1, 2)
    right, path = truth[answered[0]], home(api, pool) + "/item"
    text = visitor.open(path, id=answered[0]).text
    assert f"second {right} Counts" in text and "second slip Replaced" in text
    label(api, pool, truth, answered, annotator="third", ground_truth=True)
    assert f"first {right} Overruled" in visitor.open(path, id=answered[0]).text


def test_a_job_that_was_cut_short_and_one_that_has_waited_long_are_trouble(server, api, visitor):
    api.ok("PATCH", pool := api.new_pool(), {"paused": True})
    first, second = (api.ok("POST", f"{pool}/batches", {"size": 1})["id"] for _ in range(2))
    # The first as the sweeper leaves it after an outage. It holds up the second.
    error = Problem.of("unavailable", "The store is down.").model_dump_json()
    sql(server, "UPDATE jobs SET error = :error, run_at = run_at + 600 WHERE id = :id", error=error, id=first)
    sql(server, "UPDATE jobs SET run_at = run_at - 600 WHERE id = :id", id=second)
    api.ok("PATCH", pool, {"paused": False})
    text = visitor.open("/").text
    assert "was cut short, and gets another attempt. The store is down." in text
    assert "Work on the select queue has waited for 10 min." in text
    api.ok("DELETE", pool)


@both_databases
def test_a_finished_audit_waits_for_its_verdict_which_can_be_asked_for_anew(api, visitor):
    items, truth = blobs(300)
    label(api, pool := api.new_pool(items), truth, list(truth)[:30])
    batch = api.result(f"{pool}/auto-labels", {"precision": 0.8, "audit_size": 60})
    api.ok("PATCH", pool, {"paused": True})
    assert visitor.open(home(api, pool)).link("Open that batch") == f"/batches/{batch['id']}"
    label(api, pool, truth, ids(batch))
    text = visitor.open(home(api, pool)).text
    assert "resume the pool for its verdict" in text and "Open that batch" not in text
    assert "for its verdict" in api.post(f"{pool}/auto-labels", json={}).json()["detail"]
    [verdict] = api.all("/v1/jobs", kind=Certify.KIND)
    api.ok("POST", f"/v1/jobs/{verdict['id']}/cancel")
    api.ok("PATCH", pool, {"paused": False})
    page = visitor.open(home(api, pool))
    assert "verdict failed or was cancelled" in page.text
    visitor.submit(visitor.follow(page, "Open the audit"), "/release")
    until(lambda: api.all(f"{pool}/auto-labels")[0]["status"] == "applied")


@both_databases
def test_a_finished_batch_that_lost_an_item_offers_the_others_to_correct(api, visitor):
    items, truth = blobs(9)
    batch = api.result(f"{(pool := api.new_pool(items))}/batches", {"size": 3})
    deleted, *others = ids(batch)
    api.ok("DELETE", f"{pool}/items/{deleted}")
    label(api, pool, truth, others)
    page = visitor.open(f"/batches/{batch['id']}")
    assert "Correct its labels" in page.text
    rows = visitor.get(page.link("Download the sheet")).text.splitlines()[1:]
    assert [row.partition(",")[0] for row in rows] == others


def test_disabling_a_destination_that_kept_failing_ends_its_alert(server, api, receiver):
    hook = api.ok("POST", "/v1/destinations", {"url": receiver.url})["id"]
    sql(
        server, "UPDATE destinations SET failures = 3, problem = 'Down.' WHERE id = :id", id=hook
    )  # as a sync does
    assert scrape(api)["destinations_failing", "webhook"] == 1
    api.ok("PATCH", f"/v1/destinations/{hook}", {"enabled": False})
    assert scrape(api)["destinations_failing", "webhook"] == 0


def test_a_delivery_that_was_attempted_before_its_webhook_was_disabled_shows_that(api, visitor, receiver):
    pool = api.new_pool(blobs(9)[0])
    hook = api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
    receiver.script.append((503, {"Retry-After": "600"}))
    api.result(f"{pool}/batches", {"size": 2})
    [delivery] = until(lambda: [one for one in api.all("/v1/deliveries") if one["attempts"]])
    api.ok("PATCH", f"/v1/destinations/{hook['id']}", {"enabled": False})
    for path in ("/deliveries", f"/deliveries/{delivery['id']}"):
        text = visitor.open(path).text
        assert "not sent" not in text.lower() and "tried again" in text and "answered 503" in text


def test_an_audit_counts_only_answers_and_drops_its_advice_once_they_change(api, visitor):
    items, truth = blobs(300)
    label(api, pool := api.new_pool(items), truth, list(truth)[:30])
    batch = api.result(f"{pool}/auto-labels", {"precision": 0.8, "audit_size": 60})
    deleted, first, *others = ids(batch)
    api.ok("DELETE", f"{pool}/items/{deleted}")
    label(api, pool, truth, [first])
    assert "1 answered, 58 waiting" in visitor.open(home(api, pool) + "/auto-labels").text

    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    until(lambda: "label those that are left" in api.ok("GET", f"{pool}/progress")["advice"])
    api.ok("PATCH", pool, {"paused": True})
    label(api, pool, truth, others)
    progress = api.ok("GET", f"{pool}/progress")
    assert progress["state"] == "auditing"
    for advice in (progress["advice"], progress["audits"][0]["advice"]):
        assert "resume the pool for its new verdict" in advice
    api.ok("PATCH", pool, {"paused": False})
    until(lambda: api.ok("GET", f"{pool}/progress")["state"] != "auditing")
    newest = api.all("/v1/jobs", kind=Certify.KIND)[0]["result"]
    assert newest["status"] == "applied" and "new verdict" not in (newest["advice"] or "")
