"""The whole loop in Label Studio, with simulated annotators and with faults."""

import json
import subprocess

from tests.service.connectors.connected import WORDS, Connected, new_pool, texts
from tests.service.connectors.served import Relay
from tests.service.connectors.studio import TOKEN, Project, config, result, suggestion
from tests.support import slow
from tests.support.data import ids
from tests.support.servers import NEXTBATCH, until

TOPICS = config(*WORDS)


def nextbatch(host, *arguments):
    environment = host.environment | {"NEXTBATCH_URL": host.url}
    return subprocess.run([NEXTBATCH, *arguments], env=environment, capture_output=True, text=True, input="")


@slow.MANY
def test_two_annotators_are_served_in_our_order_over_three_refills(api, host, studio):
    truth = texts(1000)
    project = Project(studio, TOPICS, truth)
    before = project.settings()
    options = (
        f"--url {studio.url} --token {TOKEN} --project {project.id} --lexical --batch-size 8 --refill-below 3"
    )
    done = nextbatch(host, "connect", "label-studio", *options.split())
    assert done.returncode == 0, done.stderr
    assert (
        '"Sequential sampling" becomes "Uncertainty sampling"' in done.stdout
        and "Ranked 8 tasks" in done.stdout
    )
    link = Connected(api, project.destination(), f"/v1/pools/label-studio-{project.id}", add=False)

    annotators, served, made = [project.admin, studio.annotator()], [], []
    for refills in range(1, 5):
        while len(served) < 8 * refills - 2:
            user = annotators[len(served) % 2]
            served.append(task := user.next_task(project))
            began = {"parent_prediction": task["predictions"][0]["id"]}
            made.append(user.annotate(task["id"], truth[task["data"]["text"]], **began))
        version = task["predictions"][0]["model_version"]
        until(lambda: project.settings()["model_version"] != version)  # noqa: B023
    batches = [api.ok("GET", f"/v1/batches/{one['id']}") for one in reversed(api.all(f"{link.pool}/batches"))]
    assert len(batches) == 5
    assert [str(task["id"]) for task in served] == [item for batch in batches for item in ids(batch)][:30]
    assert all(suggestion(task) == [truth[task["data"]["text"]]] for task in served[24:])

    wrong = next(name for name in WORDS if name != truth[served[0]["data"]["text"]])
    project.admin.ok("PATCH", f"/api/annotations/{made[0]}/", {"result": result(wrong)})
    project.admin.ok("DELETE", f"/api/annotations/{made[2]}/")
    skipped = project.admin.next_task(project)
    project.admin.annotate(skipped["id"], *suggestion(skipped), was_cancelled=True)
    unasked = next(task for task in project.ids if all(str(task) not in ids(batch) for batch in batches))
    annotators[1].annotate(unasked, "food")
    link.wait(skipped=1)
    link.sync()
    assert link.labels() == project.labels() and len(link.labels()) == 30
    assert link.labels()[str(served[0]["id"])] == wrong and str(served[2]["id"]) not in link.labels()
    assert suggestion(skipped) and link.item(skipped["id"])["state"] == "skipped"
    assert api.result(f"{link.pool}/models")["labels"] == 30

    done = nextbatch(host, "disconnect", f"label-studio-{project.id}", "--json")
    assert json.loads(done.stdout)["restored"] and project.settings() == before
    api.ok("DELETE", link.pool)


def test_a_project_that_is_connected_to_find_a_class_is_served_that_class(api, host, studio):
    project = Project(studio, TOPICS, truth := texts(90))
    options = f"--url {studio.url} --token {TOKEN} --project {project.id} --lexical --batch-size 6"
    done = nextbatch(host, "connect", "label-studio", *options.split(), "--refill-below=1", "--find=food")
    assert done.returncode == 0, done.stderr
    link = Connected(api, project.destination(), f"/v1/pools/label-studio-{project.id}", add=False)
    served = []
    for number in range(1, 4):
        link.sync()
        until(lambda number=number: len(api.all(f"{link.pool}/batches")) == number)
        link.sync()
        for _ in range(6):
            task = project.admin.next_task(project)
            served.append(truth[task["data"]["text"]])
            project.admin.annotate(task["id"], served[-1])
    assert served[-6:] == ["food"] * 6
    api.ok("DELETE", link.pool)


def test_a_failed_connection_leaves_no_pool(api, host, fake_studio):
    options = f"--url {fake_studio.url} --token wrong --project 1 --pool unborn"
    done = nextbatch(host, "connect", "label-studio", *options.split())
    assert done.returncode == 1 and "token: Label Studio refused it" in done.stderr
    assert api.get("/v1/pools/unborn").status_code == 404


@slow.BREAKS
def test_nothing_is_lost_or_doubled_when_the_tool_stops_and_our_worker_is_killed(api, host, studio):
    truth, project = texts(60), Project(studio, TOPICS)
    pool = new_pool(api, [{"id": f"own-{i}", "text": text} for i, text in enumerate(truth)])
    given = {}

    def kill_worker(pass_on):
        pass_on()
        (worker,) = host.processes("workers.app deliver")
        worker.kill()

    def label(count):
        for _ in range(count):
            task = project.admin.next_task(project)
            given[task["data"]["nextbatch_id"]] = truth[task["data"]["text"]]
            project.admin.annotate(task["id"], truth[task["data"]["text"]])

    with Relay(studio.url) as relay:
        relay.traps = {"/import": kill_worker, "/import/predictions": kill_worker}
        link = Connected(api, project.destination(url=relay.url), pool)
        api.ok("PATCH", pool, {"autopilot": {"batch_size": 6, "refill_below": 3}})
        until(lambda: link.read()["details"].get("ranked"), 120)
        assert not relay.traps and len(project.tasks()) == 6

        api.ok(
            "PATCH", link.path, {"enabled": False}
        )  # so that these labels are in the tool alone when it stops
        label(4)
        studio.stop()
        api.ok("PATCH", link.path, {"enabled": True})
        assert "Label Studio at" in until(lambda: link.read()["problem"])
        api.result(f"{pool}/batches", {"size": 2})
        studio.start()
        link.sync()
        label(4)
        until(lambda: link.labels() == given)
        until(lambda: link.counts()["leased"] == 6)
        link.sync()
        assert link.read()["problem"] is None
    sent = {str(task["id"]): task["data"]["nextbatch_id"] for task in project.tasks()}
    assert sorted(sent.values()) == sorted([*given, *link.leased()])
    assert [sent[task] for task in project.order() if sent[task] not in given] == link.leased()


def test_the_loop_runs_on_postgresql(hosts, fake_studio):
    api, project = hosts("postgres").api, Project(fake_studio, TOPICS, texts(12))
    project.admin.annotate(project.ids[0], "food")
    link = Connected(api, project.destination())
    link.wait(items=12, labelled=1)
    assert ids(link.batch(3)) == project.order()
    project.admin.annotate(project.order()[0], "sport")
    spare = next(task for task in project.ids[1:] if str(task) not in project.order())
    for task in (project.ids[0], spare):
        project.admin.ok("DELETE", f"/api/tasks/{task}/")
    link.wait(items=11, labelled=2, leased=2)
    api.ok("DELETE", link.pool)
    until(lambda: api.get(link.path).status_code == 404)
    assert project.settings()["sampling"] == "Sequential sampling"
