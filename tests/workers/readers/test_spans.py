"""Files of spans, in the shapes that their writers give them."""

import csv
import io
import json
from functools import partial
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from schemas.files import PredictionFileOptions
from schemas.problem import Refusal
from service.base.markup import realigned
from service.base.tags import tagged
from service.tasks import SPANS
from tests.support.marked import marked, marked_texts, phrases, span
from workers.readers import Target, read_predictions
from workers.readers.table import CHUNK_ROWS

TEXT, BOTH = marked(" 😀 Ada left\r\nNew York ", PER="Ada", LOC="New York")
TRIPLES = [list(one.values()) for one in BOTH]
QUOTED = [one | {"text": TEXT[one["start"] : one["end"]]} for one in BOTH]
REGIONS = [
    {"start": one["start"], "end": one["end"], "text": one["text"], "labels": [one["label"]]}
    for one in QUOTED
]
RESULT = [{"from_name": "ner", "to_name": "text", "type": "labels", "value": one} for one in REGIONS]
TOKENS = [{"id": 0, "start": 1, "end": 2, "tag": "SYM"}]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


OF_STUDIO = lines({"id": 1, "data": {"text": TEXT}, "annotations": [{"result": RESULT}]})


@pytest.fixture
def read(items):
    return partial(items, name="a.jsonl", task="spans")


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "label": BOTH},
        {"text": TEXT, "label": "travel", "spans": BOTH, "embedding": [1, 2], "image": "a.png"},
        [TEXT, {"entities": TRIPLES}],
        {"text": TEXT, "ents": BOTH, "spans": {}, "sents": [{"start": 0, "end": 9}], "tokens": TOKENS},
        {"text": TEXT, "ents": [], "spans": {"sc": [one | {"kb_id": ""} for one in BOTH]}},
        {"id": 4, "text": TEXT, "label": TRIPLES, "Comments": []},
        {"id": 4, "data": TEXT, "label": TRIPLES},
        {"text": TEXT, "entities": [{"start_offset": a, "end_offset": b, "label": c} for a, b, c in TRIPLES]},
        {"text": TEXT, "spans": QUOTED, "tokens": TOKENS, "answer": "accept", "_view_id": "ner_manual"},
        {"id": 1, "text": TEXT, "ner": REGIONS, "annotator": 1, "annotation_id": 1, "lead_time": 2},
        {"id": 1, "data": {"body": TEXT}, "annotations": [{"id": 1, "completed_by": 1, "result": RESULT}]},
        {"text": TEXT, "label": "😀 [Ada](PER) left [New York](LOC)"},
    ],
)
def test_each_tools_row_gives_the_same_text_and_spans(read, votes, row):
    found = read(lines(row))
    assert (found.texts, found.labels or [vote.label for vote in found.votes]) == ([TEXT], [BOTH])
    assert found.chunks[0].images is None and not found.chunks[0].views and "SYM" not in str(found.data)
    assert [vote.label for vote in votes(lines(row), "a.jsonl", task="spans")] == [BOTH]


def test_an_empty_list_is_a_label_and_a_gap_is_none(read):
    content = lines({"text": "a", "spans": []}, {"text": "b"}, {"text": TEXT, "spans": BOTH})
    assert read(content).labels == [[], None, BOTH] and "missing_values" in read(content).notes
    assert read(content, missing_values=["[]"]).labels == [None, None, BOTH]
    wrapped = json.dumps({"classes": ["PER"], "annotations": [[TEXT, {"entities": TRIPLES}]]}, indent=1)
    assert read(wrapped, name="a.json").labels == [BOTH]


def test_offsets_that_seem_shifted_get_a_note(read):
    assert (
        '2, such as "da " in row 1' in read(lines([TEXT, {"entities": [[4, 7, "A"], [14, 21, "B"]]}])).notes
    )
    assert (
        "cut a word"
        not in read(lines([TEXT, {"entities": TRIPLES}], ["東京に", {"entities": [[0, 2, "A"]]}])).notes
    )


def test_only_prodigys_accepted_answers_on_whole_texts_are_labels(read):
    manual = {"text": TEXT, "_view_id": "ner_manual", "answer": "accept"}
    found = read(
        lines(
            manual,
            manual | {"spans": [BOTH[0], BOTH[1] | {"answer": "reject"}]},
            manual | {"spans": BOTH, "answer": "ignore"},
            manual | {"spans": BOTH[:1], "_view_id": "ner"},
        )
    )
    assert found.labels == [[], BOTH[:1], None, None] and "Answers to one span" in found.notes


