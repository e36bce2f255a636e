"""Empty labels: an annotator's "none", or a tool's word for a text that nobody has seen."""

import json
import random

import pytest

from schemas.problem import Refusal


@pytest.fixture(params=[({"task": "spans"}, [[0, 3, "PER"]]), ({"multi_label": True}, ["bug"])])
def labels(request, items, votes):
    """Reads an export of doccano, with an x for each row that has a label, as items and as labels."""
    pool, label = request.param

    def read(pattern, as_items=True, **options):
        rows = (
            {"id": at, "text": f"Ada {at}", "label": label if mark == "x" else [], "Comments": []}
            for at, mark in enumerate(pattern)
        )
        content = "\n".join(map(json.dumps, rows))
        if as_items:
            found = items(content, "all.jsonl", **pool, **options).labels
        else:
            found = [vote.label for vote in votes(content, "all.jsonl", **pool, **options)]
        return "".join("?" if one is None else "x" if one else "-" for one in found)

    return read


@pytest.mark.parametrize("as_items", [True, False])
@pytest.mark.parametrize(
    ("pattern", "rows"),
    [
        ("xx-x" * 5 + "-" * 30, "21 to 50"),
        ("x" * 20 + "-" * 12_000, "21 to 12020"),
        ("-" * 30 + "x" * 10, "1 to 30"),
        ("x" * 30 + "-" * 200 + "x", "31 to 230"),
        ("-" * 60, "1 to 60"),
    ],
    ids=range(5),
)
def test_an_implausible_run_is_refused_until_an_option_settles_it(labels, pattern, rows, as_items):
    with pytest.raises(Refusal, match=f"Rows {rows} .* last_seen_row") as refused:
        labels(pattern, as_items)
    assert refused.value.problem.field == "last_seen_row"
    assert labels(pattern, as_items, last_seen_row=len(pattern)) == pattern
    assert "-" not in labels(pattern, as_items, missing_values=["[]"])


def test_empty_labels_up_to_the_last_seen_row_stay(labels):
    assert labels("x-x-" + "-" * 3, last_seen_row=4) == "x-x-???"


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 0.99])
def test_scattered_empty_labels_are_real_however_many(labels, share):
    for seed in range(10):
        pattern = "".join(random.Random(seed).choices("-x", [share, 1 - share], k=500))
        assert labels(pattern) == pattern


def test_one_document_without_labels_among_others_is_real(labels):
    pattern = "x-" * 200 + "-" * 30 + "x-" * 200
    assert labels(pattern) == pattern


def test_a_few_empty_labels_at_the_end_are_real(labels):
    pattern = "x" * 300 + "--"
    assert labels(pattern) == pattern


@pytest.mark.parametrize("positives", [0, 40])
def test_a_sorted_table_is_not_taken_for_an_unfinished_export(votes, positives):
    content = "id,label\n" + "".join(f"{at},{'bug' if at < positives else '[]'}\n" for at in range(100))
    found = [vote.label for vote in votes(content, "sorted.csv", multi_label=True)]
    assert found == [["bug"]] * positives + [[]] * (100 - positives)
