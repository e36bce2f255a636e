"""Speed and memory of the readers and encoders.

python -m benchmarks.files [readers] [text] [images] [deep] [--data FOLDER]
"""

import argparse
import csv
import io
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image

from schemas.files import ItemFileOptions
from schemas.settings import settings
from workers.readers import read_items

SHAPES = ("columns.parquet", "lists.parquet", "columns.csv", "lists.csv")
"""A vector is spread over columns, or stands in one cell."""


def timed(work: Callable[[], Any]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def _measured(work: Callable[[], Any]) -> tuple[float, float, float]:
    return *timed(work), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def apart(work: Callable[[], Any]) -> tuple[float, float, float]:
    """As `timed`, and peak megabytes, in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measured, work).result()


def _blocks(shape: str, rows: int, columns: int) -> Iterator[pa.Table]:
    random = np.random.default_rng(0)
    for start in range(0, rows, 100_000):
        count = min(100_000, rows - start)
        vectors = random.standard_normal((count, columns), np.float32)
        table = {"id": pa.array([f"item-{row}" for row in range(start, start + count)])}
        if shape.startswith("columns"):
            # One late gap, so that the whole file has to be looked at.
            vectors[-1, 0] = np.nan if start + count == rows else 0
            table |= {f"f{at}": pa.array(column, from_pandas=True) for at, column in enumerate(vectors.T)}
        else:
            table["vector"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), columns)
        if shape == "lists.csv":
            inner = pc.binary_join(table["vector"].cast(pa.list_(pa.string())), ", ")
            table["vector"] = pc.binary_join_element_wise("[", inner, "]", "")
        yield pa.table(table)


def write_vectors(path: Path, rows: int, columns: int) -> None:
    blocks = _blocks(path.name, rows, columns)
    first = next(blocks)
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, first.schema) as writer:
        writer.write(first)
        for block in blocks:
            writer.write(block)


def read_all(path: Path, rows: int, columns: int) -> None:
    chunks = read_items(path, path.name, ItemFileOptions(), multi_label=False).chunks
    assert sum(chunk.views["vector"].size for chunk in chunks) == rows * columns


def readers(arguments: argparse.Namespace) -> None:
    rows, columns = arguments.rows, arguments.columns
    print(f"| {rows:,} × {columns} | pyarrow (processor) | Reader (processor) | Reader's peak |")
    print("|---|---|---|---|")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, shape)
            apart(partial(write_vectors, path, rows, columns))
            bare, bare_cpu, _ = apart(
                partial(pyarrow.csv.read_csv if path.suffix == ".csv" else pq.read_table, path)
            )
            ours, cpu, peak = apart(partial(read_all, path, rows, columns))
        print(f"| {shape} | {bare:.1f} s ({bare_cpu:.1f}) | {ours:.1f} s ({cpu:.1f}) | {peak:.0f} MB |")


def _texts(data: Path | None, count: int) -> list[str]:
    if data:
        with (data / "banking77.csv").open(encoding="utf-8") as file:
            texts = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))
        return np.random.default_rng(0).choice(texts, count, replace=count > len(texts)).tolist()
    random, words = np.random.default_rng(0), (np.linalg.svd.__doc__ or "").split()
    return [" ".join(random.choice(words, random.integers(4, 20))) for _ in range(count)]


def text(arguments: argparse.Namespace) -> None:
    from workers.encoders.columns import column_views, fit_columns
    from workers.encoders.text import embed_texts, load_embedder

    texts, model = _texts(arguments.data, 3_000), settings().text_model
    embedder = load_embedder(model)
    tokens = sorted((one.ids for one in embedder.tokenizer.encode_batch(texts, padding=None)), key=len)
    names = [one.name for one in embedder.session.get_inputs()]

    def feed(some: list[list[int]]) -> dict[str, np.ndarray]:
        ids = np.array([row + [0] * (len(some[-1]) - len(row)) for row in some])
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        return {name: inputs[name] for name in names}

    # The bare model gets its input tokenised, sorted by length and padded, and pools nothing.
    feeds = [feed(tokens[start : start + 32]) for start in range(0, len(tokens), 32)]
    bare, bare_cpu = timed(lambda: [embedder.session.run(None, one) for one in feeds])
    ours, cpu = timed(lambda: embed_texts(texts, model))
    print(f"Embedding: {len(texts) / ours:.0f} texts/s, {bare / ours:.0%} of the bare model's rate", end=" ")
    print(f"({bare_cpu / cpu:.0%} by processor time)")
    table, state = pa.table({"text": _texts(arguments.data, 50_000)}), {}
    fit = timed(lambda: state.update(fit_columns(table)))
    views = timed(lambda: column_views(state, table))
    print("TF-IDF of 50,000 texts: fitted in {:.1f} s ({:.1f} s of processor),".format(*fit), end=" ")
    print("applied in {:.1f} s ({:.1f} s)".format(*views))


def _photos(data: Path | None) -> list[bytes]:
    if data:
        with ZipFile(data / "trashnet.zip") as archive:
            return [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")]
    from sklearn.datasets import load_sample_image

    file = io.BytesIO()
    Image.fromarray(load_sample_image("china.jpg")).save(file, "JPEG")
    return [file.getvalue()] * 500


def _rate(what: str, count: int, work: Callable[[], Any]) -> None:
    wall, cpu = timed(work)
    print(f"{what}: {count / wall:.0f} photos/s ({count / cpu:.0f} a second of processor)")


def images(arguments: argparse.Namespace) -> None:
    from workers.encoders.images import decode, image_views, thumbnail_of

    photos = _photos(arguments.data)
    _rate(
        "Six views and a thumbnail, on one thread",
        len(photos),
        lambda: [(image_views(image), thumbnail_of(image)) for image in map(decode, photos)],
    )


def deep(arguments: argparse.Namespace) -> None:
    from workers.encoders.deep import embed_images, load_transformer

    photos = _photos(arguments.data)[:50]
    load_transformer(settings().image_model)
    _rate("The deep view", len(photos), lambda: embed_images(photos, settings().image_model))


def main() -> None:
    parts = {part.__name__: part for part in (readers, text, images, deep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument(
        "--data", type=Path, help="holds banking77.csv and trashnet.zip; default: made-up data"
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=128)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
