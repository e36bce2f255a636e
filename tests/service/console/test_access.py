"""Sessions, forged forms, roles and workspaces."""

import re
import secrets
import sqlite3
from contextlib import closing
from importlib import import_module

import pytest
from flask import Flask

from service import app
from service.console.routing import blueprint
from tests.service.console.visitor import Page, Visitor, new_key, page_of
from tests.support import slow
from tests.support.data import blobs
from tests.support.receiver import Receiver
from tests.support.servers import KEY, Api, Host, until


def routes(method):
    """Every path of the console that needs a session."""
    bare = Flask(app.__name__, static_folder=None)
    for name in app.PAGE_MODULES:
        import_module(f"service.console.{name}")
    bare.register_blueprint(blueprint)
    open_to_all = ("console.static", "console.sign_in")
    return [
        r.rule for r in bare.url_map.iter_rules() if method in r.methods and r.endpoint not in open_to_all
    ]


@pytest.fixture(scope="module")
def paths(hosts):
    """A function from a method to its routes, filled in with things that exist in the default workspace."""
    api = hosts("sqlite").api
    pool = api.new_pool(blobs(8)[0])
    with Receiver() as receiver:
        hook = api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["batch.ready"]})
        job = api.job(f"{pool}/batches", {"size": 2})
        [delivery] = until(lambda: api.all("/v1/deliveries", destination=hook["id"], status="delivered"))
    ids = {"jobs": job, "batches": job["result"], "deliveries": delivery, "destinations": hook}

    def fill(rule):
        path = rule.replace("<workspace>", "default").replace("<pool>", job["pool"])
        path = path.replace("<id>", ids.get(rule.split("/")[1], {"id": "run_0"})["id"])
        return path + "?id=0-0" * path.endswith(("/item", "/thumbnail"))

    return lambda method: {fill(rule): rule for rule in routes(method) if rule != "/pools/<pool>"}


def csrf(visitor):
    return {"csrf": visitor.open("/").form("/sign-out").fields["csrf"]}


def test_without_a_session_every_route_is_the_sign_in_form(server, paths):
    stranger = Visitor(server.url, None)
    for method in ("GET", "POST"):
        for path in paths(method):
            page = Page(stranger.request(method, path))
            assert page.status == (200 if path == "/" else 401), path
            assert [form.action for form in page.forms] == ["/sign-in"]


def test_signing_in_leads_back_to_the_page_but_never_to_another_site(server):
    stranger = Visitor(server.url, None)
    form = stranger.open("/jobs", 401, status="failed")
    wrong = stranger.submit(form, "/sign-in", key="not-the-key")
    assert (
        wrong.status == 401 and "unknown or revoked" in wrong.text and "not-the-key" not in wrong.reply.text
    )
    assert stranger.submit(wrong, "/sign-in", key=f" {KEY}\n").reply.url == f"{server.url}/jobs?status=failed"
    for back in ("//other.invalid", "https://other.invalid", "/\\other.invalid", "/\t/other.invalid"):
        reply = stranger.post("/sign-in", data={"key": KEY, "back": back}, allow_redirects=False)
        assert reply.headers["Location"] == "/"


def test_neither_key_nor_token_is_in_pages_or_logs_and_the_cookie_is_no_key(server, api):
    key = new_key(api)["key"]
    visitor = Visitor(server.url, key)
    [cookie] = visitor.cookies
    assert cookie.has_nonstandard_attr("HttpOnly") and cookie.get_nonstandard_attr("SameSite") == "Lax"
    for text in (visitor.open("/").reply.text, server.log.read_text()):
        assert key not in text and cookie.value not in text
    assert key not in cookie.value
    assert visitor.get("/v1/pools").status_code == 401
    assert Api(server.url, cookie.value).get("/v1/pools").status_code == 401


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(server):
    headers = {"Origin": "https://labels.invalid", "Sec-Fetch-Site": "same-origin"}
    reply = Api(server.url, None).post("/sign-in", data={"key": KEY}, headers=headers, allow_redirects=False)
    assert "; Secure" in reply.headers["Set-Cookie"]


def test_a_session_ends_with_its_key_its_time_or_a_sign_out(server, api):
    keys = [new_key(api) for _ in range(3)]
    revoked, expired, leaving = visitors = [Visitor(server.url, key["key"]) for key in keys]
    copy = Visitor(server.url, None)
    copy.cookies.update(leaving.cookies)
    assert all(visitor.signed_in() for visitor in (*visitors, copy))
    api.ok("DELETE", f"/v1/keys/{keys[0]['id']}")
    with closing(sqlite3.connect(server.folder / "data/nextbatch.db", timeout=30)) as db, db:
        db.execute("UPDATE sessions SET expires_at = 1 WHERE key_id = ?", [keys[1]["id"]])
    leaving.submit(leaving.open("/"), "/sign-out")
    assert not any(visitor.signed_in() for visitor in (revoked, expired, leaving, copy))


