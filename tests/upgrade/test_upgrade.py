"""What a release stored opens whole with today's code: in place on either database, and from a backup."""

import re
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from tests.nextbatch.cli.files import read_rows, write_rows
from tests.service.connectors.connected import Connected
from tests.service.connectors.fake_studio import FakeStudio
from tests.service.ops.services import sql
from tests.support import slow
from tests.support.data import export, ids, label
from tests.support.receiver import Receiver
from tests.support.servers import Api, Host, database, until
from tests.upgrade.reading import differences, everything
from tests.upgrade.released import ARCHIVES, Release, run
from tests.upgrade.scene import POINTS, TEXTS, TRUTH, Gallery, Scene, photos, table

pytestmark = slow.INSTALLS

SMALL = {"CONCURRENCY": 1, "API_PROCESSES": 1, "PURGE_DELAY": 0.2, "SHUTDOWN_SECONDS": 2, "FIRST_SAMPLE": 30}
INTENDED = [
    r"/progress advice: 'Label a first batch: .* became 'Label a first batch: ",
    r"^ /v1/pools/audited/progress advice: .* became '\d+ items are auto-labelled",
    r"^ /v1/pools/unjudged/progress advice: .* became 'The audit batch has closed",
    r"^ /v1/jobs\S+ waiting_for: 'the pool to be resumed' became 'an? (free |idle )?worker",  # a purge
    r"^ /v1/pools(\[0\]|/votes) counts disputed: 1 became 0$",
    r"^ /v1/pools/votes/\w+(\[6\]|/0-6) disputed: True became False$",
    r"^ /v1/pools/tags/export\S+ '(.*0-0.*human.*)1\.0.* became '(\1)0\.5",
]
"""Differences that the changelog announces: the advice, a paused pool's purge, and how disputes are settled."""


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.gz"))
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=["sqlite", "postgres", "backup"])
def upgrade(request, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        studio, receiver = stack.enter_context(FakeStudio()), stack.enter_context(Receiver())
        gallery = stack.enter_context(Gallery())
        settings = SMALL | stack.enter_context(database(request.param.replace("backup", "sqlite")))
        with release.host(folder, **settings) as old:
            scene = Scene(old, studio, receiver, gallery)
        # With no workers, nothing changes between the two readings.
        still = settings | {"BROKER_URL": f"redis+socket://{folder}/no-broker"}
        with release.host(folder, "api", **still) as old:
            before = everything(old.api)
        if request.param == "backup":
            assert (ended := run(old, "backup", "saved")).returncode == 0, ended.stderr
            shutil.rmtree(folder / "data")
            assert (ended := run(Host(folder), "restore", "saved")).returncode == 0, ended.stderr
        with Host(folder, "api", **still) as new:
            after = everything(new.api)
        receiver.script, heard = [], len(receiver.calls)
        gallery.room += 100
        host = stack.enter_context(Host(folder, **settings))
        yield SimpleNamespace(
            host=host,
            scene=scene,
            before=before,
            after=after,
            calls=lambda type_="batch.ready": [
                call for call in receiver.calls[heard:] if call.event["type"] == type_
            ],
        )


@pytest.fixture
def api(upgrade):
    return upgrade.host.api


@pytest.fixture
def scene(upgrade):
    return upgrade.scene


def test_everything_reads_the_same(upgrade):
    found = differences(upgrade.before, upgrade.after)
    assert "\n".join(line for line in found if not any(re.search(one, line) for one in INTENDED)) == ""


def test_queued_jobs_run_with_their_parameters(upgrade, api, scene):
    queued = [job for job in upgrade.after["/v1/jobs"] if job["status"] == "queued"]
    assert {job["kind"] for job in queued} >= {
        "upload",
        "labels",
        "batch",
        "search",
        "train",
        "audit",
        "certify",
        "purge",
    }
    for name in ("queued", "unjudged"):
        api.ok("PATCH", f"/v1/pools/{name}", {"paused": False})
    ended = {job["id"]: api.wait(job) for job in queued}
    assert [job for job in ended.values() if job["status"] != "succeeded"] == []
    of = SimpleNamespace(**{name: ended[job]["result"] for name, job in scene.queued.items()})
    assert (of.json["added"], of.file["added"], of.labels["stored"], of.votes["stored"]) == (25, 25, 12, 1)
    assert (of.batch["strategy"], of.batch["size"], of.batch["seed"]) == ("mred", 3, 5)
    assert [TRUTH[name] for name in ids(of.search)] == ["class 0"] * 4
    assert (of.train["kind"], of.audit["purpose"], of.audit["size"]) == ("graph", "audit", 30)
    assert api.ok("GET", "/v1/pools/queued/items/0-0")["votes"][0]["annotator"] == "f"
    assert export(api, "/v1/pools/queued").keys() == TRUTH.keys() - {"0-99"}
    assert api.ok("GET", "/v1/pools/unjudged")["counts"]["auto"] > 0


def test_failed_jobs_have_a_code_and_can_be_retried(api, scene):
    api.ok("PATCH", "/v1/pools/failed", {"classes": None})
    for job in scene.failed:
        assert api.ok("GET", f"/v1/jobs/{job['id']}")["error"]["code"]
    upload, model = (api.result(f"/v1/jobs/{job['id']}/retry") for job in scene.failed)
    assert (upload["added"], model["classes"]) == (4, ["cat", "dog"])


def test_a_failure_that_was_never_delivered_can_be_replayed(upgrade, api, scene):
    api.ok("PATCH", scene.disabled_hook, {"enabled": True})
    api.ok("POST", f"/v1/deliveries/{api.all('/v1/deliveries', pool='failed')[0]['id']}/replay")
    (call,) = until(lambda: upgrade.calls("job.failed"))
    assert call.event["data"]["error"].items() > scene.failed[0]["error"].items()


def test_automatic_skips_are_still_known_for_what_they_are(api, scene):
    api.ok("DELETE", f"/v1/pools/gallery/labels/{scene.missing_image['id']}")
    until(lambda: not api.ok("GET", "/v1/pools/gallery")["counts"]["encoding"])
    assert scene.missing_image["id"] in ids(api.result("/v1/pools/gallery/batches", {"size": 20}))
    scene.partial.add([{"id": "t0", "text": next(iter(TEXTS))}])
    until(lambda: not api.ok("GET", "/v1/pools/partial")["counts"]["skipped"])


def test_the_open_batch_keeps_its_leases_and_the_loop_goes_on(api, scene):
    pool, leased = "/v1/pools/votes", ids(scene.open_batch)
    assert not set(ids(api.result(f"{pool}/batches", {"size": 30}))) & {*leased, "0-0", "0-7"}
    label(api, pool, TRUTH, leased)
    assert api.ok("GET", f"/v1/batches/{scene.open_batch['id']}")["status"] == "completed"
    api.result(f"{pool}/models", {})
    assert {name: row["label"] for name, row in export(api, pool).items()} == dict(list(TRUTH.items())[:29])


def test_an_annotator_s_new_vote_replaces_their_old_one(api):
    assert api.ok("GET", "/v1/pools/votes/items/0-6")["dispute"] == "settled"
    label(api, "/v1/pools/votes", TRUTH, ["0-6"], annotator="3")
    assert api.ok("GET", "/v1/pools/votes/items/0-6")["dispute"] is None
    api.ok("DELETE", "/v1/pools/tags/labels/0-0", params={"annotator": "one"})
    assert api.ok("GET", "/v1/pools/tags/items/0-0")["label"] == ["x"]


@pytest.mark.parametrize(
    ("name", "known", "new", "labels"),
    [
        (
            "texts",
            {"body": {"items": [{"id": "t0", "text": next(iter(TEXTS))}]}},
            {"body": {"items": [{"id": "new", "text": list(TEXTS)[1]}]}},
            {"new": "sport"},
        ),
        (
            "photos",
            {"files": photos(200)},
            {"files": photos(210)},
            {"red/210.png": "red", "blue/210.png": "blue"},
        ),
        ("table", {"files": table(range(20))}, {"files": table([22, 23])}, {"r22": "even", "r23": "odd"}),
        (
            "tags",
            {
                "body": {
                    "items": [
                        {"id": "0-1", "views": {"a": POINTS[1]["vector"][:2], "b": POINTS[1]["vector"][2:]}}
                    ]
                }
            },
            {
                "body": {
                    "items": [
                        {"id": "new", "views": {"a": POINTS[1]["vector"][:2], "b": POINTS[1]["vector"][2:]}}
                    ]
                }
            },
            {"new": ["y"]},
        ),
    ],
    ids=["texts", "photos", "table", "tags"],
)
def test_old_items_are_known_and_new_ones_are_learnt_with_them(api, name, known, new, labels):
    pool = f"/v1/pools/{name}"
    assert api.result(f"{pool}/items", **known)["added"] == 0
    assert api.result(f"{pool}/items", **new)["added"] == len(labels)
    assert api.result(f"{pool}/batches", {"size": 2})["size"] == 2
    api.result(f"{pool}/models", {})
    assert {item: export(api, pool)[item]["label"] for item in labels} == labels


def test_an_applied_audit_can_be_undone_and_an_open_one_finished(api, scene):
    (applied,) = api.all("/v1/pools/audited/auto-labels")
    assert api.ok("GET", "/v1/pools/audited")["counts"]["auto"] == applied["labelled"] > 0
    api.ok("DELETE", f"/v1/pools/audited/auto-labels/{applied['id']}")
    assert api.ok("GET", "/v1/pools/audited")["counts"]["auto"] == 0
    label(api, "/v1/pools/auditing", TRUTH, scene.open_audit)
    automatic = until(lambda: api.all("/v1/pools/auditing/items", state="auto"))
    assert [item["label"] for item in automatic] == [TRUTH[item["id"]] for item in automatic]


def test_keys_keep_their_reach_and_a_repeated_request_its_reply(api, scene):
    writer, reader, revoked = (
        Api(api.url, one["key"]) for one in (scene.writer, scene.reader, scene.revoked)
    )
    assert [pool["name"] for pool in writer.all("/v1/pools")] == ["theirs"]
    assert (reader.get("/v1/pools/votes").status_code, reader.delete("/v1/pools/votes").status_code) == (
        200,
        403,
    )
    assert revoked.get("/v1/pools").status_code == 401
    assert api.ok("POST", "/v1/keys", **scene.key_request)["key"] == scene.writer["key"]


def test_the_pending_delivery_arrives_and_both_old_secrets_verify(upgrade, api, scene):
    (pending,) = (one for one in upgrade.after["/v1/deliveries"] if one["status"] == "pending")
    assert until(upgrade.calls)[0].headers["webhook-id"] == pending["id"]
    batch = api.result("/v1/pools/hooked/batches", {"size": 2})
    until(lambda: len(upgrade.calls()) == 2)
    for secret in scene.secrets:
        old, new = (Webhook(secret).verify(call.body, call.headers)["data"] for call in upgrade.calls())
        assert (ids(old), ids(new)) == (ids(scene.undelivered), ids(batch))
        assert old["sequence"] < new["sequence"]


def test_the_tool_syncs_and_disconnects(upgrade, api, scene):
    project = scene.project
    link = Connected(api, project.destination(), "/v1/pools/tool", add=False)
    project.admin.ok("DELETE", f"/api/annotations/{scene.annotations[0]}/")
    for task in map(int, first := project.order()):
        project.admin.annotate(task, scene.task_labels[task])
    until(lambda: link.labels() == project.labels())
    until(lambda: (order := project.order()) and order == link.leased() and not set(order) & set(first))
    assert len(link.item(project.ids[1])["votes"]) == 1
    assert project.settings() != scene.project_settings
    assert (ended := run(upgrade.host, "disconnect", "tool")).returncode == 0, ended.stderr
    assert project.settings() == scene.project_settings


def test_the_old_sheet_is_guarded_and_read(upgrade, api):
    host, sheet = upgrade.host, upgrade.host.folder / "batch.csv"
    answers = {row["id"]: f"is {row['id']}" for row in read_rows(sheet)}
    as_excel_saves_it = [
        row | {"id": int(row["id"]), "label": answers[row["id"]]} for row in read_rows(sheet)
    ]
    write_rows(sheet, as_excel_saves_it)
    assert "written for the pool sheet" in run(host, "label", "votes", sheet).stderr
    assert (ended := run(host, "label", "sheet", sheet)).returncode == 0, ended.stderr
    assert {item["id"]: item["label"] for item in api.all("/v1/pools/sheet/labels")} == answers


def test_the_secrets_that_were_in_clear_are_sealed(upgrade):
    stored = sql(upgrade.host, "SELECT secret, old_secret, token FROM destinations")
    assert {value[:7] for row in stored for value in row if value} == {"sealed:"}
