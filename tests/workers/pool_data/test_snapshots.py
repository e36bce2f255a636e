"""A warm worker answers as a new one would, whatever has happened to the pool."""

import random

import pytest

from tests.support import slow
from tests.support.data import blobs
from tests.support.spans import corpus
from tests.support.store import make_pool, work_off
from workers.pool_data import snapshots

pytestmark = slow.MANY

POOL = "/v1/pools/p"


def done(http, method, path, body=None):
    reply = http.open(POOL + path, method=method, json=body)
    assert reply.status_code < 300, reply.json
    work_off("ingest")
    work_off("train" if path == "/models" else "select")
    if reply.status_code != 202:
        return None
    job = http.get(f"/v1/jobs/{reply.json['id']}").json
    assert job["status"] == "succeeded", job
    return job["result"]


def answers(http):
    made = done(http, "POST", "/batches", {"size": 6, "seed": 1})
    picks = http.get(f"/v1/batches/{made['id']}").json["items"]
    http.delete(f"/v1/batches/{made['id']}")
    return (
        [(item["id"], item["suggestion"]) for item in picks],
        done(http, "POST", "/shortlists", {"source": "s", "size": 6}),
    )


@pytest.mark.parametrize("http", ["sqlite"], indirect=True)
@pytest.mark.parametrize("task", ["spans", "classification"])
def test_after_each_kind_of_change(http, monkeypatch, task):
    items, truth = corpus(66)
    if task == "classification":
        truth = {one: spans[0]["label"] if spans else "nothing" for one, spans in truth.items()}
    others, rng = corpus(6, seed=1)[0], random.Random(0)

    def said(some):
        return [{"id": item["id"], "label": truth[item["id"]]} for item in some]

    make_pool("p", task=task, features={"text": "lexical"})
    done(http, "POST", "/items", {"items": items[:60]})
    replaced = [one | {"text": rng.choice(others)["text"][:20]} for one in (items[1], items[21], items[50])]
    for change in [
        ("POST", "/labels", {"labels": said(items[:10])}),
        ("POST", "/predictions", {"source": "s", "predictions": said(items[5:30])}),
        ("POST", "/items", {"items": replaced, "replace": True}),
        ("DELETE", "/items/0-6"),
        ("DELETE", "/labels/0-2"),
        ("PATCH", "/classes/town", {"name": "city"}),
        ("POST", "/items", {"items": items[60:]}),
        ("PATCH", "/classes/city", {"name": "person"}),
    ]:
        done(http, *change)
        warm = answers(http)
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "_warm", {})
            assert answers(http) == warm, change[:2]


@pytest.mark.parametrize("http", ["sqlite"], indirect=True)
def test_new_content_never_gets_the_suggestion_for_the_old_while_the_retrain_waits(http):
    items, truth = blobs(31)
    make_pool("p")
    done(http, "POST", "/items", {"items": items})
    done(http, "POST", "/labels", {"labels": [{"id": one, "label": truth[one]} for one in list(truth)[1:]]})
    done(http, "POST", "/models", {})
    other = next(item for item in items if truth[item["id"]] != truth[items[0]["id"]])
    vector = [value + 0.01 for value in other["vector"]]
    done(http, "POST", "/items", {"items": [items[0] | {"vector": vector}], "replace": True})
    [pick] = http.get(f"/v1/batches/{done(http, 'POST', '/batches', {'size': 1})['id']}").json["items"]
    [copy] = done(http, "POST", "/suggestions", {"items": [{"vector": vector}]})["items"]
    assert pick["suggestion"]["label"] == copy["label"] == truth[other["id"]]
