"""Runs the slow encoders over stored items, in parts of a segment each, so that a crash costs one at most."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection, func, select

from schemas import kinds
from schemas.results import LeftOut
from schemas.settings import settings
from service.base.chunks import Chunk
from service.base.images import decode, thumbnail_of
from service.catalog.pool import LockedPool, Pool
from service.catalog.shapes import Shape
from service.ingest.intake import Admitted, Record
from service.store import blobs
from service.store.database import read, slices
from service.store.tables import items
from workers import parts
from workers.attempt import Attempt, Finish
from workers.learning.tagging.words import Words, within
from workers.pool_data import segments
from workers.pool_data.fetching import image_fetcher
from workers.pool_data.unreadable import Unreadable

if TYPE_CHECKING:
    import pyarrow as pa

_NEEDED = ("row", "id", "digest", "text", "image", "image_blob", "cells")
_CHARACTERS, _FEWEST_TEXTS = 25, 20
"""Where every word is encoded, a text counts once for each so many characters, but a sample has so many texts."""


def table_of(shape: Shape, chunk: Chunk) -> "pa.Table | None":
    if not (shape.text or shape.cells):
        return None
    from workers.encoders.columns import as_table

    cells = {name: chunk.cells[name] for name in shape.cells}
    return as_table(Chunk(chunk.places, texts=chunk.texts if shape.text else None, cells=cells))


def as_given(shape: Shape, chunk: Chunk, admitted: Sequence[Admitted]) -> segments.Content:
    """Of items that need no slow encoder."""
    rows, digests = (np.array([one.record[name] for one in admitted]) for name in ("row", "digest"))
    whole = segments.Content(rows, digests, chunk.views, table_of(shape, chunk))
    if len(admitted) == len(chunk):
        return whole
    kept = np.array([one.index for one in admitted])
    views = {name: view[kept] for name, view in chunk.views.items()}
    return segments.Content(rows, digests, views, None if whole.table is None else whole.table.take(kept))


def by_language(shape: Shape, records: Sequence[Record]) -> tuple[Shape, list[str]]:
    """The shape with the text model that suits these records, and notes that say so if it is not the usual one."""
    from workers.encoders.languages import text_model_for

    model = text_model_for([record["text"] for record in records])
    if model == shape.text_model:
        return shape, []
    if model:
        return replace(shape, text_model=model), [f"The texts are not all English, so the pool uses {model}."]
    note = (
        "The server's sentence models do not know the language of these texts, so the pool describes them by their "
        "words and characters alone. A new pool can name a model that knows it."
    )
    return replace(shape, text_model=None, text_prompt=None), [note]


def with_commits(attempt: Attempt, shape: Shape) -> Shape:
    """A new pool's shape, tied to the versions of its models that this host has or gets now."""

    def look_up() -> dict[str, str]:
        found = {}
        if shape.image_model:
            from workers.encoders.deep import image_model_version

            found[shape.image_model] = image_model_version(shape.image_model)
        if shape.text_model:
            from workers.encoders.text import text_model_version

            found[shape.text_model] = text_model_version(shape.text_model)
        return {model: commit for model, commit in found.items() if commit}

    return replace(shape, commits=attempt.aside(look_up))


def load_models(attempt: Attempt, shape: Shape) -> None:
    """Aside, since they may have to be downloaded."""

    def load() -> None:
        if shape.image_model:
            from workers.encoders.deep import load_image_embedder

            load_image_embedder(shape.pinned(shape.image_model), shape.edition)
        if shape.text_model and shape.words:
            from workers.encoders.words import load_reader

            load_reader(shape.pinned(shape.text_model))
        elif shape.text_model:
            from workers.encoders.text import load_embedder

            load_embedder(shape.pinned(shape.text_model), shape.edition)

    attempt.aside(load)


def store_uploaded_images(records: Sequence[Record], broken: Unreadable) -> None:
    """Move the bytes in each record's `image` to its blob. All else waits until the image is encoded."""
    from service.base.images import check

    def store(record: Record) -> None:
        content, record["image"] = record["image"], None
        check(content)
        blobs.save(record["image_blob"], "image", content)

    broken.try_each(store, [record for record in records if isinstance(record["image"], bytes)])


def image_views(
    attempt: Attempt, shape: Shape, records: Sequence[Record], broken: Unreadable
) -> tuple[list[Record], dict[str, np.ndarray]]:
    """The readable records and their views. One without an `image_blob` is in no pool, and may hold the bytes."""
    from workers.encoders import deep, images

    fetch_image = image_fetcher(attempt.read_pool())
    network = (
        deep.load_image_embedder(shape.pinned(shape.image_model), shape.edition)
        if shape.image_model
        else None
    )

    def encode_one(record: Record) -> tuple[dict[str, np.ndarray], Any]:
        given, blob = record.get("image"), record.get("image_blob")
        content = fetch_image(given) if given and isinstance(given, str) else given
        image = decode(blobs.path(blob, "image").read_bytes() if blob and not content else content or b"")
        if blob:
            blobs.save(blob, "thumbnail", thumbnail_of(image))
        return images.image_views(image), network and network.pixels(image)

    done = broken.try_each(encode_one, records)
    views = {name: np.stack([own[name] for _, (own, _) in done]) for name in (done[0][1][0] if done else ())}
    if network and done:
        views["deep"] = attempt.aside(lambda: network.embed([pixels for _, (_, pixels) in done]))
    return [record for record, _ in done], views


