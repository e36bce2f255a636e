from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest

from schemas.names import ModelKind, Strategy
from schemas.strategies import OPTIONS
from tests.support.data import blobs, ids, label
from tests.support.servers import Api, until
from workers.learning.models import MODELS
from workers.learning.strategies import STRATEGIES


def test_the_api_offers_exactly_the_strategies_options_and_models_that_exist():
    assert (set(Strategy.__args__), set(ModelKind.__args__)) == (set(STRATEGIES), set(MODELS))
    for name, strategy in STRATEGIES.items():
        assert {field.name for field in fields(strategy.options)} == set(
            getattr(OPTIONS.get(name), "model_fields", ())
        )


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ({"size": 0}, "size"),
        ({"size": 10_001}, "NEXTBATCH_MAX_BATCH"),
        ({"size": 1, "strategy": "best"}, "mv-bmal"),
        ({"size": 1, "strategy": "mred", "options": {"kernal": "linear"}}, "options.kernal"),
        ({"size": 1, "strategy": "mred", "options": {"width": 0}}, "options.width"),
        ({"size": 1, "options": {"kernel": "linear"}}, "options.kernel"),
    ],
)
def test_a_bad_request_is_refused_at_once(hosts, body, word):
    api = hosts("sqlite").api
    reply = api.post(f"{api.new_pool()}/batches", json=body)
    assert (reply.status_code, word in reply.json()["detail"]) == (422, True)


def test_requests_at_once_get_disjoint_batches(server):
    pool = server.api.new_pool(blobs(10)[0])
    with ThreadPoolExecutor(4) as threads:
        batches = list(
            threads.map(lambda _: Api(server.url).result(f"{pool}/batches", {"size": 4}), range(4))
        )
    assert sorted(len(batch["items"]) for batch in batches) == [0, 2, 4, 4]
    assert len({item for batch in batches for item in ids(batch)}) == 10


def test_a_short_batch_says_why_and_an_empty_one_announces_exhaustion(api, receiver):
    pool = api.new_pool([{"id": i, "vector": [n]} for n, i in enumerate(["z", "7", "a", "007"])])
    api.ok(
        "POST", f"{pool}/destinations", {"kind": "webhook", "url": receiver.url, "events": ["pool.exhausted"]}
    )
    label(api, pool, {"7": "x"}, ["7"])
    batch = api.result(f"{pool}/batches", {"size": 10, "strategy": "mv-bmal"})
    assert (sorted(ids(batch)), [item["rank"] for item in batch["items"]]) == (["007", "a", "z"], [1, 2, 3])
    assert (batch["strategy"], len(batch["notes"])) == ("mred", 2)
    assert api.result(f"{pool}/batches", {"size": 10})["items"] == []
    assert until(lambda: receiver.calls)[0].event["type"] == "pool.exhausted"


def test_an_empty_pool_gives_an_empty_batch(api):
    assert api.result(f"{api.new_pool()}/batches", {"size": 3})["notes"] == ["The pool has no items."]


def test_the_same_pool_labels_and_seed_give_the_same_batch_on_any_server(hosts):
    items, truth = blobs(300, spread=2)
    found = []
    for kind, retrain in (("sqlite", False), ("sqlite", True), ("postgres", False)):
        api = hosts(kind).api
        pool = api.new_pool(items)
        label(api, pool, truth, list(truth)[:12])
        if retrain:
            api.result(f"{pool}/models")
        strategies = ("auto", "mred", "mv-bmal", "margin", "random")
        found.append(
            [
                ids(api.result(f"{pool}/batches", {"size": 9, "strategy": name, "seed": 4}))
                for name in strategies
            ]
        )
        assert found[-1] == found[0]


