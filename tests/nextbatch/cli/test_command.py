"""The installed command, in processes of its own."""

import json
import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from PIL import Image

from nextbatch.cli import file_options
from nextbatch.cli.commands import serve
from schemas import files
from service.outbox import broker
from tests.nextbatch.cli.files import read_rows, write_points
from tests.support import slow
from tests.support.servers import NEXTBATCH

pytestmark = pytest.mark.usefixtures("offline")


def run(*arguments, **settings):
    return subprocess.run([NEXTBATCH, *arguments], env=os.environ | settings, capture_output=True, text=True)


def test_help_loads_no_slow_library():
    script = "import sys; from nextbatch.cli.main import app; "
    script += "app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "requests", "numpy", "sqlalchemy", "rich", "celery", "flask"} & set(loaded)


def test_options_keep_up_with_the_api():
    assert serve.QUEUES == broker.QUEUES
    for group, schema, apart in (
        (file_options.Reading, files.LabelFileOptions, {"annotator", "human_only"}),
        (
            file_options.ItemReading,
            files.ItemFileOptions,
            {"list_images", "prediction_column", "confidence_column"},
        ),
        (file_options.PredictionReading, files.PredictionFileOptions, {"source", "skip_unknown"}),
    ):
        assert {field.name for field in fields(group)} | apart | {
            "replace",
            "dry_run",
        } == schema.model_fields.keys()


@pytest.mark.parametrize(
    ("arguments", "settings", "code", "cause"),
    [
        ("worker --queues select,trian", {}, 2, "trian"),
        ("worker", {}, 1, "NEXTBATCH_BROKER_URL"),
        ("serve --port 0", {"NEXTBATCH_MAX_ITEMS": "many"}, 2, "NEXTBATCH_MAX_ITEMS"),
        (
            "serve --port 0",
            {"NEXTBATCH_DATABASE_URL": "not a URL"},
            2,
            "NEXTBATCH_DATABASE_URL",
        ),
    ],
)
def test_a_host_that_cannot_start_says_why_in_one_line(arguments, settings, code, cause):
    ended = run(*arguments.split(), **settings)
    (line,) = ended.stderr.splitlines()
    assert cause in line
    assert ended.returncode == code


@slow.MANY
def test_simulate_writes_curves_and_touches_no_real_database():
    write_points("points.csv", 200, labelled=True, classes=8)
    arguments = (
        "simulate points.csv --rounds 3 --size 8 --repeats 2 --strategies auto --out curves.png --json"
    )
    ended = run(*arguments.split(), NEXTBATCH_DATABASE_URL="sqlite:///mine.db")
    assert ended.returncode == 0, ended.stderr
    auto, random = json.loads(ended.stdout)["curves"]
    assert auto["labels"] == [8, 16, 24]
    assert auto["accuracy"][0] > random["accuracy"][0]
    assert [float(row["accuracy"]) for row in read_rows("curves.csv")] == pytest.approx(
        auto["accuracy"] + random["accuracy"], abs=1e-4
    )
    assert Image.open("curves.png").width > 500
    assert {path.name for path in Path().iterdir()} == {"points.csv", "curves.csv", "curves.png"}

    write_points("bare.csv", 20)
    assert "--label-column" in run("simulate", "bare.csv", "--out", "curves").stderr
    assert "Choose another --out" in run("simulate", "points.csv", "--out", "points").stderr


@pytest.mark.parametrize(
    ("arguments", "bounds"),
    [
        ("next p --size 0", "at least 1"),
        ("next p --seed -1", "at least 0"),
        ("next p --hours 9000", "more than 0 and at most 8,760"),
        ("next p --hours nan", "more than 0"),
        ("search p 1 --size 0", "at least 1"),
        ("autopilot p --size 0", "at least 1"),
        ("autopilot p --refill-below 2000000", "at most 1,000,000"),
        ("auto-label start p --precision 95", "at least 0.5 and below 1"),
        ("auto-label start p --audit-size 0", "at least 1"),
        ("auto-label start p --seed -1", "at least 0"),
        ("connect argilla --url u --token t --dataset d --batch-size 0", "at least 1"),
    ],
)
def test_an_option_outside_the_api_s_range_is_a_wrong_command_line(offline, arguments, bounds):
    detail = json.loads(offline(*arguments.split(), "--json", code=2).stdout)["error"]["detail"]
    assert detail.startswith(arguments.split()[-2]) and bounds in detail


@pytest.mark.parametrize("group", ["", "auto-label", "recall", "keys", "workspaces", "connect"])
def test_help_cuts_no_command_s_summary_short(offline, group):
    listed = offline(*group.split(), "--help").stdout.partition("Commands:")[2]
    assert listed and "..." not in listed