@slow.BREAKS
def test_hosts_of_one_installation_share_a_session_and_others_keep_theirs(server, visitor, tmp_path):
    broker = f"redis+socket://{tmp_path}/unused"
    data = server.folder / "data"
    shared = {"DATABASE_URL": f"sqlite:///{data}/nextbatch.db", "BLOB_URL": f"file://{data}/blobs"}
    with (
        Host(tmp_path / "twin", "api", BROKER_URL=broker, **shared) as twin,
        Host(tmp_path / "other", "api", BROKER_URL=broker) as other,
    ):
        form = visitor.open("/")
        visitor.url = other.url
        assert not visitor.signed_in()
        assert "No pools yet" in visitor.submit(visitor.open("/"), "/sign-in", key=KEY).text
        assert "No worker is serving" in visitor.open("/").text
        visitor.url = twin.url
        assert visitor.signed_in()
        visitor.submit(form, "/sign-out")
        visitor.url = server.url
        assert not visitor.signed_in()
        visitor.url = other.url
        assert visitor.signed_in()


def test_no_action_runs_without_its_own_sessions_token(server, visitor, paths):
    for fields in ({}, {"csrf": "é"}, csrf(Visitor(server.url))):
        for path in paths("POST"):
            page = Page(visitor.post(path, data=fields))
            assert page.status == 403 and "out of date" in page.text, path


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]
)
def test_a_form_from_another_origin_is_refused_even_for_signing_in(visitor, headers):
    for path in ("/sign-in", "/sign-out"):
        assert visitor.post(path, data=csrf(visitor) | {"key": KEY}, headers=headers).status_code == 403
    assert visitor.post("/sign-out", data=csrf(visitor), headers={"Origin": visitor.url}).ok


def test_a_read_key_sees_every_page_and_changes_nothing(server, api, paths):
    reader = Visitor(server.url, new_key(api, role="read")["key"])
    for path in (path for path in paths("GET") if not re.search("/(thumbnail|sheet|export|result)", path)):
        assert [form.action for form in reader.open(path).forms if form.method == "post"] == ["/sign-out"], (
            path
        )
    assert "Last heartbeat" not in reader.open("/").text
    for path in paths("POST").keys() - {"/sign-out"}:
        page = Page(reader.post(path, data=csrf(reader)))
        assert page.status == 403 and "the role write" in page.text, path


@pytest.fixture
def tenant(server, api):
    name = api.ok("POST", "/v1/workspaces", {"name": f"w{secrets.token_hex(4)}"})["name"]
    return name, new_key(api, role="admin", workspace=name)["key"]


def test_another_workspaces_key_finds_nothing(server, paths, tenant):
    outsider = Visitor(server.url, tenant[1])
    for method in ("GET", "POST"):
        for path, rule in paths(method).items():
            if "<" in rule:
                assert Page(outsider.request(method, path, data=csrf(outsider))).status == 404, path
            elif method == "GET":
                assert not re.search(r"/pools/default|job_|msg_|dest_", outsider.open(path).reply.text), path
    outsider.open("/jobs", 404, workspace="default")


def test_an_operator_tells_apart_pools_of_one_name(server, api, visitor, tenant):
    workspace, theirs = tenant[0], Api(server.url, tenant[1])
    pool = api.new_pool(blobs(5)[0])
    name = pool.rpartition("/")[2]
    theirs.new_pool(blobs(7)[0], name=name)
    batch = theirs.result(f"{pool}/batches", {"size": 1})
    assert "Items 5" in visitor.open(f"/pools/{name}").text
    assert "Items 7" in Visitor(server.url, tenant[1]).open(f"/pools/{name}").text
    visitor.open(page_of(pool), 404, batch=batch["id"])
    assert "Items 7" in visitor.open(page_of(pool, workspace)).text
    visitor.submit(visitor.open(page_of(pool, workspace)), "/pause")
    assert theirs.ok("GET", pool)["paused"] and not api.ok("GET", pool)["paused"]
    assert "No jobs match" not in visitor.open("/jobs", pool=name, workspace=workspace, kind="batch").text
    assert "No jobs match" in visitor.open("/jobs", pool=name, workspace="default", kind="batch").text
