from collections import Counter

import numpy as np
import pytest

from schemas.audits import RISK
from service.loop.audits import risk_for
from tests.support import slow
from tests.support.data import blobs, export, ids, label
from tests.support.servers import until


@pytest.fixture
def audited(api):
    items, truth = blobs(1200)
    pool = api.new_pool(items)
    label(api, pool, truth, list(truth)[:30])
    return pool, truth, api.result(f"{pool}/auto-labels", {"audit_size": 150, "seed": 1})


def outcome(api, pool):
    return until(lambda: [run for run in api.all(f"{pool}/auto-labels") if run["status"] != "auditing"])[0]


def sources(api, pool):
    return Counter(record["source"] for record in export(api, pool).values())


def test_a_passed_audit_labels_the_rest_until_a_person_or_an_undo_says_otherwise(api, audited):
    pool, truth, batch = audited
    assert (batch["purpose"], {item["suggestion"] for item in batch["items"]}) == ("audit", {None})
    assert api.post(f"{pool}/auto-labels", json={}).status_code == 409
    late, late_truth = blobs(5, seed=1)
    api.result(f"{pool}/items", {"items": late})
    label(api, pool, truth, ids(batch))
    run = outcome(api, pool)
    assert (run["status"], run["labelled"], run["errors"], run["coverage"]) == ("applied", 1020, 0, 1)
    assert run["bound"] >= 0.95 < run["accuracy"]["low"]
    automatic = {i: record["label"] for i, record in export(api, pool).items() if record["source"] == "auto"}
    assert (len(automatic), automatic.items() <= truth.items()) == (1020, True)
    assert set(ids(api.result(f"{pool}/batches", {"size": 50}))) == set(late_truth)
    assert "1,020 items are auto-labelled" in api.ok("GET", f"{pool}/progress")["advice"]

    overridden, replaced, *_ = automatic
    label(api, pool, {overridden: "other"}, [overridden])
    api.result(f"{pool}/items", {"items": [{"id": replaced, "vector": [0, 0, 0, 0]}], "replace": True})
    assert export(api, pool)[overridden] == {
        "id": overridden,
        "label": "other",
        "source": "human",
        "confidence": 1,
    }
    assert sources(api, pool)["auto"] == api.ok("GET", pool)["counts"]["auto"] == 1018
    api.ok("DELETE", f"{pool}/auto-labels/{run['id']}")
    assert (sources(api, pool)["auto"], sources(api, pool)["human"]) == (0, 181)


def test_a_failed_audit_labels_nothing_and_spends_its_risk(api, audited):
    pool, truth, batch = audited
    label(api, pool, dict.fromkeys(truth, "class 0"), ids(batch))
    run = outcome(api, pool)
    assert (run["status"], sources(api, pool)["auto"]) == ("rejected", 0)
    assert run["risk_left"] == pytest.approx(0.05 - run["risk"])
    assert api.ok("GET", f"{pool}/progress")["advice"] == run["advice"]


@pytest.mark.parametrize(("answered", "status"), [(0, "abandoned"), (20, "rejected")])
def test_unanswered_audit_items_count_as_errors(api, audited, answered, status):
    pool, truth, batch = audited
    label(api, pool, truth, ids(batch)[:answered])
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    run = outcome(api, pool)
    assert (run["status"], run["accuracy"], run["risk_left"] == 0.05) == (status, None, not answered)


def test_releasing_the_batch_recovers_from_a_cancelled_verdict(api, audited):
    pool, truth, batch = audited
    api.ok("PATCH", pool, {"paused": True})
    label(api, pool, truth, ids(batch))
    [job] = api.all("/v1/jobs", pool=batch["pool"], kind="certify")
    api.ok("POST", f"/v1/jobs/{job['id']}/cancel")
    api.ok("PATCH", pool, {"paused": False})
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    assert outcome(api, pool)["labelled"] == len(api.all(f"{pool}/items", state="auto")) > 0


