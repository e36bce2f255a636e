"""Spans through the command and the client."""

import csv
import json
from pathlib import Path

import pytest

from nextbatch.client.errors import Error
from nextbatch.client.span_prompts import located
from tests.nextbatch.cli.files import read_rows
from tests.nextbatch.cli.test_command import run
from tests.support import slow
from tests.support.llm import Llm, answering, completion, text_of
from tests.support.marked import AWKWARD, marked, sentences, span

TRUTH = sentences(30)
BY_ID = {str(at): spans for at, spans in enumerate(TRUTH.values())}


def write(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


@pytest.fixture
def pool(client, name):
    made = client.create_pool(name, task="spans", features={"text": "lexical"})
    made.add([{"id": at, "text": text} for at, text in enumerate(TRUTH)])
    return made


def test_a_file_of_spans_makes_a_pool_of_spans_and_every_export_comes_back(nextbatch, name):
    write("in.jsonl", ({"text": text, "spans": spans} for text, spans in AWKWARD))
    assert "--task" in nextbatch.error("add", name, "in.jsonl", "--task", "classification")
    assert "Would add 5 items" in nextbatch("add", name, "in.jsonl", "--lexical", "--dry-run").stdout
    assert "task is spans" in nextbatch("add", name, "in.jsonl", "--lexical").stderr
    wanted = {str(at): spans for at, (_, spans) in enumerate(AWKWARD)}
    for form in ("jsonl", "csv", "parquet"):
        nextbatch("export", name, "--out", f"out.{form}", "--include", "content", "--no-wait")
        nextbatch("add", copy := f"{name}-{form}", f"out.{form}", "--lexical")
        assert [row["text"] for row in nextbatch.export(copy, "--include=content", "--no-wait").values()] == [
            text for text, _ in AWKWARD
        ]
        assert nextbatch.labels(copy) == wanted

    nextbatch("export", name, "--out", "out.conll", "--no-wait")
    write("texts.jsonl", ({"text": text} for text, _ in AWKWARD))
    nextbatch("add", bare := f"{name}-bare", "texts.jsonl", "--lexical", "--task", "spans")
    nextbatch("label", bare, "out.conll", "--force")
    assert nextbatch.labels(bare) == wanted | {"3": wanted["3"][:1]}


def test_a_sheet_is_answered_in_brackets_even_after_a_spreadsheet_has_changed_its_line_ends(nextbatch, pool):
    assert (
        "[Rome](LOC)" in nextbatch("next", pool.name, "--size=30", "--strategy=random", "--out=b.csv").stdout
    )
    with open("b.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["label"] = text = row["text"]
        for one in reversed(BY_ID[row["id"]]):
            start, end, said = one["start"], one["end"], row["label"]
            row["label"] = f"{said[:start]}[{text[start:end]}]({one['label']}){said[end:]}"
    with open("b.csv", "w", encoding="utf-8", newline="") as file:
        (sheet := csv.DictWriter(file, list(rows[0]))).writeheader()
        sheet.writerows({name: cell.replace("\r\n", "\n") for name, cell in row.items()} for row in rows)
    nextbatch("label", pool.name, "b.csv")
    assert nextbatch.labels(pool.name) == BY_ID


@pytest.mark.parametrize("new", ["Dear Ada wrote to us", "  Dear\nAda wrote to us"])
def test_an_older_export_never_marks_other_words_of_a_text_that_was_spaced_anew(client, name, new):
    pool = client.create_pool(name, task="spans", features={"text": "lexical"})
    text, spans = marked("  Dear\r\nAda wrote to us", PER="Ada")
    pool.add([{"id": "a", "text": text, "label": spans}])
    for path in (Path("old.jsonl"), Path("old.csv")):
        pool.export_to(path, include=["content"], wait=False)
    pool.add([{"id": "a", "text": new}], replace=True)
    with pytest.raises(Error, match="'Ada' in the sheet"):
        pool.label(Path("old.csv"))
    pool.label(Path("old.jsonl"))
    assert pool.item("a").label == marked(new, PER="Ada")[1]


def test_a_corrected_export_counts_in_the_items_text_after_a_spreadsheet_has_saved_it(client, name):
    pool = client.create_pool(name, task="spans", features={"text": "lexical"})
    text, spans = marked("'=Dear\r\nAda wrote", PER="Ada")
    pool.add([{"id": "a", "text": text, "label": spans}])
    pool.export_to(path := Path("out.csv"), include=["content"], wait=False)
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"PER", b"NAME"))
    pool.label(path)
    assert pool.item("a").label == marked(text, NAME="Ada")[1]


