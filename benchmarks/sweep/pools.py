"""Made-up pools of every kind, as the files that users would send."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from benchmarks.datasets import blobs
from tests.support.spans import corpus


@dataclass(frozen=True)
class Made:
    """Items whose ids are their numbers. `write` saves a range of them, under a path that lacks its suffix."""

    write: Callable[[Path, range], Path]
    label: Callable[[int], Any]
    fields: dict[str, Any] = field(default_factory=dict)
    classes: tuple[str, str] = ("c0", "c1")
    """Two that have labels."""
    has_texts: bool = False


def _csv(columns: dict[str, Any]) -> Callable[[Path, range], Path]:
    whole = pa.table(columns)

    def write(stem: Path, rows: range) -> Path:
        part = whole.slice(rows.start, len(rows)).add_column(0, "id", [np.asarray(rows)])
        pyarrow.csv.write_csv(part, path := stem.with_suffix(".csv"))
        return path

    return write


def vectors(n: int, classes: int) -> Made:
    data = blobs(n, 64, classes, seed=7)

    def write(stem: Path, rows: range) -> Path:
        part = data.views["vector"][rows.start : rows.stop]
        np.savez(path := stem.with_suffix(".npz"), ids=np.asarray(rows), view_vector=part)
        return path

    return Made(write, lambda row: f"c{data.y[row]}")


def tags(n: int, classes: int) -> Made:
    """Every other class brings its neighbour along."""
    made = vectors(n, classes)

    def label(row: int) -> list[str]:
        own = int(made.label(row)[1:])
        return [f"c{one}" for one in range(own - own % 2, own + 1)]

    return replace(made, label=label, fields={"multi_label": True})


def texts(n: int, classes: int, **features: str) -> Made:
    """Twelve words by Zipf's law, of which four lean to the class."""
    rng = np.random.default_rng(7)
    words = np.array(["".join(rng.choice(list("etaoinshrdlu"), rng.integers(3, 8))) for _ in range(20_000)])
    y, drawn = rng.integers(classes, size=n), rng.zipf(1.3, (n, 12))
    drawn[:, :4] += 100 + 30 * y[:, None]
    lines = [f"this is about the {' '.join(line)}" for line in words[drawn % len(words)].tolist()]
    return Made(_csv({"text": lines}), lambda row: f"c{y[row]}", {"features": features}, has_texts=True)


def table(n: int, classes: int) -> Made:
    """Twelve columns of numbers in different units, and four of categories."""
    data = blobs(n, 16, classes, seed=7, spread=0.7)
    x = data.views["vector"].T
    columns = {f"number{at}": (x[at].astype(float) * 10 ** (at % 4)).round(2) for at in range(12)}
    columns |= {f"kind{at}": np.array(list("abcdefgh"))[x[at].astype(int) % 8] for at in range(12, 16)}
    return Made(_csv(columns), lambda row: f"c{data.y[row]}")


def spans(n: int, _: int) -> Made:
    items, marks = corpus(n, seed=7)

    def write(stem: Path, rows: range) -> Path:
        lines = (json.dumps({"id": str(row), "text": items[row]["text"]}) + "\n" for row in rows)
        (path := stem.with_suffix(".jsonl")).write_text("".join(lines))
        return path

    return Made(write, lambda row: marks[items[row]["id"]], {"task": "spans"}, ("person", "town"), True)


def photos(n: int, classes: int) -> Made:
    """Blurred patches of colour, 320 pixels wide."""
    data = blobs(n, 48, classes, seed=7, spread=0.3)
    patches = (128 + 50 * data.views["vector"]).clip(0, 255).astype(np.uint8).reshape(n, 4, 4, 3)

    def write(stem: Path, rows: range) -> Path:
        with zipfile.ZipFile(path := stem.with_suffix(".zip"), "w") as archive:
            for row in rows:
                Image.fromarray(patches[row]).resize((320, 240)).save(file := io.BytesIO(), "JPEG")
                archive.writestr(str(row) + ".jpg", file.getvalue())
        return path

    return Made(write, lambda row: f"c{data.y[row]}")


POOLS: dict[str, tuple[Callable[[int, int], Made], int, int, int]] = {
    "small": (vectors, 2000, 10, 200),
    "texts": (texts, 2000, 10, 200),
    "photos": (photos, 600, 4, 60),
    "spans": (spans, 5000, 2, 400),
    "lexical": (partial(texts, text="lexical"), 200_000, 50, 5000),
    "table": (table, 200_000, 5, 5000),
    "tags": (tags, 200_000, 30, 5000),
    "large": (vectors, 1_000_000, 500, 50_000),
}
"""What makes each, and its items, classes and labels."""
