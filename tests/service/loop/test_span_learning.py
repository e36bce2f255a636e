"""A pool of spans, from its first batch to its automatic labels."""

import random

import pytest

from tests.support import slow
from tests.support.servers import Host, until
from tests.support.spans import corpus, document

LEXICAL = {"task": "spans", "features": {"text": "lexical"}}


@pytest.fixture
def api(hosts):
    return hosts("sqlite").api


def label(api, pool, truth, ids, **more):
    api.ok("POST", f"{pool}/labels", {"labels": [{"id": one, "label": truth[one], **more} for one in ids]})


def batch(api, pool, size, **more):
    return api.ok("GET", f"/v1/batches/{api.result(f'{pool}/batches', {'size': size, **more})['id']}")


def ids(found):
    return [item["id"] for item in found["items"]]


def suggested(api, pool):
    api.result(f"{pool}/models", {})
    return {item["id"]: item["suggestion"] for item in api.all(f"{pool}/items") if item["label"] is None}


def share_right(guesses, truth):
    return sum(guess["label"] == truth[one] for one, guess in guesses.items()) / len(guesses)


def test_a_few_batches_teach_exact_spans_for_the_pool_and_for_new_texts(api):
    items, truth = corpus(150)
    book, marks = document(random.Random(1), 80)
    pool = api.new_pool([*items, {"id": "empty", "text": " "}, {"id": "book", "text": book}], task="spans")
    truth |= {"empty": [], "book": marks}
    assert "no model yet" in api.ok("GET", f"{pool}/progress")["advice"]
    for turn in range(3):
        picked = batch(api, pool, 12)
        assert all((item["suggestion"] is not None) == (turn > 0) for item in picked["items"])
        label(api, pool, truth, [one for one in ids(picked) if one != "book"])
        api.request("DELETE", f"/v1/batches/{picked['id']}")
    guesses = suggested(api, pool)
    assert guesses["empty"]["label"] == []
    found = guesses.pop("book")["label"]
    assert sum(span in marks for span in found) > 0.85 * max(len(marks), len(found))
    assert share_right(guesses, truth) > 0.9

    new, expected = corpus(30, seed=1)
    answered = {one["id"]: one for one in api.result(f"{pool}/suggestions", {"items": new})["items"]}
    assert share_right(answered, expected) > 0.85
    assert len(api.result(f"{pool}/searches", {"positive": ["0-0"], "size": 5})["items"]) == 5


def test_labels_without_spans_train_nothing_and_progress_says_what_is_missing(api):
    items, _ = corpus(20)
    pool = api.new_pool(items, **LEXICAL, classes=["person", "town"])
    label(api, pool, {"0-0": []}, ["0-0"])
    assert api.job(f"{pool}/models", {})["error"]["code"] == "too_few_classes"
    assert "a label has a span" in api.ok("GET", f"{pool}/progress")["advice"]
    assert len(set(ids(batch(api, pool, 30)))) == 19


def test_review_finds_a_missed_span_a_wrong_class_and_a_short_one(api):
    items, truth = corpus(120)
    pool = api.new_pool(items, **LEXICAL)
    missed, mistaken = [one for one in truth if truth[one]][:2]
    short = next(
        item["id"] for item in items[10:] if "to New York" in item["text"] or "in New York" in item["text"]
    )
    other = {"person": "town", "town": "person"}
    truth[missed] = truth[missed][1:]
    truth[mistaken] = [one | {"label": other[one["label"]]} for one in truth[mistaken]]
    truth[short] = [*truth[short][:-1], truth[short][-1] | {"end": truth[short][-1]["end"] - 5}]
    label(api, pool, truth, truth)
    assert {missed, mistaken, short} <= set(ids(batch(api, pool, 8, strategy="review")))


def test_predictions_give_a_model_before_any_label_and_are_measured_by_labels(api):
    items, truth = corpus(200)
    pool = api.new_pool(items, **LEXICAL)
    said = [{"id": one, "label": truth[one]} for one in list(truth)[:100]]
    api.result(f"{pool}/predictions", {"source": "rules", "predictions": said})
    assert share_right(suggested(api, pool), truth) > 0.8
    label(api, pool, truth, list(truth)[90:110])
    figures = api.result(f"{pool}/models", {})["details"]["sources"]["rules"]
    assert (figures["compared"], figures["agreed"]) == (10, 10) and figures["accuracy"] > 0.9
    asked = ids(api.result(f"{pool}/shortlists", {"source": "rules", "size": 10}))
    assert len(asked) == 10 and not set(asked) & {one["id"] for one in said}


def test_an_audit_estimates_the_spans_and_labels_whole_texts(api):
    items, truth = corpus(700)
    pool = api.new_pool(items, **LEXICAL)
    label(api, pool, truth, list(truth)[:100])
    audit = api.result(f"{pool}/auto-labels", {"precision": 0.85, "audit_size": 150, "seed": 0})
    asked = ids(api.ok("GET", f"/v1/batches/{audit['id']}"))
    for one in [one for one in asked if truth[one] and truth[one][0]["label"] == "town"][:2]:
        truth[one][0]["label"] = "person"
    label(api, pool, truth, asked)
    run = until(lambda: (run := api.all(f"{pool}/auto-labels")[0])["status"] != "auditing" and run)
    assert run["status"] == "applied" and run["labelled"] > 200
    for share in run["spans"].values():
        assert 0.85 < share["low"] < share["estimate"] < share["high"] <= 1
    assert {"predicted": "town", "answered": "person", "count": 2} in run["confusions"]
    assert {one["name"] for one in run["classes"] if one["recall"]} == {"person", "town"}
    automatic = {item["id"]: item for item in api.all(f"{pool}/items", state="auto")}
    assert len(automatic) == run["labelled"] and share_right(automatic, truth) >= run["bound"]


@slow.MANY
def test_learning_follows_late_encoding_deletions_merges_and_second_annotators(tmp_path):
    items, truth = corpus(120)
    with Host(tmp_path, FIRST_SAMPLE=30, PURGE_DELAY=0.1) as host:
        api = host.api
        pool = api.new_pool(**LEXICAL)
        assert api.result(f"{pool}/items", {"items": items})["encoding"] >= 90
        for name in ("one", "two"):
            label(api, pool, truth, list(truth)[:60], annotator=name)
        api.ok("DELETE", f"{pool}/items/0-70")
        api.ok("PATCH", f"{pool}/classes/town", {"name": "person"})
        until(lambda: not any(one["queued"] + one["running"] for one in api.all("/v1/queues")))
        merged = {one: [span | {"label": "person"} for span in spans] for one, spans in truth.items()}
        guesses = suggested(api, pool)
        assert len(guesses) == 59 and share_right(guesses, merged) > 0.8
        assert [one["accuracy"] for one in api.all(f"{pool}/annotators")] == [None, None]
