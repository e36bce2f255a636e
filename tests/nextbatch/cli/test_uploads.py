from pathlib import Path

from tests.nextbatch.cli.files import photo, read_rows, write_points, write_rows
from tests.workers.encoders.test_text import exported


def test_a_folder_s_images_can_be_seen_from_the_sheet(nextbatch, name):
    photo("photos/cats/one.JPG", "red")
    photo("photos/dogs/één.png", "blue")
    photo("photos/<script> #1.png", "green")
    photo("photos/.thumbnails/hidden.png", "black")
    Path("photos/notes.txt").write_text("not an image")
    Path("photos/cats/circle").symlink_to("..")
    assert "notes.txt" in nextbatch("add", name, "photos", "--folder-labels").stderr
    assert nextbatch.labels(name) == {"cats/one.JPG": "cats", "dogs/één.png": "dogs"}
    assert nextbatch.json("add", name, "photos")["added"] == 0

    Path("work").mkdir()
    nextbatch("next", name, "--out", "work/batch.csv")
    (row,) = read_rows("work/batch.csv")
    image = Path("work", row["image"])
    assert image.read_bytes() == Path("photos", row["id"]).read_bytes()
    page = image.with_name("index.html").read_text()
    assert f'src="{image.name}"' in page
    assert "<script>" not in page


def test_a_first_file_that_fails_leaves_no_pool_and_names_the_option(nextbatch, name):
    write_points("points.csv", 9)
    assert '--id-column names "id_column"' in nextbatch.error(
        "add", name, "points.csv", "--id-column", "id_column"
    )
    nextbatch.error("status", name, code=5)
    nextbatch("add", name, "points.csv")
    nextbatch.error("add", name, "points.csv", "--id-column", "nope")
    assert "one label" in nextbatch.error("add", name, "points.csv", "--multi-label")
    assert nextbatch.json("status", name)["counts"]["items"] == 9


def test_file_options_reach_the_server(nextbatch, name):
    rows = [{"nr": n, "Frage": f"Wie groß ist Nummer {n}?", "Art": "Größe", "x": 1} for n in range(5)]
    write_rows(file := 'fragen "ü".csv', rows, "cp1252", delimiter=";")
    options = "--id-column nr --text-column Frage --label-column Art --ignore-columns x --encoding cp1252"
    read = nextbatch.json("add", name, file, "--lexical", "--month-first", *options.split())["file"]
    assert read["columns"] == {"nr": "id", "Frage": "text", "Art": "label", "x": "ignored"}
    assert nextbatch.json("status", name)["features"]["text"] == "lexical"
    assert set(nextbatch.labels(name).values()) == {"Größe"}


def test_a_folder_without_images_is_refused_before_a_pool_is_made(nextbatch, name):
    Path("tables").mkdir()
    write_points("tables/points.csv", 3)
    assert "points.csv" in nextbatch.error("add", name, "tables")
    nextbatch.error("status", name, code=5)


def test_a_pool_names_its_models_and_status_shows_them(nextbatch, name):
    Path("mine").mkdir()
    exported(Path("mine"))
    Path("texts.csv").write_text("text\nMy card is late\nWhere is the branch\n")
    nextbatch("add", name, "texts.csv", "--text-model", "mine", "--text-prompt", "query: ", "--classic")
    assert f"{Path('mine').resolve()}, with the prompt 'query: '" in nextbatch("status", name).stdout
    assert nextbatch.json("status", name)["features"]["image"] == "classic"


def test_a_sheet_s_copies_of_images_are_not_added_with_their_folder(nextbatch, name):
    photo("a.png", "red")
    photo("batch-images/mine.png", "blue")
    assert "zip" not in nextbatch("add", name, ".", "--classic").stdout
    nextbatch("next", name, "--out", "batch.csv")
    again = nextbatch.json("add", name, ".")
    assert (again["added"], again["unchanged"]) == (0, 2)