def test_however_many_runs_an_item_takes_part_in_their_risks_stay_within_its_own():
    risks = []
    for _ in range(100):
        risks.append(risk_for(sum(risks)))
    assert risks[0] > 0.75 * RISK
    assert min(risks[:20]) > 0
    assert sum(risks) <= RISK + 1e-15


def judged(api, pool):
    """The newest run, once no verdict or retrain is due."""
    name = pool.rpartition("/")[2]
    until(
        lambda: (
            not any(
                api.all("/v1/jobs", pool=name, status=status) for status in ("queued", "running", "queued")
            )
        )
    )
    return api.all(f"{pool}/auto-labels")[0]


def slipped(truth, item_ids):
    return truth | {i: f"class {(int(truth[i][-1]) + 1) % 3}" for i in item_ids}


def test_corrected_answers_give_a_new_verdict_at_no_further_risk(api, audited, receiver):
    pool, truth, batch = audited
    api.ok("POST", f"{pool}/destinations", {"url": receiver.url, "events": ["audit.finished"]})
    label(api, pool, slipped(truth, slips := ids(batch)[:14]), ids(batch))
    first = judged(api, pool)
    assert (first["status"], first["wrong"], first["unconfirmed"], first["cause"]) == (
        "rejected",
        14,
        14,
        "auditor",
    )
    label(api, pool, truth, slips)
    run = judged(api, pool)
    assert (run["status"], run["wrong"], run["overturned"], run["risk_left"]) == (
        "applied",
        0,
        14,
        first["risk_left"],
    )
    assert len(api.all("/v1/deliveries", pool=batch["pool"])) == 2
    api.ok("POST", f"{pool}/labels", {"labels": [{"id": i, "withdrawn": True} for i in ids(batch)[:40]]})
    assert (judged(api, pool)["unanswered"], sources(api, pool)["auto"]) == (40, 0)


def test_second_opinions_are_blind_and_overturn_only_by_a_majority(api, audited):
    pool, truth, batch = audited
    label(api, pool, slipped(truth, slips := ids(batch)[:14]), ids(batch), annotator="first")
    path = f"{pool}/auto-labels/{judged(api, pool)['id']}/second-opinions"
    for annotator, status in (("second", "rejected"), ("third", "applied")):
        again = api.ok("POST", path, {})
        assert set(slips) < set(ids(again))
        assert (again["size"], {item["suggestion"] for item in again["items"]}) == (28, {None})
        assert api.ok("GET", f"{pool}/progress")["state"] == "auditing"
        label(api, pool, truth, ids(again), annotator=annotator)
        assert judged(api, pool)["status"] == status
    assert api.post(path, json={}).json()["code"] == "nothing_to_audit"


@slow.MANY
def test_asking_until_the_audit_passes_is_not_possible(api, audited):
    pool, truth, batch = audited
    label(api, pool, answers := slipped(truth, slips := ids(batch)[:14]), ids(batch))
    path = f"{pool}/auto-labels/{judged(api, pool)['id']}/second-opinions"
    label(api, pool, answers, ids(api.ok("POST", path, {})))
    assert judged(api, pool)["unconfirmed"] == 0
    assert api.post(path, json={}).status_code == 409
    label(api, pool, truth, slips)
    api.ok("DELETE", f"{pool}/items/{slips[0]}")
    for name in ("class 1", "class 2"):
        judged(api, pool)
        api.ok("PATCH", f"{pool}/classes/{name}", {"name": "class 0"})
    assert (judged(api, pool)["status"], judged(api, pool)["wrong"]) == ("rejected", 14)


