"""A file may hold what no request can. It is refused by name, and nothing of it is stored."""

import json
import random

import pytest

from workers.pool_data.staging import VOTES

HALF = "x\ud83d"
"""Of an emoji, as a program leaves it that cuts a text by UTF-16 units."""
LONG = random.Random(0).randbytes(4000).hex()
CHOICE = {"type": "choices", "from_name": 3, "value": {"choices": ["x"]}}
ODD = [
    ("labels", {"id": "a", "label": "x", "annotator": "a\0b"}, 'column "annotator"'),
    ("labels", {"id": "a", "label": "x", "annotator": LONG}, 'column "annotator"'),
    ("labels", {"id": "a\0", "label": "x"}, 'column "id"'),
    ("labels", {"id": "a", "label": "x", "at": "0001-01-01T00:00:00+01:00"}, "1970"),
    ("labels", {"id": "a", "label": "x", "at": "9999-12-31T23:59:59-01:00"}, "2500"),
    ("labels", {"id": "a", "label": HALF}, "broken character"),
    ("predictions", {"id": "a\0", "label": "x"}, 'column "id"'),
    ("predictions", {"id": "a", "scores": {HALF: 1}}, "broken character"),
    ("items", {"id": "b", "text": "t", "user": HALF}, "data of item 'b'"),
    ("items", {"id": "b", "text": "t", HALF: "x"}, "not valid Unicode"),
    ("items", {"id": "b", "text": "t", "votes": 3}, 'column "votes"'),
]
SOUND = {
    "labels": [{"id": "a", "label": "x", "annotator": str(number)} for number in range(VOTES + 1)],
    "predictions": [{"id": "z", "label": "x"}],
    "items": [{"id": "c", "text": "t", "votes": [{"label": "x"}]}],
}


@pytest.fixture
def pool(api):
    return api.new_pool([{"id": id, "text": "some words"} for id in "az"], features={"text": "lexical"})


def file(*rows):
    return {
        "file": ("odd.jsonl", "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    }


def test_a_file_with_an_odd_value_is_refused_whole(api, pool):
    endless = ("items", f'{{"id": "b", "text": "t", "n": {"1" * 5000}}}', "Line 2")
    for route, row, words in [*ODD, endless]:
        error = api.job(f"{pool}/{route}", files=file(*SOUND[route], row))["error"]
        assert error and error["status"] == 422 and words in error["detail"], (row, error)
    counts = api.ok("GET", pool)["counts"]
    assert (counts["items"], counts["labelled"]) == (2, 0)


def test_a_control_may_have_a_number_for_its_name(api, pool):
    task = {"id": 1, "data": {"id": "a"}, "annotations": [{"id": 1, "result": [CHOICE]}]}
    assert api.result(f"{pool}/labels", files=file(task))["stored"] == 1


def test_an_endless_option_is_refused(api, pool):
    reply = api.post(f"{pool}/items", files=file({"text": "t"}), data={"ignore_columns": "x" * 140_000})
    assert (reply.status_code, reply.json()["field"]) == (422, "ignore_columns")