def test_label_studios_export_gives_empty_annotations_skips_and_predictions(stored, votes):
    annotations = [[{"result": []}], [{"result": RESULT}], [{"result": [], "was_cancelled": True}], []]
    tasks = [{"id": at, "data": {"text": TEXT}, "annotations": one} for at, one in enumerate(annotations)]
    found = votes(json.dumps(tasks), "a.json", task="spans")
    assert [(vote.kind, vote.label) for vote in found] == [("label", []), ("label", BOTH), ("skip", None)]
    tasks[3]["predictions"] = [
        {"result": RESULT, "score": 0.5},
        {"result": [], "model_version": "nextbatch-1"},
    ]
    [said] = read_predictions(
        stored(json.dumps(tasks)), "a.json", "m", PredictionFileOptions(), Target(SPANS)
    )[1]
    assert (said.labels, said.confidence.tolist()) == ([BOTH], [0.5])


WORDS = ["Ada", "Byron", "Bob", "left", "#", "Rome"]
SCHEMES = {
    "IOB1": "I-PER I-PER B-PER O O I-LOC",
    "IOB2": "B-PER I-PER B-PER O O B-LOC",
    "BIOES": "B-PER E-PER S-PER O O S-LOC",
    "BILOU": "B-PER L-PER U-PER O O U-LOC",
}
SENTENCE = marked(" ".join(WORDS), PER="Ada Byron", LOC="Rome")
SENTENCE[1].insert(1, span(10, 13, "PER"))


@pytest.mark.parametrize("tags", SCHEMES.values(), ids=SCHEMES)
@pytest.mark.parametrize(
    ("before", "line"),
    [
        ("", "{word}\t{tag}\n"),
        ("-DOCSTART- -X- -X- O\r\n\r\n", "{word} NNP B-NP {tag}\r\n"),
        ("# a remark\n", "{number}\t{word}\t{tag}\tO\n"),
        ("\ufeff", "{tag}  {word} \n"),
        ("tag;word\n", "{tag};{word}\n"),
    ],
)
def test_conll_in_every_scheme_and_layout(read, tags, before, line):
    pairs = enumerate(zip(WORDS, tags.split(), strict=True), 1)
    block = "".join(line.format(number=number, word=word, tag=tag) for number, (word, tag) in pairs)
    found = read(f"{before}{block} \n\n{block.rstrip()}", name="train.txt")
    assert list(zip(found.texts, found.labels, strict=True)) == [SENTENCE] * 2


def test_conll_keeps_the_id_and_text_in_its_comments_and_names_a_bad_line(read):
    found = read("# sent_id = s1\n# text = In Rome.\nIn O\nRome B-LOC\n. O\n", name="a.iob2")
    assert (found.ids, found.texts, found.labels) == (["s1"], ["In Rome."], [[span(3, 7, "LOC")]])
    with pytest.raises(Refusal, match='Line 10, "Rome LOC"'):
        read("a O\n" * 9 + "Rome LOC\n", name="a.conll")


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(marked_texts().filter(lambda one: one[0].strip()), min_size=1, max_size=3))
def test_what_is_written_as_conll_or_json_lines_is_read_back(read, examples):
    found = read(lines(*({"text": text, "label": spans} for text, spans in examples)))
    assert list(zip(found.texts, found.labels, strict=True)) == examples
    blocks = ("".join(f"{token}\t{tag}\n" for token, tag in tagged(*one)) for one in examples)
    found = read("\n".join(blocks), name="a.conll")
    assert list(map(phrases, found.texts, found.labels)) == [phrases(*one) for one in examples]


def test_conll_goes_back_onto_a_text_that_holds_byte_order_marks(read):
    text, spans = marked("\ufeffHi \ufeff Ada", PER="Ada")
    found = read("".join(f"{token}\t{tag}\n" for token, tag in tagged(text, spans)), name="a.conll")
    assert realigned(found.labels[0], found.texts[0], text) == spans


