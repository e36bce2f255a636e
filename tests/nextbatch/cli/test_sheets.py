import csv
import shlex
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbatch.cli import sheets, terminal
from nextbatch.schemas.batches import BatchItem
from schemas.files import LabelFileOptions
from service.tasks import SINGLE_LABEL
from tests.nextbatch.cli.files import fill, read_rows, write_rows
from workers.readers import Target, read_labels


def item(item_id, rank=1, **content):
    guess = {"label": "=guess", "confidence": 0.5}
    return BatchItem(id=item_id, rank=rank, score=1, leased=True, suggestion=guess, **content)


def test_a_filled_sheet_is_never_overwritten(nextbatch, name, truth):
    nextbatch("next", name, "--size", 3, "--out", "batch.csv")
    assert Path("batch.csv").read_bytes().startswith(b"\xef\xbb\xbfid,label,suggestion,confidence,rank")
    assert "blank" in nextbatch("next", name, "--size", 3, "--out", "batch.csv").stderr
    assert "no labels" in nextbatch.error("label", name, "batch.csv")
    fill("batch.csv", truth)
    filled = Path("batch.csv").read_bytes()
    assert f"nextbatch label {name} batch.csv" in nextbatch.error("next", name, "--out", "batch.csv")
    nextbatch.error("next", name, "--out", "points.csv")
    nextbatch.error("next", name, "--out", "missing/batch.csv", code=2)
    assert nextbatch.json("status", name)["counts"]["leased"] == 6

    nextbatch("add", f"{name}-twin", "points.csv")
    assert "--force" in nextbatch.error("label", f"{name}-twin", "batch.csv")
    nextbatch("label", name, "batch.csv")
    nextbatch("next", name, "--size", 3, "--out", "batch.csv")
    assert Path("batch.sent-1.csv").read_bytes() == filled
    assert [row["label"] for row in read_rows("batch.csv")] == [""] * 3


def test_a_batch_past_one_mebibyte_keeps_its_content(nextbatch, host):
    items = [{"id": str(n), "vector": [n, 1], "text": f"{n} " + "word " * 1000} for n in range(250)]
    pool = host.api.new_pool(items).split("/")[-1]
    nextbatch("next", pool, "--size", 250, "--strategy", "random", "--out", "batch.csv")
    assert {row["id"]: row["text"] for row in read_rows("batch.csv")} == {
        one["id"]: one["text"] for one in items
    }


def test_labels_find_their_items_after_a_spreadsheet_has_rewritten_the_ids(nextbatch, host):
    saved_as = {
        "007": "7",
        "7": "7",
        "1.10": "1.1",
        "1e5": "1.00E+05",
        "3-4": "04-Mar",
        "true": "TRUE",
        "x": "x",
    }
    saved_as["1234567890123456789"] = "1.23457E+18"
    pool = host.api.new_pool([{"id": i, "vector": [n, 1]} for n, i in enumerate(saved_as)]).split("/")[-1]
    nextbatch("next", pool, "--out", "batch.csv")
    rows = [row | {"id": saved_as[row["id"]], "label": f"is {row['id']}"} for row in read_rows("batch.csv")]
    write_rows("batch.csv", rows[::-1], "cp1252", delimiter=";")
    nextbatch("label", pool, "batch.csv")
    assert nextbatch.labels(pool) == {item_id: f"is {item_id}" for item_id in saved_as}


def test_users_text_stays_text_in_the_terminal_and_the_sheet(nextbatch, host):
    hostile = "=1+1 [bold]\x1b[2J\x9b0m"
    pool = host.api.new_pool([{"id": hostile, "vector": [1], "text": hostile}]).split("/")[-1]
    batch = nextbatch.json("next", pool, "--out", "batch.csv")
    (row,) = read_rows("batch.csv")
    assert row["id"] == row["text"] == f"'{hostile}"
    assert r"=1+1 [bold]\x1b[2J\x9b0m" in nextbatch("next", pool, "--batch", batch["id"]).stdout


@pytest.mark.parametrize("item_id", ["17", "doc-3", "cats/1.jpg", "a1b2"])
def test_ordinary_ids_need_no_extra_column(item_id):
    assert sheets.rows_of([item(item_id)])[0] == ["id", "label", "suggestion", "confidence", "rank"]


TEXT = st.text(
    st.sampled_from("=+-@'\",;\t\r\n 07.eé猫#") | st.characters(codec="utf-8", min_codepoint=1), max_size=8
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(TEXT.filter(bool), TEXT, min_size=1, max_size=4), st.sampled_from(",;"))
def test_any_id_comes_back_from_a_filled_sheet(tmp_path_factory, texts, delimiter):
    header, *rows = sheets.rows_of([item(item_id, text=text) for item_id, text in texts.items()])
    with (path := tmp_path_factory.getbasetemp() / "any.csv").open(
        "w", newline="", encoding="utf-8-sig"
    ) as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [header, *([row[0], "cat", *row[2:]] for row in rows)]
        )
    reading = read_labels(path, path.name, LabelFileOptions(), Target(SINGLE_LABEL))
    votes = [answer.vote for batch in reading.batches for answer in batch]
    assert [(vote.id, vote.label) for vote in votes] == [(item_id, "cat") for item_id in texts]


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters()))
def test_no_control_character_reaches_the_terminal(text):
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, terminal.plain(text)))


def test_a_sheet_does_not_replace_an_export(nextbatch, name, truth):
    nextbatch("export", name, "--out", "labels.csv", "--no-wait")
    exported = Path("labels.csv").read_bytes()
    assert "is an export" in nextbatch.error("next", name, "--out", "labels.csv")
    assert Path("labels.csv").read_bytes() == exported


def test_the_command_that_sends_a_sheet_can_be_pasted_into_a_shell(nextbatch, name, truth):
    path = "Ann's $HOME; batch.csv"
    told = nextbatch("next", name, "--size", 3, "--out", path).stdout.partition("then run: ")[2]
    fill(path, truth)
    refused = nextbatch.error("next", name, "--out", path).split("`")[1]
    assert shlex.split(told) == shlex.split(refused) == ["nextbatch", "label", name, path]