def _as_chunk(shape: Shape, records: Sequence[Record]) -> Chunk:
    import pyarrow as pa

    rows = [json.loads(record["cells"]) for record in records] if shape.cells else []
    types = {"double": pa.float64(), "string": pa.string()}
    cells = {
        name: pa.array([row[name] for row in rows], types.get(kind, pa.dictionary(pa.int32(), pa.string())))
        for name, kind in shape.cells.items()
    }
    return Chunk(range(len(records)), texts=[record.get("text") or "" for record in records], cells=cells)


def words_of(attempt: Attempt, shape: Shape, texts: Sequence[str]) -> Words:
    from workers.encoders.words import encode_words

    return Words(*encode_words(texts, shape.text_model and shape.pinned(shape.text_model), attempt.step))


def content_of(
    attempt: Attempt, shape: Shape, records: Sequence[Record], broken: Unreadable
) -> segments.Content | None:
    load_models(attempt, shape)
    records, views = image_views(attempt, shape, records, broken) if shape.image else (records, {})
    if not records:
        return None
    texts = [record.get("text") or "" for record in records]
    words = words_of(attempt, shape, texts) if shape.words else None
    if shape.text_model and words is not None:
        views["embedding"] = words.means()
    elif shape.text_model:
        from workers.encoders.text import embed_texts

        views["embedding"] = embed_texts(
            texts, shape.pinned(shape.text_model), shape.text_prompt, shape.edition, attempt.step
        )
    rows, digests = (np.array([record[name] for record in records]) for name in ("row", "digest"))
    return segments.Content(rows, digests, views, table_of(shape, _as_chunk(shape, records)), words)


class Encoding(parts.Part[list[tuple[int, dict[str, str]]]]):
    """Stages one segment. Its result is the rows that were left out, and why."""

    shape: Shape
    records: list[Record]
    skip_broken: bool

    def run(self, attempt: Attempt) -> Finish[list[tuple[int, dict[str, str]]]]:
        broken = Unreadable(attempt, self.skip_broken)
        if made := content_of(attempt, self.shape, self.records, broken):
            segments.save(key := attempt.new_blob(), made)

        def finish(db: Connection, _: LockedPool) -> list[tuple[int, dict[str, str]]]:
            if made:
                background = isinstance(attempt.work, kinds.Encode)
                segments.enter(db, attempt.job, key, made, background, self.records[0]["row"])
            return [(row, why.model_dump()) for row, why in broken.rows.items()]

        return finish


def _part_size(shape: Shape, records: Sequence[Record]) -> int:
    """Small enough that workers end at about the same time."""
    most = 200 if shape.image else 1000
    if shape.words:  # which reads a text whole, however long
        most = min(most, most * 200 * len(records) // (1 + sum(len(one["text"]) for one in records)))
    return max(int(np.clip(len(records) // 40, most // 4, most)), 1)


def encode(
    attempt: Attempt,
    shape: Shape,
    records: Sequence[Record],
    broken: Unreadable,
    progress: Callable[[float], None],
) -> None:
    """Stage segments for these records, keeping those that earlier attempts at the job staged."""
    background = isinstance(attempt.work, kinds.Encode)
    todo = {record["row"]: record for record in records}
    with read() as db:
        earlier = segments.staged(db, attempt.job)
    for segment in earlier:
        content = segments.load(segment)
        pairs = dict(zip(content.rows.tolist(), content.digests.tolist(), strict=True))
        if background or all(row in todo and todo[row]["digest"] == digest for row, digest in pairs.items()):
            for row in pairs:
                todo.pop(row, None)
        else:  # the pool changed between the attempts, and these rows now belong to other items
            with attempt.staging() as db:
                segments.drop(db, [segment], 0)
    left = [{name: record.get(name) for name in _NEEDED} for record in todo.values()]
    work = [
        Encoding(shape=shape, records=list(some), skip_broken=broken.tolerated)
        for some in slices(left, _part_size(shape, records))
    ]
    if work:
        load_models(attempt, shape)  # so that one worker downloads them, and not all at once
    results = parts.share(attempt, work, lambda share: progress(1 - (1 - share) * len(left) / len(records)))
    broken.rows |= {row: LeftOut(**why) for result in results for row, why in result}


def next_sample(pool: Pool, shape: Shape, waiting: np.ndarray, done: int = 0) -> np.ndarray:
    """The first of these rows: as many as one job should encode, once `done` are. An image takes five texts' time."""
    first = max(settings().first_sample // (5 if shape.image else 1), 1)
    rows = waiting[: (size := int(np.clip(done // 4, first, 4 * first)))]
    if not shape.words:
        return rows
    query = select(items.c.row, func.length(items.c.text)).where(items.c.pool_id == pool.id)
    with read() as db:
        found = (db.execute(query.where(items.c.row.in_(some))) for some in slices(rows.tolist()))
        lengths = {row: length for result in found for row, length in result}
    affordable = within(np.array([lengths.get(row, 0) for row in rows.tolist()]), _CHARACTERS * size)
    return rows[: max(affordable, _FEWEST_TEXTS)]


def in_turn(rows: np.ndarray, labelled: Sequence[int]) -> np.ndarray:
    """Labelled rows first, as models need them. The rest are shuffled, so any prefix is a random sample."""
    shuffled = np.random.default_rng(0).permutation(rows)
    return shuffled[np.argsort(~np.isin(shuffled, labelled), kind="stable")]


def records_of(pool: Pool, rows: np.ndarray) -> list[Record]:
    query = select(items).where(items.c.pool_id == pool.id)
    with read() as db:
        found = (
            item for some in slices(rows.tolist()) for item in db.execute(query.where(items.c.row.in_(some)))
        )
        return sorted((item._asdict() for item in found), key=lambda record: record["row"])