def test_lists_of_tokens_and_numbered_tags_need_the_files_names_for_them(read):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    table = pa.table({"tokens": [WORDS], "ner_tags": [list(map(names.index, SCHEMES["IOB2"].split()))]})
    about = {"info": {"features": {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), file := io.BytesIO())
    found = read(file, name="a.parquet")
    assert (*found.texts, *found.labels) == SENTENCE
    with pytest.raises(Refusal, match="the tags are numbers"):
        read(lines(*table.to_pylist()))


def test_a_folders_texts_are_kept_to_the_character(read):
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("a.txt", "b.txt"):
            archive.writestr(name, TEXT)
    assert read(file, name="a.zip").texts == [TEXT] * 2


@pytest.mark.parametrize(
    "content",
    [
        lines({"text": TEXT, "spans": BOTH}),
        lines({"text": TEXT, "label": TRIPLES}),
        OF_STUDIO,
        "In O\nRome B-LOC\n\nHello O\n",
    ],
)
def test_spans_for_a_pool_of_classes_are_refused_for_its_task(items, votes, content):
    for reader in (items, votes):
        with pytest.raises(Refusal, match="holds spans") as refusal:
            reader(content, "a")
        assert refusal.value.problem.field == "task"


TAGGED = [f"w{at}\t{tag}\n" for at, tag in enumerate(["O", "B-neg", "B-pos"] * 4)]


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        (lines({"text": "a", "label": ["401", "250", "428"]}), {"multi_label": True}, ["401", "250", "428"]),
        (lines({"text": "a", "label": [1, 2, "other"]}), {"multi_label": True}, ["1", "2", "other"]),
        (lines({"text": "a", "entities": ["2019", "2020", "Paris"]}), {}, None),
        (lines({"text": TEXT, "entities": BOTH}), {"multi_label": True}, None),
        (lines({"text": TEXT, "entities": BOTH, "embedding": [1, 2]}), {}, None),
        (lines({"sentence": "a b", "tokens": ["a", "b"], "ner_tags": [1, 0], "label": "x"}), {}, "x"),
        ("text,label\na b,[urgent](P1)\n", {}, "[urgent](P1)"),
        ("text\tlabel\n" + "".join(TAGGED), {}, "O"),
        ("text\tlabel\n" + "\n".join(TAGGED), {"text_column": "text"}, "O"),
        (
            "O gato dorme\n\nO cão ladra muito alto\n\nO dia acabou cedo\n\nO fim\n\nE-mail não chegou\n",
            {},
            None,
        ),
        (OF_STUDIO, {"classes": ["x"]}, None),
    ],
)
def test_what_only_resembles_spans_is_read_for_a_pool_of_classes(items, content, options, first):
    found = items(content, "a.txt", **options)
    assert found.texts and (found.labels or [None])[0] == first


def test_a_text_copied_as_it_is_has_no_spans_whatever_its_brackets(votes):
    texts = ["see [the docs](http://example.org)", r"\[x\] in C:\\", "[1, 2]", '{"a": 1} failed']
    rows = ({"id": at, "text": text, "label": text} for at, text in enumerate(texts))
    assert [vote.label for vote in votes(lines(*rows), "a.jsonl", task="spans")] == [[]] * 4


def test_label_studios_annotation_that_marks_nothing_is_a_label_in_every_export(votes):
    flat = {"id": 1, "text": TEXT, "annotator": 1, "annotation_id": 1, "lead_time": 2}
    content = lines(flat | {"ner": REGIONS}, flat | {"id": 2, "annotation_id": 2}, {"id": 3, "text": TEXT})
    assert [vote.label for vote in votes(content, "a.jsonl", task="spans")] == [BOTH, []]
    tasks = ({"id": len(one), "data": {"text": TEXT}, "annotations": one} for one in ([], [{"result": []}]))
    assert [vote.label for vote in votes(lines(*tasks), "a.jsonl", task="spans")] == [[]]


@pytest.mark.parametrize("late", [{"ner": [[0, 3, "PER"]]}, {"tokens": ["Ada"], "ner_tags": ["B-PER"]}])
def test_spans_are_found_however_late_they_begin(read, late):
    found = read(lines(*[{"text": "Nobody"}] * CHUNK_ROWS, {"text": "Ada"} | late))
    assert found.labels[-2:] == [None, [span(0, 3, "PER")]]


def test_tokens_and_tags_are_read_as_a_csv_file_prints_them(read):
    found = read("tokens,ner_tags\n['In' 'Rome'],['O' 'B-LOC']\n\"['a', ',']\",\n", name="a.csv")
    assert (found.texts, found.labels) == (["In Rome", "a ,"], [[span(3, 7, "LOC")], None])


