"""Made-up files as other tools write them, in inputs/, through the command."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.nextbatch.cli.files import photo, read_rows, write_rows
from tests.support.servers import until

INPUTS = Path(__file__).with_name("inputs")
TEXTS = (INPUTS / "label-studio-task-ids/plain.csv").read_text().splitlines()[1:]
TOPICS = ["shipping", "billing", "bug", "billing", "shipping", "bug", "billing", "shipping"]


class Case:
    def __init__(self, nextbatch, client, name):
        self.run, self.name, self.pool = nextbatch, name, client.pool(name)

    def add(self, file, *options, code=0):
        return self.run("add", self.name, INPUTS / file, "--lexical", *options, code=code).output

    def label(self, file, *options, code=0):
        return self.run("label", self.name, INPUTS / file, *options, code=code).output

    def __getattr__(self, field):
        return [getattr(item, field.removesuffix("s")) for item in self.pool.items()]


@pytest.fixture
def case(nextbatch, client, name):
    return Case(nextbatch, client, name)


def test_label_studios_task_ids_are_not_the_pools(case):
    case.add("label-studio-task-ids/plain.csv")
    assert "matched by text" in case.label("label-studio-task-ids/ls-text.json")
    assert case.labels == [*TOPICS[:5], None, None, None]


def test_images_uploaded_to_label_studio_are_matched_by_name(case):
    case.add("label-studio-uploaded-images/photos")
    case.label("label-studio-uploaded-images/ls-img.json")
    assert dict(zip(case.ids, case.labels, strict=True)) == {
        "img_0.png": "cat",
        "img_1.png": "dog",
        "img_2.png": "cat",
    }
    photo("more/other/img_1.png", "red")
    case.add(Path("more").resolve())
    assert "both have its image's name" in case.label("label-studio-uploaded-images/ls-img.json", code=1)


def test_only_rows_that_prodigy_accepted_are_labels(case):
    assert '"answer" is not "accept" were left out: 5' in case.add("prodigy-rejects/prodigy-binary.jsonl")
    assert case.labels == [None, "BILLING", None, "BILLING", None, None, "BILLING", None]


def test_prodigys_rows_are_matched_to_a_pool_by_their_texts(case):
    case.add("label-studio-task-ids/plain.csv")
    case.label("prodigy-rejects/prodigy-binary.jsonl")
    assert case.labels == [None, "BILLING", None, "BILLING", None, None, "BILLING", None]


def test_a_parquet_file_that_says_that_minus_one_is_no_label_is_believed(case):
    case.add("minus-one-unlabelled/hf-test.parquet")
    assert (case.texts, case.labels) == (TEXTS, [None] * 8)


def test_minus_one_is_otherwise_pointed_out(case):
    assert "--missing-values" in case.add("minus-one-unlabelled/minus.npz", "--dry-run")
    case.add("minus-one-unlabelled/minus.npz", "--missing-values=-1")
    assert case.labels == ["0", "1", None, None, None, None]


@pytest.mark.parametrize(
    ("file", "options", "labels"),
    [
        ("na-label/r-na.csv", "--missing-values NA", [*TOPICS[:3], *[None] * 5]),
        ("na-label/strnan.npz", "--missing-values NA", ["cat", "dog", *[None] * 4]),
        ("multi-hot-labels/multihot.jsonl", "--multi-label", [["0"], ["1"], ["2"], ["0", "1"]] * 2),
        (
            "multi-hot-labels/onehot.csv",
            "--multi-label --label-column shipping,billing,bug",
            [[topic] for topic in TOPICS],
        ),
        ("multi-hot-labels/onehot.csv", "--label-column shipping,billing,bug", TOPICS),
        (
            "doccano-empty-list/doccano-multi.jsonl",
            "--multi-label --missing-values []",
            [["shipping"], ["billing"], ["bug"], *[None] * 5],
        ),
        ("folder-labels/fo", "--folder-labels", [None, None, "cat", "cat", "dog", "dog"]),
        ("folder-labels/nested", "--folder-labels", ["cat", "cat", "dog", "dog"]),
        ("folder-labels/splits", "--folder-labels", [None] * 4),
        ("zip-windows-names/win-gbk.zip", "--folder-labels --encoding gbk", ["狗", "猫"]),
        ("zip-windows-names/win-cp949.zip", "--folder-labels --encoding cp949", ["강아지", "고양이"]),
        ("text-folder/docs", "--folder-labels", ["billing", "billing", "bug", "shipping"]),
        ("argilla-records/argilla-list.json", "--text-column fields.text", TOPICS),
        ("tsv-quote-swallows-rows/quote.tsv", "", TOPICS),
        ("formats-refused/sparse.npz", "", [None] * 8),
    ],
)
def test_labels_are_read_as_they_were_meant(case, file, options, labels):
    said = case.add(file, *options.split())
    assert case.labels == labels
    names = Counter(
        name for label in labels if label for name in ([label] if isinstance(label, str) else label)
    )
    assert all(f"{name} ({count})" in said for name, count in names.items())


def test_empty_lists_are_pointed_out(case):
    said = case.add("doccano-empty-list/doccano-multi.jsonl", "--multi-label")
    assert 'with no class: 5. If nobody has seen them, name "[]" in --missing-values' in said


@pytest.mark.parametrize("file", ["brackets.csv", "doccano-hash.csv"])
def test_lists_in_brackets_or_with_hashes_give_their_classes(case, file):
    case.add(f"bracket-and-hash-lists/{file}", "--multi-label")
    assert sorted(case.pool.info().classes) == ["billing", "bug", "shipping", "urgent"]
    assert case.labels[1] == ["billing", "urgent"]


def test_a_known_class_is_not_split_in_a_sheet_or_a_pair(case):
    case.add("class-with-comma/comma.jsonl", "--multi-label")
    case.label("class-with-comma/comma-sheet.csv")
    case.run("label", case.name, "k7=food,  drink, Travel")
    assert case.labels[6:] == [["Food, drink"], ["Food, drink", "Travel"]]


def test_classes_that_a_spreadsheet_rewrote_are_restored_or_refused(case):
    case.add("classes-rewritten-by-spreadsheet/codes-items.jsonl")
    said = case.label("classes-rewritten-by-spreadsheet/codes-saved-by-libreoffice.xlsx", code=1)
    assert 'Row 4, column "label": a spreadsheet saves each of the classes "1.1", "1.10"' in said
    assert case.labels[8:] == [None] * 8
    case.label("classes-rewritten-by-spreadsheet/codes-as-typed.csv")
    assert case.labels[8:] == case.labels[:8]


def test_names_in_a_zip_that_would_be_garbled_ask_for_the_encoding(case):
    assert "--encoding" in case.add("zip-windows-names/win-gbk.zip", code=1)


@pytest.mark.parametrize(
    ("file", "texts"),
    [
        ("no-header-first-row-lost/short.csv", None),
        ("no-header-first-row-lost/question.tsv", TEXTS),
        (
            "no-header-first-row-lost/pipes2.csv",
            [f"{text} | {paper}" for text, paper in zip(TEXTS, ["Help Desk", "Daily Post"] * 4, strict=True)],
        ),
        ("parquet-timestamps-500/ns.parquet", TEXTS),
        ("formats-refused/texts.csv.gz", TEXTS),
        ("argilla-records/argilla-list.json", TEXTS),
    ],
)
def test_every_text_arrives_whole(case, file, texts):
    case.add(file)
    assert case.texts == (texts or (INPUTS / file).read_text().splitlines())


def test_empty_texts_are_counted_and_get_no_confident_suggestion(case):
    assert "empty, and so cannot be learnt from: 20" in case.add("empty-texts/gaps.csv")
    empty = {item.id for item in case.pool.items() if not item.text}
    assert max(row.confidence or 0 for row in case.pool.export() if row.id in empty) < 0.8


def test_formulas_without_values_are_counted_as_empty(case):
    assert "learnt from: 8. A formula" in case.add("empty-texts/formula.xlsx")


def test_images_that_a_table_names_are_sent_with_it(case):
    assert "photos/img_0.png" in case.add("image-paths-in-table/paths.csv", code=1)
    Path("set").mkdir()
    rows = read_rows(shutil.copy(INPUTS / "image-paths-in-table/paths.csv", "set"))
    for number, row in enumerate(rows):
        photo(Path("set", row["image"]), (8 * number, 0, 0))
    case.add(Path("set/paths.csv").resolve())
    assert (case.ids, case.labels[:4]) == ([row["image"] for row in rows], TOPICS[:4])
    assert case.pool.image(rows[3]["image"]).content == Path("set", rows[3]["image"]).read_bytes()


def test_only_images_in_the_named_folders_are_sent_and_the_server_opens_no_path(case, host, tmp_path_factory):
    photo(outside := tmp_path_factory.mktemp("elsewhere") / "a.png", "red")
    write_rows(table := Path("paths.csv").resolve(), [{"id": "a", "file": outside}])
    assert "--image-folder" in case.add(table, code=1)
    job = host.api.job(f"{host.api.new_pool()}/items", files={"file": ("a.csv", table.read_bytes())})
    assert (job["error"]["field"], "did not come with" in job["error"]["detail"]) == ("table", True)
    case.add(table, "--image-folder", outside.parent)
    assert case.pool.image("a").content == outside.read_bytes()


def test_deep_images_show_on_the_picture_page(case):
    case.add("tiff-batch-page/deep")
    case.run("next", case.name, "--out", "b.csv")
    rows = read_rows("b.csv")
    page = Path(rows[0]["image"]).with_name("index.html").read_text()
    assert page.count("<img ") == len(rows) == 5
    for row in rows:
        with Image.open(row["image"]) as image:
            assert (image.format in ("JPEG", "PNG"), image.mode in ("L", "RGB")) == (True, True)
            assert np.ptp(np.asarray(image)) > 30, row["id"]
        assert f'src="{Path(row["image"]).name}"' in page


def test_a_sheet_saved_as_ods_finds_its_items(case):
    case.add("formats-refused/ids.jsonl")
    case.label("formats-refused/filled.ods", "--force")
    assert case.labels == [f"c{number}" for number in range(27)]


@pytest.mark.parametrize(
    ("file", "name_"),
    [
        ("formats-refused/tiny.arff", "ARFF"),
        ("fasttext-svmlight-spaces/fasttext.txt", "fastText"),
        ("fasttext-svmlight-spaces/svm.txt", "SVMlight"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(case, file, name_):
    assert name_ in case.add(file, code=1)


def test_a_table_of_numbers_gives_annotators_its_cells_to_read(case, receiver):
    case.add("fasttext-svmlight-spaces/space.txt", "--label-column", "column_4")
    assert case.labels == ["0", "1"] * 6
    case.pool.add_webhook(receiver.url, events=["batch.ready"])
    case.run("next", case.name, "--strategy", "review", "--size", 12, "--out", "b.csv")
    assert "column_3" in str(until(lambda: receiver.events("batch.ready")))
    shown = {row["id"]: json.loads(row["data"]) for row in read_rows("b.csv")}
    assert shown["1"] == case.pool.item("1").data == {"column_1": 1.37, "column_2": None, "column_3": 7.5}
