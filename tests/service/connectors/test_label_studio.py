import base64
import io
import sqlite3
from contextlib import closing

import pytest
from PIL import Image
from werkzeug import Response
from werkzeug.utils import redirect

from tests.service.connectors.connected import WORDS, Connected, new_pool, texts
from tests.service.connectors.fake_studio import FakeStudio
from tests.service.connectors.served import Relay, Served
from tests.service.connectors.studio import TOKEN, Project, config, result, suggestion
from tests.support import slow
from tests.support.data import ids
from tests.support.servers import Api, until

pytestmark = slow.POLLS

TOPICS = config(*WORDS)
PICTURES = config("red", "blue", subject='<Image name="item" value="$image"/>')


def png(colour):
    Image.new("RGB", (40, 30), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def connect(api, studio, n=12, label_config=TOPICS, **settings):
    project = Project(studio, label_config, texts(n), **settings)
    link = Connected(api, project.destination())
    link.wait(items=n)
    return project, link


def own_pool(api, n=12):
    return new_pool(api, [{"id": f"own-{i}", "text": text} for i, text in enumerate(texts(n))])


def test_earlier_annotations_shape_the_first_batch_and_disconnecting_restores_the_project(api, studio):
    truth = texts(30)
    project = Project(studio, TOPICS, truth, show_collab_predictions=False)
    theirs = [{"task": project.ids[0], "model_version": "theirs", "score": 0.5, "result": []}]
    project.admin.ok("POST", f"{project.path}/import/predictions", theirs)
    project.admin.ok("PATCH", f"{project.path}/", {"model_version": "theirs"})
    for task, label in zip(project.ids[:9], truth.values(), strict=False):
        project.admin.annotate(task, label)
    before, pool = project.settings(), new_pool(api)
    api.ok("PATCH", pool, {"autopilot": {"batch_size": 5, "refill_below": 2}})
    link = Connected(api, project.destination(token=studio.personal_token()), pool)
    changed = [change.split(":")[0] for change in link.read()["details"]["changes"]]
    assert changed == ["sampling", "show_collab_predictions", "model_version"]

    order = until(lambda: link.read()["details"].get("ranked") and project.order())
    assert order == link.leased() and len(order) == 5 and not set(order) & set(project.labels())
    first = project.admin.next_task(project)
    assert str(first["id"]) == order[0] and suggestion(first) == [truth[first["data"]["text"]]]

    api.ok("PATCH", pool, {"autopilot": None})
    for task in order:
        project.admin.annotate(task, "food")
    assert api.delete(link.path).status_code == 204
    assert link.labels() == project.labels()
    assert project.settings() == before
    assert {one["model_version"] for task in project.tasks() for one in task["predictions"]} == {"theirs"}
    assert project.admin.ok("GET", f"/api/webhooks/?project={project.id}") == []


def test_deleting_the_pool_restores_the_project(api, studio):
    project, link = connect(api, studio)
    before = project.settings()
    link.batch(3)
    assert project.settings() != before
    api.ok("DELETE", link.pool)
    until(lambda: api.get(link.path).status_code == 404)
    assert project.settings() == before


def test_several_choices_aliases_controls_and_annotators(api, studio):
    others = '<Choices name="mood" toName="item"><Choice value="glad"/></Choices><TextArea name="note" toName="item"/>'
    unsure = '<Choice value="Not sure" alias="unsure"/>'
    project = Project(
        studio, config("a, b", "c", unsure, choice="multiple", more=others), texts(9), maximum_annotations=3
    )
    link = Connected(api, project.destination(control="label"))
    link.wait(items=9)
    shared, aliased, empty = project.ids[:3]
    for user, choices in (
        (project.admin, ["a, b", "c"]),
        (studio.annotator(), ["a, b"]),
        (studio.annotator(), ["a, b"]),
    ):
        user.annotate(shared, result=result("glad", control="mood") + result(*choices))
    project.admin.annotate(aliased, "unsure", "c")
    project.admin.annotate(empty, result=result("glad", control="mood"))
    link.sync()
    assert link.labels() == {str(shared): ["a, b"], str(aliased): ["c", "unsure"], str(empty): []}
    assert len(link.item(shared)["votes"]) == 3 and link.item(shared)["dispute"] == "settled"


def test_a_large_project_is_ranked_and_its_added_edited_and_deleted_tasks_are_followed(api, studio):
    project, link = connect(api, studio, 3100)
    assert ids(link.batch(1)) == [str(project.admin.next_task(project)["id"])]
    gone, edited = project.ids[700], project.ids[1]
    project.admin.ok("DELETE", f"/api/tasks/{gone}/")
    project.admin.ok("PATCH", f"/api/tasks/{edited}/", {"data": {"text": "new words"}})
    added, _ = project.add(["a late text", "x" * (2**20 + 1)])
    until(lambda: api.get(f"{link.pool}/items/{added}").ok and link.item(edited)["text"] == "new words")
    link.wait(items=3100, labelled=0)
    assert api.get(f"{link.pool}/items/{gone}").status_code == 404
    assert "NEXTBATCH_MAX_TEXT_BYTES" in link.read()["details"]["left_out"]


def test_a_new_round_carries_the_old_and_lets_an_open_task_be_submitted(api, studio):
    project, link = connect(api, studio)
    first = link.batch(3)
    opened = project.admin.next_task(project)
    second = link.batch(3)
    assert project.order() == ids(first) + ids(second)
    project.admin.annotate(opened["id"], "food", parent_prediction=opened["predictions"][0]["id"])
    api.ok("DELETE", f"/v1/batches/{first['id']}")
    link.sync()
    assert project.order() == ids(second)
    project.admin.ok("PATCH", f"{project.path}/", {"sampling": "Sequential sampling"})
    until(lambda: project.settings()["sampling"] == "Uncertainty sampling")


def test_suggestions_accepted_in_bulk_are_not_labels_even_after_their_predictions_have_gone(api, studio):
    project, link = connect(api, studio)
    for task, label in zip(project.ids[:6], texts(6).values(), strict=True):
        project.admin.annotate(task, label)
    link.wait(labelled=6)
    chosen = {"all": False, "included": list(map(int, ids(link.batch(2))))}
    body = {"selectedItems": chosen, "model_version": project.settings()["model_version"]}
    project.admin.ok("POST", f"/api/dm/actions?id=predictions_to_annotations&project={project.id}", body)
    assert len(project.labels()) == 8
    link.wait(labelled=6, skipped=2, leased=0)
    api.ok("DELETE", link.path)
    Connected(api, project.destination()).wait(items=12, labelled=6, skipped=2)


def test_a_review_repeats_the_finished_task_without_a_suggestion(api, studio):
    project, link = connect(api, studio)
    for task, label in zip(project.ids, texts(12).values(), strict=True):
        project.admin.annotate(task, label)
    link.wait(labelled=12)
    (item,) = ids(link.batch(1, strategy="review"))
    reviewer = studio.annotator()
    served = reviewer.next_task(project)
    assert served["data"]["text"] == link.item(item)["text"] and not suggestion(served)
    reviewer.annotate(served["id"], link.item(item)["label"])
    link.wait(items=12, leased=0)
    assert len(link.item(item)["votes"]) == 2


def test_an_id_field_joins_tasks_to_older_items_and_items_without_a_task_are_passed_over(api, studio):
    pool = own_pool(api, 6)
    api.ok("POST", f"{pool}/labels", {"labels": [{"id": "own-0", "label": "Food"}]})
    project = Project(studio, TOPICS, [{"text": text, "key": f"own-{i}"} for i, text in enumerate(texts(5))])
    project.admin.annotate(project.ids[1], "sport")
    link = Connected(api, project.destination(id_field="key"), pool)
    link.wait(labelled=2)
    link.batch(10)
    assert link.labels() == {"own-0": "Food", "own-1": "sport"}
    assert sorted(project.order()) == sorted(map(str, project.ids[2:])) and len(project.tasks()) == 5
    assert link.item("own-5")["state"] == "skipped"
    api.ok("DELETE", link.path)
    assert link.item("own-5")["state"] == "unlabelled"


def test_a_pool_of_ours_sends_only_its_batches_and_keeps_the_labels_of_deleted_tasks(api, studio):
    project = Project(studio, TOPICS)
    link = Connected(api, project.destination(), own_pool(api))
    batch = link.batch(4)
    assert [task["data"]["nextbatch_id"] for task in project.tasks()] == ids(batch)
    served = project.admin.next_task(project)
    assert served["data"]["text"] == batch["items"][0]["text"]
    project.admin.annotate(served["id"], "travel")
    link.wait(labelled=1)
    for task in project.tasks()[:2]:
        project.admin.ok("DELETE", f"/api/tasks/{task['id']}/")
    link.wait(items=12, skipped=1, leased=2)
    assert link.labels() == {ids(batch)[0]: "travel"}


def test_an_import_that_lands_after_its_repetition_leaves_no_twin(api, studio):
    project, late = Project(studio, TOPICS), []
    with Relay(studio.url) as relay:
        relay.traps["/import"] = late.append
        link = Connected(api, project.destination(url=relay.url), own_pool(api))
        batch = link.batch(3)
        late[0]()
        link.sync()
    assert [task["data"]["nextbatch_id"] for task in project.tasks()] == ids(batch)


def test_uploaded_images_are_fetched_with_the_token_and_others_without(api, studio):
    project, seen = Project(studio, PICTURES), []
    files = {name: (f"{name}.png", png(name)) for name in ("red", "blue")}
    project.admin.ok("POST", f"{project.path}/import", files=files)

    def elsewhere(environ, start_response):
        seen.append(environ.get("HTTP_AUTHORIZATION"))
        start_response("200 OK", [])
        return [png("green") if "green" in environ["PATH_INFO"] else b"no image"]

    with Served(elsewhere) as other:
        inline = "data:image/png;base64," + base64.b64encode(png("pink")).decode()
        project.add(
            [
                {"image": url}
                for url in (f"{other.url}/green", f"{other.url}/broken", inline, "ftp://nowhere/x")
            ]
        )
        link = Connected(api, project.destination())
        link.wait(items=4)
        until(lambda: (link.read()["details"]["left_out"] or "").startswith("2, "))
    assert set(seen) == {None}


def test_our_own_images_go_into_tasks_inline(api, studio):
    inline = ("data:image/png;base64," + base64.b64encode(png(colour)).decode() for colour in ("red", "blue"))
    project = Project(studio, PICTURES)
    Connected(api, project.destination(), new_pool(api, [{"image": image} for image in inline])).batch(2)
    shown = [base64.b64decode(task["data"]["image"].partition(",")[2]) for task in project.tasks()]
    assert [Image.open(io.BytesIO(one)).size for one in shown] == [(40, 30)] * 2


def test_the_webhook_secret_only_brings_a_sync_forward(api, host, studio):
    project, link = connect(api, studio)
    (hook,) = project.admin.ok("GET", f"/api/webhooks/?project={project.id}")
    outsider, path = Api(host.url, None), hook["url"].removeprefix(host.url)
    forged = {
        "action": "ANNOTATION_CREATED",
        "annotation": {"task": project.ids[0], "result": result("food")},
    }
    assert outsider.post(path, json=forged).status_code == 401
    assert outsider.post(path, json=forged, headers=hook["headers"]).status_code == 204
    assert Api(host.url, *hook["headers"].values()).get(link.pool).status_code == 401
    link.sync()
    assert link.labels() == {}


def test_a_token_that_stops_working_is_reported_and_can_be_replaced_and_is_never_shown(api, host, studio):
    project, link = connect(api, studio)
    api.ok("PATCH", link.path, {"token": "revoked-token"})
    assert until(lambda: link.read()["problem"]).startswith("token: Label Studio refused it")
    project.admin.annotate(project.ids[0], "food")
    link.sync()
    assert link.read()["problem"] is None and link.counts()["labelled"] == 1
    console = Api(host.url, None)
    console.post("/sign-in", data={"key": api.headers["Authorization"].split()[1]}, allow_redirects=False)
    page = console.get("/destinations").text
    assert studio.url in page
    for shown in (page, api.get("/v1/destinations").text, host.log.read_text()):
        assert TOKEN not in shown and "revoked-token" not in shown


RECTANGLES = '<RectangleLabels name="boxes" toName="item"><Label value="car"/></RectangleLabels>'
SECOND = '<Choices name="mood" toName="item"><Choice value="glad"/></Choices>'


@pytest.mark.parametrize(
    ("label_config", "pool", "fields", "words"),
    [
        (TOPICS, {}, {"token": "wrong"}, "token: Label Studio refused it"),
        (TOPICS, {}, {"token": "wrong.personal.token"}, "token: Label Studio refused it"),
        (TOPICS, {}, {"token": "two\nlines"}, "holds characters that no token has"),
        (TOPICS, {}, {"project": 999_999}, "sees no project 999999"),
        (TOPICS, {}, {"control": "topic"}, "no control 'topic'. It has 'label'"),
        (TOPICS, {}, {"id_field": "key"}, "no data key 'key'"),
        (config("a", more=SECOND), {}, {}, "Name one of 'label', 'mood'"),
        (config("a", more=RECTANGLES), {}, {"control": "boxes"}, "'boxes' is a <RectangleLabels>"),
        (
            f'<View><Image name="item" value="$text"/>{RECTANGLES}</View>',
            {},
            {},
            "'boxes' is a <RectangleLabels>",
        ),
        (TOPICS, {"classes": ["food", "cars"]}, {}, "does not offer: 'cars'"),
        (TOPICS, {"classes": ["food", "sport"]}, {}, "not among the pool's classes: 'travel'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "<" not in value else "",
)
def test_the_connection_check_names_what_is_wrong(api, studio, label_config, pool, fields, words):
    project, pool = Project(studio, label_config, ["a text"]), new_pool(api, **pool)
    reply = api.post(f"{pool}/destinations", json=project.destination(**fields))
    assert reply.status_code == 422 and words in reply.json()["detail"], reply.text
    assert api.all(f"{pool}/destinations") == []


def test_the_check_refuses_an_address_that_is_not_label_studio(api, fake_studio):
    project, pool = Project(fake_studio, TOPICS), new_pool(api)
    with Served(Response("<html>")) as page, Served(redirect(fake_studio.url)) as moved:
        stopped = Served(None).url
        for url, words in {
            page.url: "does not answer as",
            moved.url: "redirects",
            stopped: "Cannot reach",
        }.items():
            assert (
                words in api.post(f"{pool}/destinations", json=project.destination(url=url)).json()["detail"]
            )
    pasted = project.destination(url=f"{fake_studio.url}/projects/{project.id}/data?tab=1")
    assert Connected(api, pasted, pool).read()["url"] == fake_studio.url
    assert api.post(f"{new_pool(api)}/destinations", json=pasted).status_code == 409


def test_tasks_whose_numbers_are_the_ids_of_other_items_are_not_joined(api, fake_studio):
    project = Project(fake_studio, TOPICS, ["one text"])
    pool = new_pool(api, [{"id": project.ids[0], "text": "another text"}])
    assert (
        "their texts differ" in api.post(f"{pool}/destinations", json=project.destination()).json()["detail"]
    )


def test_the_order_stands_when_suggestions_are_dropped_and_old_rounds_are_cleared(api, fake_studio):
    project, link = connect(api, fake_studio, strict=True)
    for task, label in zip(project.ids[:6], texts(6).values(), strict=True):
        project.admin.annotate(task, label)
    old = [
        {"task": project.ids[0], "model_version": f"nextbatch-{n}", "score": 1, "result": []}
        for n in range(15)
    ]
    project.admin.ok("POST", f"{project.path}/import/predictions", old)
    link.wait(labelled=6)
    assert ids(link.batch(3)) == project.order()
    assert "without them" in link.read()["details"]["warning"]
    assert len(project.admin.ok("GET", f"{project.path}/model-versions/")) == 10


def test_a_project_that_is_down_is_restored_when_it_is_back(api, fake_studio):
    project = Project(fake_studio, TOPICS, texts(6))
    relay = Relay(fake_studio.url)
    with relay:
        link = Connected(api, project.destination(url=relay.url))
        link.wait(items=6)
        link.batch(2)
    left = api.ok("DELETE", link.path)
    assert left["disconnecting"] and "Cannot reach" in left["problem"]
    with relay:
        until(lambda: api.get(link.path).status_code == 404)
    assert project.settings()["sampling"] == "Sequential sampling"


def test_images_are_not_written_off_while_label_studio_is_down(api, fake_studio):
    project = Project(fake_studio, PICTURES)
    project.admin.ok("POST", f"{project.path}/import", files={"file": ("red.png", png("red"))})
    pool, relay = new_pool(api), Relay(fake_studio.url)
    api.ok("PATCH", pool, {"paused": True})
    with relay:
        link = Connected(api, project.destination(url=relay.url), pool)
        (job,) = until(lambda: api.all("/v1/jobs", pool=pool.rpartition("/")[2]))
    api.ok("PATCH", pool, {"paused": False})
    until(
        lambda: {"status": "queued", "attempts": 1}.items() <= api.ok("GET", f"/v1/jobs/{job['id']}").items()
    )
    with relay:
        link.wait(items=1)


@pytest.mark.parametrize("remembered", [True, False], ids=["", "as 0.1.0 left it"])
def test_two_servers_projects_of_one_number_keep_their_own_votes(api, host, remembered):
    def move(link, body):
        api.ok("DELETE", link.path)
        if not remembered:
            with closing(sqlite3.connect(host.folder / "data/nextbatch.db", timeout=30)) as db, db:
                db.execute("UPDATE pools SET projects = NULL")
        link = Connected(api, body, link.pool)
        link.sync()
        return link

    with FakeStudio() as one, FakeStudio() as other, Relay(one.url) as moved:
        (first, link), second = connect(api, one, 3), Project(other, TOPICS, texts(3))
        assert (first.id, first.ids) == (second.id, second.ids)
        a, b, c = map(str, first.ids)
        first.admin.annotate(a, "food")
        regretted = first.admin.annotate(b, "sport")
        second.admin.annotate(c, "travel")
        link.wait(labelled=2)
        link = move(link, second.destination())
        assert link.labels() == {a: "food", b: "sport", c: "travel"}
        first.admin.ok("DELETE", f"/api/annotations/{regretted}/")
        link = move(link, first.destination(url=moved.url))
        assert link.labels() == {a: "food", c: "travel"}
        names = {one["name"] for one in api.all(f"{link.pool}/annotators")}
        assert names == {"label-studio:1:1", "label-studio:1-2:1"}


@pytest.mark.parametrize("on_record", [True, False], ids=["", "as 0.1.0 connected it"])
def test_connecting_again_catches_up_with_what_changed_meanwhile(api, host, fake_studio, on_record):
    project, link = connect(api, fake_studio, 3)
    annotation = project.admin.annotate(project.ids[0], "food")
    link.wait(labelled=1)
    if not on_record:
        with closing(sqlite3.connect(host.folder / "data/nextbatch.db", timeout=30)) as db, db:
            db.execute("UPDATE pools SET projects = NULL")
    api.ok("DELETE", link.path)
    project.admin.ok("DELETE", f"/api/annotations/{annotation}/")
    project.admin.ok("PATCH", f"/api/tasks/{project.ids[1]}/", {"data": {"text": "new words"}})
    link = Connected(api, project.destination(), link.pool)
    until(lambda: link.item(project.ids[1])["text"] == "new words")
    assert link.labels() == {}


def test_the_projects_own_predictions_become_sources_and_ours_never_do(api, studio):
    def predict(version, said):
        listed = [
            {"task": task, "model_version": version, "score": 0.75, "result": one} for task, one in said
        ]
        project.admin.ok("POST", f"{project.path}/import/predictions", listed)

    def sources():
        return {one["name"]: one["predictions"] for one in api.all(f"{link.pool}/predictions")}

    project = Project(studio, TOPICS, truth := texts(30))
    right = list(zip(project.ids, map(result, truth.values()), strict=True))
    predict("old", right[:20])
    predict("copied", [(project.ids[0], [result("food")[0] | {"id": "nextbatch-suggestion"}])])
    link = Connected(api, project.destination())
    until(lambda: sources() == {"label-studio: old": 20})
    assert link.item(project.ids[1])["predictions"] == [
        {"source": "label-studio: old", "label": "sport", "confidence": 0.75}
    ]
    assert all(item["suggestion"] for item in link.batch(5)["items"]) and len(project.order()) == 5
    predict("old", right[20:25])
    until(lambda: sources() == {"label-studio: old": 25})
    api.ok("DELETE", f"{link.pool}/predictions/label-studio: old")
    link.sync()
    assert not sources() and not link.labels()


def test_predictions_that_were_refused_are_read_again_and_their_warning_goes(api, fake_studio):
    project, link = connect(api, fake_studio, 4)
    api.ok("PATCH", link.pool, {"classes": ["food", "sport"]})
    said = [{"task": project.ids[0], "model_version": "old", "result": result("travel")}]
    project.admin.ok("POST", f"{project.path}/import/predictions", said)
    assert "'old' were left out" in until(lambda: link.read()["details"].get("warning"))
    api.ok("PATCH", link.pool, {"classes": list(WORDS)})
    until(lambda: api.all(f"{link.pool}/predictions"), 30)
    link.sync()
    assert not link.read()["details"].get("warning")
