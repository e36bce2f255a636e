"""What happens to a run as its items, answers and classes change."""

import pytest

from tests.service.loop.test_auto_labels import judged, slipped
from tests.support import slow
from tests.support.data import blobs, ids, label

pytestmark = slow.MANY


def opened(api, n, known, **options):
    items, truth = blobs(n)
    pool = api.new_pool(items)
    label(api, pool, truth, list(truth)[:known])
    return pool, truth, ids(api.result(f"{pool}/auto-labels", {"audit_size": 200, "seed": 1} | options))


def answered(api, n, known, slips=0, **options):
    pool, truth, audit = opened(api, n, known, **options)
    label(api, pool, slipped(truth, audit[:slips]), audit)
    run = judged(api, pool)
    assert run["status"] == "applied"
    return pool, truth, audit, run


def test_a_later_run_does_not_spend_the_errors_of_an_earlier_one(api):
    pool, truth, audit, first = answered(api, 1200, 30, accuracy=0.98)
    late, late_truth = blobs(2000, seed=1)
    api.result(f"{pool}/items", {"items": late})
    second = api.result(f"{pool}/auto-labels", {"precision": 0.9, "audit_size": 100, "seed": 2})
    label(api, pool, late_truth, ids(second))
    assert judged(api, pool)["status"] == "applied"
    label(api, pool, truth, audit[:1], annotator="second")
    judged(api, pool)
    assert api.all(f"{pool}/auto-labels")[1]["labelled"] >= first["labelled"]


def test_an_undo_ends_the_second_opinions(api):
    pool, _, _, run = answered(api, 1200, 30, slips=1)
    asked = api.ok("POST", f"{pool}/auto-labels/{run['id']}/second-opinions", {})
    api.ok("DELETE", f"{pool}/auto-labels/{run['id']}")
    assert api.ok("GET", f"/v1/batches/{asked['id']}")["status"] == "released"
    assert api.ok("GET", f"{pool}/progress")["state"] != "auditing"


def test_a_class_that_is_split_in_two_posts_costs_the_others_nothing(api):
    pool, truth, audit, run = answered(api, 2400, 600, audit_size=150)
    members = [item for item in audit + list(truth)[:600] if truth[item] == "class 0"]
    parts = {item: "ab"[at % 2] for at, item in enumerate(members)}
    label(api, pool, parts, members[:10])
    assert judged(api, pool)["status"] == "rejected"
    label(api, pool, parts, members[10:])
    api.result(f"{pool}/models")
    after = judged(api, pool)
    assert (after["status"], after["split"]) == ("applied", ["class 0"])
    assert run["standing"] / 2 < after["standing"] < run["standing"]


def test_merging_confused_classes_keeps_their_errors_and_calls_nothing_unanswered(api):
    pool, truth, audit = opened(api, 1200, 30)
    label(api, pool, slipped(truth, [item for item in audit if truth[item] == "class 0"][:20]), audit)
    assert judged(api, pool)["confusions"] == [{"predicted": "class 0", "answered": "class 1", "count": 20}]
    api.ok("PATCH", f"{pool}/classes/class 1", {"name": "class 0"})
    run = judged(api, pool)
    assert (run["status"], run["wrong"], run["confusions"]) == ("rejected", 20, [])
    assert run["cause"] != "unanswered" and run["accuracy"]["estimate"] < 0.95


def test_an_answer_outlives_its_item(api):
    pool, truth, audit = opened(api, 1200, 30)
    label(api, pool, slipped(truth, audit[:1]), audit[:100])
    for item in (*audit[:20], audit[100]):
        api.ok("DELETE", f"{pool}/items/{item}")
    label(api, pool, truth, audit[101:])
    run = judged(api, pool)
    counts = [run[name] for name in ("wrong", "unconfirmed", "unanswered", "removed")]
    assert (run["status"], counts) == ("applied", [1, 0, 0, 1])


def test_nobody_is_asked_to_label_the_items_that_were_deleted_unanswered(api):
    pool, truth, audit = opened(api, 1200, 30)
    label(api, pool, truth, audit[20:])
    api.ok("DELETE", f"/v1/batches/{judged(api, pool)['batch']}")
    assert "20 were not answered" in judged(api, pool)["advice"]
    for item in audit[:20]:
        api.ok("DELETE", f"{pool}/items/{item}")
    assert judged(api, pool)["advice"].endswith(
        "20 were deleted or replaced, and those cannot vouch for it: start another audit."
    )


@pytest.mark.parametrize(("answers", "status"), [(0, "abandoned"), (1, "rejected")])
def test_an_audit_spends_its_risk_only_if_it_saw_an_answer_be_that_deleted(api, answers, status):
    pool, truth, audit = opened(api, 1200, 30)
    label(api, pool, truth, audit[:answers])
    api.ok("DELETE", f"{pool}/items/{audit[0]}")
    api.ok("DELETE", f"/v1/batches/{judged(api, pool)['batch']}")
    assert judged(api, pool)["status"] == status


@pytest.mark.parametrize("way", ["relabel", "merge"])
def test_a_mistaken_split_can_be_taken_back(api, way):
    pool, truth, audit, run = answered(api, 1200, 60)
    members = [item for item in audit[:6] + list(truth)[:60] if truth[item] == "class 0"]
    label(api, pool, dict.fromkeys(members, "a typo"), members)
    assert judged(api, pool)["split"] == ["class 0"]
    if way == "merge":
        api.ok("PATCH", f"{pool}/classes/a typo", {"name": "class 0"})
    else:
        label(api, pool, truth, members)
    after = judged(api, pool)
    assert (after["split"], after["standing"]) == ([], run["standing"])