def test_a_region_without_a_label_does_not_stop_label_studios_export(votes):
    bare = RESULT[0] | {"value": {"start": 0, "end": 2, "labels": []}}
    task = {"id": 1, "data": {"text": TEXT}, "annotations": [{"result": [bare, *RESULT]}]}
    assert [vote.label for vote in votes(lines(task), "a.jsonl", task="spans")] == [BOTH]


def test_spans_beside_classes_stay_data_and_classes_alone_are_no_spans(items, read):
    found = items(lines({"text": TEXT, "label": "travel", "spans": BOTH}), "a.jsonl")
    assert (found.labels, found.data) == (["travel"], [{"spans": BOTH}])
    with pytest.raises(Refusal, match="task is classification"):
        read("text,label\nI like it,good\n", name="a.csv")


AWKWARD = [("#id=5", "O"), ('"Ada"', "B-PER"), (",", "O"), ('"', "O"), (";", "O"), ("Rome", "B-LOC")]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_conll_that_was_saved_as_a_table_keeps_its_tokens(read, delimiter, quoting):
    rows = [("word", "tag"), ("# text = Hi, Bob", ""), ("Hi", "O"), (",", "O"), ("Bob", "B-PER"), ("", "")]
    csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows + AWKWARD)
    found = read(file.getvalue(), name="a.csv")
    assert found.texts == ["Hi, Bob", '#id=5 "Ada" , " ; Rome']
    assert found.labels == [[span(4, 7, "PER")], [span(6, 11, "PER"), span(18, 22, "LOC")]]


@pytest.mark.parametrize("gap", "\t ")
def test_a_token_may_look_like_a_comment_or_stand_in_quotes(read, gap):
    found = read("".join(f"{token}{gap}{tag}\n" for token, tag in AWKWARD), name="a.conll")
    assert (found.ids, found.texts) == (None, ['#id=5 "Ada" , " ; Rome'])


@pytest.mark.parametrize("gap", "\t,")
def test_a_column_that_numbers_the_sentences_divides_them(read, gap):
    content = "sentence_id words labels\n0 In O\n0 Rome B-LOC\n0 . O\n1 Ada B-PER\n1 left O\n"
    found = read(content.replace(" ", gap), name="a.csv")
    assert (found.texts, found.labels) == (
        ["In Rome .", "Ada left"],
        [[span(3, 7, "LOC")], [span(0, 3, "PER")]],
    )


def test_prodigys_texts_are_labelled_though_none_has_a_span(read, votes):
    content = lines(*({"text": one, "_view_id": "ner_manual", "answer": one} for one in ("accept", "ignore")))
    assert read(content).labels == [[], None]
    assert [vote.label for vote in votes(content, "a.jsonl", task="spans")] == [[]]
    assert read(content.replace("ner_manual", "choice")).labels is None


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("first", ["Sentence: {}", "{}.0"])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_sentence_may_be_named_on_its_first_token_alone(read, delimiter, first, repeated):
    rows = [("Sentence #", "Word", "POS", "Tag")]
    for number, sentence in enumerate([AWKWARD, [("Hi", "O")], [("Ada", "B-per"), ("left", "O")]], 1):
        rows += [
            (first.format(number) if repeated or not at else "", token, "NN", tag)
            for at, (token, tag) in enumerate(sentence)
        ]
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
    found = read(file.getvalue(), name="ner_dataset.csv")
    assert found.texts == ['#id=5 "Ada" , " ; Rome', "Hi", "Ada left"]
    assert found.labels[1:] == [[], [span(0, 3, "per")]]


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (0, 2, 1, 3), (4, 0, 1, 2, 3)])
def test_a_header_tells_the_columns_of_tokens_and_sentences(read, order):
    rows = [("Sentence #", "Word", "POS", "Tag", "")]
    for at, (token, tag) in enumerate([("Ada", "B-PER"), *[("ran", "O")] * 5] * 2):
        rows.append((f"Sentence: {at // 6}" * (at % 6 == 0), token, "NN", tag, str(at)))
    found = read("".join(",".join(row[at] for at in order) + "\n" for row in rows), name="a.csv")
    assert (found.texts, found.labels) == (["Ada" + " ran" * 5] * 2, [[span(0, 3, "PER")]] * 2)
