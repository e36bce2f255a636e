"""Features for content that is not in the pool, made just as its own items' were. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from service.base.chunks import Chunk
from service.catalog.shapes import Shape
from service.ingest.intake import Record
from service.store.blobs import Arrays
from workers.attempt import Attempt
from workers.learning import features as learning
from workers.pool_data import encoding, preparing
from workers.pool_data.snapshots import Snapshot
from workers.pool_data.unreadable import Unreadable

if TYPE_CHECKING:
    import pyarrow as pa


def sentence_views(attempt: Attempt, shape: Shape, texts: Sequence[str]) -> Arrays:
    if not shape.text_model:
        return {}
    from workers.encoders.text import embed_texts

    encoding.load_models(attempt, shape)
    return {
        "embedding": embed_texts(
            texts, shape.pinned(shape.text_model), shape.text_prompt, shape.edition, attempt.step
        )
    }


def embed(features: learning.Features, views: Arrays, table: "pa.Table | None") -> Arrays:
    views = preparing.with_column_views(preparing.columns_of(features), views, table)
    count = len(next(iter(views.values())))
    return learning.embed(
        features.basis, lambda at: {name: view[at] for name, view in views.items()}, 0, count
    )


@dataclass(frozen=True)
class Outsiders:
    """Items that are not in the pool: a `span` of a chunk, which `before` others preceded."""

    attempt: Attempt
    snapshot: Snapshot
    chunk: Chunk
    span: slice
    before: int
    broken: Unreadable


def of_items(items: Outsiders) -> tuple[list[str], Arrays]:
    """The ids of those that are readable, and their arrays."""
    attempt, shape, chunk, span = items.attempt, items.snapshot.pool.shape, items.chunk, items.span
    assert shape and chunk.ids
    places = list(range(span.start, span.stop))
    views = {name: view[span] for name, view in chunk.views.items()}
    if shape.image and chunk.images:
        records: list[Record] = [
            {"id": chunk.ids[at], "row": items.before + at, "image": chunk.images[at]} for at in places
        ]
        encoding.load_models(attempt, shape)
        records, views = encoding.image_views(attempt, shape, records, items.broken)
        places = [record["row"] - items.before for record in records]
    if not places:
        return [], {}
    texts = [chunk.texts[at] for at in places] if shape.text and chunk.texts else None
    cells = {name: column.take(places) for name, column in chunk.cells.items()}
    table = encoding.table_of(shape, Chunk(places, texts=texts, cells=cells))
    views |= sentence_views(attempt, shape, texts or [])
    return [chunk.ids[at] for at in places], embed(items.snapshot.features, views, table)
