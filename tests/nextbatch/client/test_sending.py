import io
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as npst
from scipy import sparse

from nextbatch import BadArgument, Invalid
from nextbatch.client import arrays, sending
from nextbatch.schemas.items import NewItem
from tests.nextbatch.cli.files import photo, write_rows

VECTORS = np.random.default_rng(0).normal(size=(4, 3))


def labels_of(pool):
    return {item.id: item.label for item in pool.items()}


def test_an_array_goes_with_its_ids_and_labels(pool):
    stored = pool.add(VECTORS, ids=["007", 7, np.int64(8), "é"], labels=["cat", None, 1.0, float("nan")])
    assert stored.file.format == "npz"
    assert labels_of(pool) == {"007": "cat", "7": None, "8": "1", "é": None}
    assert (
        pool.add([{"id": "007", "vector": VECTORS[0]}, NewItem(id="7", vector=list(VECTORS[1]))]).unchanged
        == 2
    )
    pool.label(dict(zip(np.array([7, 8]), np.array([2, 3]), strict=True)))
    assert labels_of(pool) == {"007": "cat", "7": "2", "8": "3", "é": None}


@pytest.mark.parametrize("width", [3, 100_000])
def test_a_sparse_matrix_is_learnt_from(pool, width):
    rows = np.arange(40)
    columns = np.concatenate([rows % 2, 2 + rows * 997 % (width - 2)])
    matrix = sparse.coo_array((np.ones(80), (np.tile(rows, 2), columns)), (40, width))
    assert pool.add(matrix, labels=["even", "odd"] * 3 + [None] * 34).added == 40
    assert [row.label for row in pool.export()] == ["even", "odd"] * 20
    assert pool.add(matrix.tocsc(), ids=rows).unchanged == 40


def test_arrays_by_name_are_views(client, name):
    pool = client.create_pool(name, multi_label=True)
    pool.add({"colour": VECTORS, "size": np.arange(4)}, labels=[["a, b", "c"], [], None, ["it's"]])
    assert pool.info().views == {"colour": 3, "size": 1}
    assert labels_of(pool) == {"0": ["a, b", "c"], "1": [], "2": None, "3": ["it's"]}


@settings(derandomize=True, deadline=None)
@given(npst.arrays(npst.floating_dtypes() | npst.integer_dtypes(), npst.array_shapes()))
def test_any_layout_of_an_array_arrives_as_it_is(array):
    for view in (array, array.T, array[::-2]):
        sent = np.load(io.BytesIO(b"".join(arrays.source_of(view, None, None).blocks())))
        np.testing.assert_array_equal(sent["vector"], view, strict=True)


def test_an_array_is_not_copied_whole():
    array = np.zeros((128, 2**17), np.float32).T
    tracemalloc.start()
    sent = sum(map(len, arrays.source_of(array, None, None).blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sent >= array.nbytes > 8 * peak


def test_texts_tables_and_files_of_labels(pool):
    assert pool.add(["the card was declined", "where is my parcel"]).added == 2
    table = pa.table({"id": ["x"], "text": ["the parcel is late"], 'a, "b"': [1]})
    assert pool.add(table, ignore_columns=['a, "b"']).file.columns['a, "b"'] == "ignored"
    write_rows("labels.csv", [{"id": "0", "label": "card"}])
    pool.label("labels.csv", annotator="one")
    pool.label(pa.table({"id": ["1"], "answer": ["parcel"]}), label_column="answer")
    pool.label([{"id": "x", "label": "parcel", "annotator": "own"}], annotator="other")
    assert labels_of(pool) == {"0": "card", "1": "parcel", "x": "parcel"}
    assert [pool.item(one).votes[0].annotator for one in (0, 1, "x")] == ["one", None, "own"]


def test_items_too_many_for_a_body_arrive_the_same_as_a_file(pool, monkeypatch):
    items = [
        {"id": f"0{n}", "vector": VECTORS[n], "text": "é", "data": {"n": [n]}, "label": "1.0"}
        for n in range(4)
    ]
    monkeypatch.setattr(sending, "LARGEST_BODY", 10)
    assert pool.add(items).file.format == "jsonl"
    monkeypatch.undo()
    assert [(item.id, item.text, item.data, item.label) for item in pool.items()] == [
        (item["id"], item["text"], item["data"], item["label"]) for item in items
    ]


@pytest.mark.parametrize(
    ("items", "options", "cause"),
    [
        (VECTORS, {"ids": [1, 2]}, "each of the 4"),
        (np.array([1j]), {}, "real numbers"),
        (np.ma.masked_less(VECTORS, 0), {}, "masked"),
        ({"id": "1", "text": "one"}, {}, "list of items"),
        ([3], {}, "must be a dict"),
        ([{"text": "one"}], {"ids": [1]}, "go with arrays"),
        ([{"data": object()}], {}, "cannot hold"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_the_cause(pool, items, options, cause):
    with pytest.raises(BadArgument, match=cause):
        pool.add(items, **options)


def test_a_misspelt_option_is_named(pool):
    with pytest.raises(Invalid) as raised:
        pool.add(VECTORS, replce=True)
    assert raised.value.field == "replce"


def test_masked_labels_are_no_labels_bytes_are_text_and_a_dict_is_refused(pool):
    with pytest.raises(BadArgument, match="in the order of the items"):
        pool.add(np.eye(2), labels={"a": "cat", "b": "dog"})
    pool.add(np.eye(2), ids=np.array([b"a", b"b"], object), labels=np.ma.array([3, 4], mask=[False, True]))
    assert {item.id: item.label for item in pool.items()} == {"a": "3", "b": None}


def test_a_vote_whose_annotator_is_none_names_none(pool):
    pool.add(VECTORS)
    votes = [{"id": 0, "label": "a", "annotator": who} for who in (None, "bo")]
    pool.label(votes, annotator="ann")
    assert {vote.annotator for vote in pool.item(0).votes} == {"ann", "bo"}


def test_a_table_s_images_are_sent_once_however_often_the_result_is_asked_for(pool):
    pool.update(features={"image": "classic"})
    for colour in ("red", "blue"):
        photo(f"{colour}.png", colour)
    write_rows("table.csv", [{"image": "red.png"}, {"image": "blue.png"}])
    upload = pool.add.start("table.csv")
    assert upload.result().added == upload.result().added == upload.job.result.added == 2
    assert len(list(pool.jobs(kind="upload"))) == 2