def test_a_lease_expires_unless_it_is_extended(api, receiver):
    pool = api.new_pool(blobs(4)[0])
    api.ok("POST", f"{pool}/destinations", {"kind": "webhook", "url": receiver.url})
    kept = api.result(f"{pool}/batches", {"size": 2, "expires_in": 60})
    lapsing = api.result(f"{pool}/batches", {"size": 2, "expires_in": 60})
    assert (
        api.ok("PATCH", f"/v1/batches/{kept['id']}", {"expires_in": 600})["expires_at"]
        > lapsing["expires_at"]
    )
    api.ok("PATCH", f"/v1/batches/{lapsing['id']}", {"expires_in": 0.1})
    assert until(lambda: receiver.events("batch.expired"))[0]["data"]["id"] == lapsing["id"]
    assert api.patch(f"/v1/batches/{lapsing['id']}", json={}).status_code == 409
    assert sorted(ids(api.result(f"{pool}/batches", {"size": 4}))) == sorted(ids(lapsing))


def test_a_batch_past_a_mebibyte_pages_its_content(api):
    pool = api.new_pool([item | {"data": "é" * 60_000} for item in blobs(10)[0]])
    batch = api.result(f"{pool}/batches", {"size": 10})
    assert not any("data" in item for item in batch["items"])
    paged = api.all(batch["items_url"], limit=4)
    assert ([item["id"] for item in paged], {len(item["data"]) for item in paged}) == (ids(batch), {60_000})


def test_autopilot_refills_and_rests_when_the_pool_is_exhausted(api, receiver):
    items, truth = blobs(12)
    pool = api.new_pool(items)
    api.ok("POST", f"{pool}/destinations", {"kind": "webhook", "url": receiver.url})
    api.ok("PATCH", pool, {"autopilot": {"batch_size": 4, "refill_below": 2}})
    for number in range(3):
        batch = until(lambda: receiver.events("batch.ready")[number:])[0]["data"]  # noqa: B023
        assert api.ok("GET", pool)["counts"]["leased"] == 4
        label(api, pool, truth, ids(batch))
    until(lambda: receiver.events("pool.exhausted") and api.ok("GET", pool)["resting"])
    api.result(f"{pool}/items", {"items": blobs(3, seed=1)[0]})
    assert len(until(lambda: receiver.events("batch.ready")[3:])[0]["data"]["items"]) == 3
    assert len(receiver.events("pool.exhausted")) == 1


def test_autopilot_rests_after_a_batch_that_nobody_touched(api):
    items, truth = blobs(12)
    pool = api.new_pool(items)
    api.ok("PATCH", pool, {"autopilot": {"batch_size": 4, "refill_below": 2}})
    [batch] = until(lambda: api.all(f"{pool}/batches"))
    api.ok("PATCH", f"/v1/batches/{batch['id']}", {"expires_in": 0.1})
    until(lambda: api.ok("GET", pool)["resting"])
    assert len(api.all(f"{pool}/batches")) == 1
    label(api, pool, truth, ["0-0"])
    until(lambda: api.ok("GET", pool)["counts"]["leased"] == 4)


def test_a_search_from_one_example_finds_its_class(api):
    items, truth = blobs(90)
    pool = api.new_pool(items)
    found = api.result(f"{pool}/searches", {"positive": ["0-1"], "size": 10})
    assert ({truth[i] for i in ids(found)}, len(set(ids(found)) - {"0-1"})) == ({truth["0-1"]}, 10)
    assert api.post(f"{pool}/searches", json={"positive": ["nope"], "size": 1}).status_code == 422


def test_review_sends_a_wrong_label_round_once_for_a_second_opinion(api):
    items, truth = blobs(60)
    pool = api.new_pool(items)
    label(api, pool, truth | {"0-0": "class 1"}, list(truth)[:45], annotator="first")
    batch = api.result(f"{pool}/batches", {"size": 3, "strategy": "review"})
    assert (batch["purpose"], ids(batch)[0]) == ("review", "0-0")
    label(api, pool, truth, ids(batch), annotator="second")
    assert api.ok("GET", f"/v1/batches/{batch['id']}")["status"] == "completed"
    again = ids(api.result(f"{pool}/batches", {"size": 60, "strategy": "review"}))
    assert set(again) == set(list(truth)[:45]) - set(ids(batch))
