"""What a pool knows beside its labels, as learning takes it: the names of its classes, and outside predictions."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from schemas.problem import Refusal
from service.base.logs import log
from service.catalog import classes, sources
from service.catalog.sources import Entries
from service.store import blobs
from service.store.database import read
from workers.attempt import Attempt
from workers.learning.knowledge import NOTHING, Knowledge, Names, Source, readable
from workers.learning.labels import memberships
from workers.pool_data import outsiders, preparing
from workers.pool_data.snapshots import DELETED, Snapshot

CACHE = "class names"


def _texts(snapshot: Snapshot, names: classes.Names, descriptions: dict[int, str]) -> list[tuple[int, str]]:
    """Each with the number of its class. None where a text alone does not make an item."""
    shape = snapshot.pool.shape
    if not (shape and shape.text) or shape.image or "binary" in shape.cells.values():
        return []
    numbered = [(number, one) for number, one in enumerate(snapshot.class_ids) if one in names.of]
    return [(number, readable(names.of[one])) for number, one in numbered] + [
        (number, descriptions[one]) for number, one in numbered if one in descriptions
    ]


def _sentence_views(attempt: Attempt, snapshot: Snapshot, texts: list[str]) -> blobs.Arrays:
    """Cached, so that a worker loads the sentence model only when the names have changed."""
    shape, digest = snapshot.pool.shape, xxh3_64_intdigest("\0".join(texts).encode())
    if not (shape and shape.text_model):
        return {}

    def build(key: str) -> None:
        blobs.save_arrays(
            key, outsiders.sentence_views(attempt, shape, texts) | {"of": np.array([digest], np.uint64)}
        )

    views = preparing.cached(attempt, preparing.known_caches(attempt), CACHE, build)
    if views["of"][0] != digest:
        views = preparing.cached(attempt, {}, CACHE, build)
    return {name: view for name, view in views.items() if name != "of"}


def _names(attempt: Attempt, snapshot: Snapshot, numbered: Sequence[tuple[int, str]]) -> Names | None:
    if not numbered:
        return None
    import pyarrow as pa

    numbers, texts = np.array([number for number, _ in numbered]), [text for _, text in numbered]
    try:
        views = _sentence_views(attempt, snapshot, texts)
    except Refusal as refusal:  # the items are encoded already, so all else can go on
        log.warning("the names of the classes are not used", problem=str(refusal))
        return None
    _, like = snapshot.layout.read(np.arange(1))
    assert like is not None
    gaps = {column.name: pa.nulls(len(texts), column.type) for column in like.schema}
    return Names(
        numbers, outsiders.embed(snapshot.features, views, pa.table(gaps | {"text": pa.array(texts)}))
    )


def _source(snapshot: Snapshot, name: str, positions: np.ndarray, entries: Entries) -> Source:
    task, width = snapshot.pool.task, len(snapshot.class_ids)
    # A class that is newer than the snapshot has no number, and a retrain follows it.
    number = {class_id: place for place, class_id in enumerate(snapshot.class_ids, 1)}
    entries = entries.renumbered(task, number.get)
    by_label = memberships([task.classes_in(label) for label in entries.labels], width + 1)[:, 1:]
    at, column = np.nonzero(entries.classes)
    scored = sparse.csr_array(
        (entries.scores[at, column], (at, entries.classes[at, column] - 1)), shape=(len(entries), width)
    )
    scored.data = scored.data.clip(max=1)  # merged classes have added up
    unscored = sparse.diags_array((~entries.classes.any(axis=1)).astype(np.float32))
    scores = sparse.csr_array(scored + unscored @ by_label[entries.codes])
    scores.sort_indices()
    return Source(name, positions, scores, entries.confidence)


class Heard:
    """What the pool's sources say of its items. It is read only when asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        with read() as db:
            self.names, self._parts = classes.Names(db, snapshot.pool), sources.parts_of(db, snapshot.pool)
        stored = [(name, part.blob) for name, own in self._parts.items() for part in own]
        deleted = int(np.count_nonzero(snapshot.states == DELETED)) if stored else 0
        self.edition = self.names.successors, stored, deleted
        """Equal for as long as they say the same."""

    def __iter__(self) -> Iterator[tuple[str, np.ndarray, Entries]]:
        """Each source that says anything: its name, the ascending positions, and its entries on those."""
        snapshot = self._snapshot
        for name, parts in self._parts.items():
            with read() as db:
                entries = sources.standing(db, snapshot.pool, parts, self.names)
            positions = snapshot.layout.positions(entries.rows)
            usable = (
                (entries.codes != sources.ABSTAINED)
                & (positions >= 0)
                & (snapshot.states[positions] != DELETED)
            )
            if len(order := np.flatnonzero(usable)[np.argsort(positions[usable])]):
                yield name, positions[order], entries.take(order)


def knowledge(attempt: Attempt, snapshot: Snapshot) -> Knowledge:
    """The same object for as long as the pool is warm and none of it changes, since it keeps what it has worked out."""
    if not len(snapshot.layout) or not snapshot.class_ids:
        return NOTHING
    heard = Heard(snapshot)
    with read() as db:
        texts = _texts(snapshot, heard.names, classes.descriptions(db, snapshot.pool))
    return snapshot.features.memo(
        "knowledge",
        lambda: Knowledge(_names(attempt, snapshot, texts), [_source(snapshot, *said) for said in heard]),
        (snapshot.class_ids, texts, heard.edition),
    )