def test_a_sheet_of_json_lines_and_pairs_are_answered_too(nextbatch, pool):
    nextbatch("label", pool.name, "0=😀 [Ada](PER) flew to [Rome](LOC) on day 0", "2=[]")
    assert "brackets" in nextbatch.error("label", pool.name, "1=PER", code=2)
    nextbatch("next", pool.name, "--size=28", "--strategy=random", "--out=b.jsonl")
    rows = list(map(json.loads, Path("b.jsonl").read_bytes().splitlines()))
    nextbatch("label", pool.name, write("b.jsonl", (row | {"label": TRUTH[row["text"]]} for row in rows)))
    assert nextbatch.labels(pool.name) == BY_ID


def test_a_file_is_refused_whole_if_one_span_is_out_of_range_or_in_another_text(nextbatch, pool):
    good, text = {"id": "0", "spans": BY_ID["0"]}, list(TRUTH)[3]
    for command in ("label", "predictions"):
        write("a.jsonl", [good, {"id": "3", "spans": [span(2, 99, "PER")]}])
        assert "Item '3' has a span" in nextbatch.error(command, pool.name, "a.jsonl")
        write("a.jsonl", [good, {"id": "3", "text": text.replace("😀", "?"), "spans": BY_ID["3"]}])
        assert "another text than that of item '3'" in nextbatch.error(command, pool.name, "a.jsonl")
    assert (nextbatch.labels(pool.name), list(pool.sources())) == ({}, [])
    text, spans = marked(list(TRUTH)[1].replace("\r\n", " "), PER="Grace Hopper", LOC="Rome")
    nextbatch("predictions", pool.name, write("rule.jsonl", [{"text": text, "ents": spans}]))
    assert [one.label for one in pool.item(1).predictions] == [BY_ID["1"]]


def test_an_llm_quotes_phrases_and_they_become_predicted_spans(pool):
    def quoting(text):
        return [
            {"text": text[one["start"] : one["end"]], "class": one["label"].lower()} for one in TRUTH[text]
        ]

    pool.update(classes=["PER", "LOC"])
    with Llm(answering(quoting)) as llm:
        assert pool.ask(llm.url, "m", budget=6).unusable == 0
    said = {at: one.label for at in BY_ID for one in pool.item(at).predictions}
    assert len(said) == 6 and said.items() <= BY_ID.items()


def test_a_quoted_phrase_is_found_in_order_and_as_a_whole_word():
    found = located([("Al", "A"), ("Al", "B"), ("nowhere", "A"), ("京", "C")], "Also Al, Al 東京")
    assert found == [span(5, 7, "A"), span(9, 11, "B"), span(13, 14, "C")]


@slow.MANY
def test_simulate_pays_by_the_word_and_ends_with_every_span_right(offline):
    write("in.jsonl", ({"text": text, "spans": spans} for text, spans in TRUTH.items()))
    ended = run("simulate", "in.jsonl", "--lexical", "--size=80", "--repeats=1", "--json")
    assert ended.returncode == 0, ended.stderr
    auto, random = json.loads(ended.stdout)["curves"]
    assert auto["labels"] == random["labels"] == [80, 160, 240]
    assert 0.5 < auto["accuracy"][0] <= auto["accuracy"][-1] == random["accuracy"][-1] == 1
    assert list(read_rows("simulation.csv")[0])[:3] == ["strategy", "words", "f1"]


def test_long_texts_do_not_take_the_places_of_an_llm_s_examples(nextbatch, client, name):
    pool = client.create_pool(name, task="spans", features={"text": "lexical"})
    texts = ["Ada " + "wrote " * 100, "Ada wrote", "Who wrote?"]
    pool.add(texts)
    pool.label({at: [span(0, 3, "PER")] for at in (0, 1)})
    with Llm(lambda body: (200, {}, completion('{"label": []}')[2] | {"usage": None})) as llm:
        said = nextbatch("ask", name, "--endpoint", llm.url, "--model=m", "--budget=3", "--examples=1")
    [asked] = [body["messages"] for body in llm.bodies if text_of(body) == texts[2]]
    assert asked[1]["content"] == '{"text": "Ada wrote"}' and "tokens" not in said.output


def test_the_first_row_shows_the_words_that_its_spans_mark(nextbatch, name):
    write("in.jsonl", [{"text": "To Rome", "spans": [span(3, 7, "LOC")]}])
    assert "[Rome](LOC)" in nextbatch("add", name, "in.jsonl", "--lexical", "--dry-run").stdout