def test_skipped_and_unanswered_items_are_not_called_the_models_errors(api, audited):
    pool, truth, batch = audited
    label(api, pool, truth, ids(batch)[:70])
    api.ok("POST", f"{pool}/labels", {"labels": [{"id": i, "skipped": True} for i in ids(batch)[70:75]]})
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    run = judged(api, pool)
    assert [run[name] for name in ("wrong", "skipped", "unanswered", "cause")] == [0, 5, 75, "unanswered"]
    assert "agreed with 70 of the audit's 70 answers" in run["advice"]
    label(api, pool, truth, ids(batch)[70:])
    assert judged(api, pool)["status"] == "applied"


def test_labels_given_during_the_audit_leave_no_promise_about_the_rest(api, audited):
    pool, truth, batch = audited
    label(api, pool, truth, [i for i in truth if i not in ids(batch)][:-60])
    label(api, pool, truth, ids(batch))
    assert [judged(api, pool)[name] for name in ("status", "labelled", "cause")] == [
        "rejected",
        0,
        "overtaken",
    ]


@slow.MANY
def test_new_arrivals_get_an_audit_and_a_risk_of_their_own_at_a_size_that_fits(api, audited):
    pool, truth, batch = audited
    label(api, pool, dict.fromkeys(truth, "class 0"), ids(batch)[:30])
    api.ok("DELETE", f"/v1/batches/{batch['id']}")
    first = judged(api, pool)
    label(api, pool, truth, ids(batch)[:30])
    late, late_truth = blobs(330, seed=1)
    api.result(f"{pool}/items", {"items": late})
    second = api.result(f"{pool}/auto-labels", {})
    assert (second["size"], set(ids(second)) <= set(late_truth)) == (110, True)
    label(api, pool, late_truth, ids(second))
    run = judged(api, pool)
    assert (run["scope"], run["risk"], run["labelled"]) == ("new", first["risk"], 220)
    api.result(f"{pool}/auto-labels", {"accuracy": 0.95})
    assert judged(api, pool)["risk"] == pytest.approx(first["risk_left"] / 2)


def test_splitting_a_class_takes_back_its_automatic_labels_and_lets_it_be_removed(api, audited):
    pool, truth, batch = audited
    label(api, pool, truth, ids(batch))
    before = judged(api, pool)
    of_class = {item["id"]: item["state"] for item in api.all(f"{pool}/items", label="class 0")}
    assert set(of_class) == {i for i in truth if truth[i] == "class 0"}
    by_hand = [i for i, state in of_class.items() if state == "labelled"]
    label(api, pool, {i: "ab"[n % 2] for n, i in enumerate(by_hand)}, by_hand)
    run = judged(api, pool)
    assert (run["split"], run["standing"]) == (["class 0"], before["labelled"] - len(of_class) + len(by_hand))
    assert api.all(f"{pool}/items", label="class 0") == []
    assert (
        api.ok("PATCH", pool, {"classes": ["class 1", "class 2", "a", "b"]})["counts"]["auto"]
        == run["standing"]
    )
    assert api.patch(pool, json={"classes": ["class 1", "class 2", "a"]}).json()["code"] == "class_in_use"


def test_a_model_that_only_says_the_majority_labels_nothing(api):
    rng = np.random.default_rng(0)
    truth = {str(i): "rare" if i % 50 == 0 else "usual" for i in range(3000)}
    pool = api.new_pool([{"id": i, "vector": rng.normal(size=6).tolist()} for i in truth])
    label(api, pool, truth, list(truth)[:50])
    label(api, pool, truth, ids(api.result(f"{pool}/auto-labels", {"precision": 0.9, "seed": 0})))
    assert [judged(api, pool)[name] for name in ("status", "cause", "held_for")] == [
        "rejected",
        "class",
        ["rare"],
    ]


def test_an_audit_too_small_to_pass_is_refused_before_anyone_labels(api):
    items, truth = blobs(600)
    pool = api.new_pool(items)
    label(api, pool, truth, list(truth)[:9])
    assert "at least" in api.job(f"{pool}/auto-labels", {"audit_size": 10})["error"]["detail"]
    assert api.ok("GET", pool)["counts"]["leased"] == 0
