"""Every item's label, and whatever else was asked for, a page of columns at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from itertools import compress
from typing import Any

import numpy as np
from sqlalchemy import Connection

from schemas.items import ExportOptions
from schemas.problem import Refusal
from service.base.chunks import Label
from service.catalog import classes, content
from service.catalog.bulk import gather
from service.catalog.pool import Pool
from service.catalog.predictions import Predictions
from service.catalog.votes import histories
from service.catalog.voting import OPEN, standing
from service.loop import audits, models
from service.store.database import read
from service.store.tables import items, labels

Columns = dict[str, list[Any]]
"""`data` is JSON that has not been parsed."""
SOURCES = np.array(["none", "suggested", "auto", "human"], object)
NONE, SUGGESTED, AUTO, HUMAN = range(4)
EXTRAS = {"content": ("text", "image", "data"), "votes": ("votes",), "alternatives": ("alternatives",)}
PAGE, PAGE_CHARACTERS = 20_000, 2**23


def fields(wanted: ExportOptions) -> list[str]:
    extra = (name for part, names in EXTRAS.items() if part in wanted.include for name in names)
    return ["id", "label", "source", "confidence", *extra]


def _that_fits(db: Connection, pool: Pool, span: range) -> range:
    """The start of the span, as far as its items' content fills a page."""
    rows, [lengths] = gather(db, pool, items, span, content.SIZE)
    past = np.searchsorted(np.cumsum(lengths), PAGE_CHARACTERS) + 1
    return span if past >= len(rows) else range(span.start, int(rows[past]))


def _objects(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True)
class _Export:
    pool: Pool
    wanted: ExportOptions
    automatic: Predictions
    suggested: Predictions

    def pages(self) -> Iterator[Columns]:
        """Each is read in a transaction of its own, so a slow client holds nothing."""
        span = range(500)
        while span := range(span.start, min(span.stop, self.pool.row_count)):
            with read() as db:
                span = _that_fits(db, self.pool, span) if "content" in self.wanted.include else span
                page = self._page(db, span)
            if page["id"]:
                yield page
            span = range(span.stop, span.stop + min(4 * len(span), PAGE))

    def _page(self, db: Connection, span: range) -> Columns:
        shown = content.COLUMNS if "content" in self.wanted.include else ()
        rows, cells = gather(db, self.pool, items, span, items.c.id, *shown)
        names = classes.Names(db, self.pool)
        name = cache(names.label)
        label, source, confidence = self._labels(db, span, rows, name)
        if self.wanted.source:
            kept = np.isin(SOURCES, self.wanted.source)[source]
            rows, label, source, confidence = rows[kept], label[kept], source[kept], confidence[kept]
            cells = [list(compress(column, kept.tolist())) for column in cells]
        page = {"id": cells[0], "label": label.tolist(), "source": SOURCES[source].tolist()}
        page["confidence"] = np.where(source == NONE, np.array(None), confidence.round(6)).tolist()
        if shown:
            ids, texts, urls, stored, data = cells
            images = list(map(partial(content.image_url, self.pool.name), ids, urls, stored))
            page |= {"text": texts, "image": images, "data": data}
        if "votes" in self.wanted.include:
            page["votes"] = self._votes(db, rows, source == HUMAN, name)
        if "alternatives" in self.wanted.include:
            pairs = zip(page["label"], self.suggested.ranked_at(rows), strict=True)
            page["alternatives"] = [names.alternatives(own, ranked) for own, ranked in pairs]
        return page

    def _labels(
        self, db: Connection, span: range, rows: np.ndarray, name: Callable[[str], Label | None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's label, source and confidence. A later source overrides an earlier."""
        label, source, confidence = np.full(len(rows), None), np.full(len(rows), NONE), np.zeros(len(rows))
        for kind, guesses in ((SUGGESTED, self.suggested), (AUTO, self.automatic)):
            codes, inverse = np.unique(guesses.codes_at(rows), return_inverse=True)
            named = [None if code < 0 else name(guesses.labels[code]) for code in codes.tolist()]
            has = np.array([one is not None for one in named], bool)[inverse]
            label[has], source[has] = _objects(named)[inverse[has]], kind
            confidence[has] = guesses.confidence[rows[has]]
        voted, (stored, against) = gather(db, self.pool, labels, span, labels.c.label, labels.c.disagreement)
        has = np.array([one is not None for one in stored], bool)
        at, disagreement = np.searchsorted(rows, voted[has]), np.array(against)[has]
        label[at], source[at] = _objects([name(one) for one in stored if one is not None]), HUMAN
        confidence[at] = np.where(disagreement >= OPEN, 1 - disagreement, 1)
        return label, source, confidence

    def _votes(
        self, db: Connection, rows: np.ndarray, labelled: np.ndarray, name: Callable[[str], Label | None]
    ) -> list[list[dict[str, Any]]]:
        history = histories(db, self.pool, rows[labelled].tolist())
        return [
            [
                {
                    "annotator": ballot.annotator or None,
                    "label": name(ballot.label),
                    # Of one length always, or a reader that infers types would see two.
                    "at": datetime.fromtimestamp(ballot.at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                    "ground_truth": ballot.ground_truth,
                }
                for ballot in standing(history[row])
                if ballot.label is not None
            ]
            if row in history
            else []
            for row in rows.tolist()
        ]


def _for_conll(pool: Pool, wanted: ExportOptions) -> ExportOptions:
    if not pool.task.marks_text:
        raise Refusal("conll holds spans, and this pool's labels are classes of whole items.", field="format")
    if set(wanted.include) - {"content"}:
        raise Refusal("conll holds only tokens and their tags.", field="include")
    return wanted.model_copy(update={"include": ["content"], "source": wanted.source or ["human", "auto"]})


def pages(db: Connection, pool: Pool, wanted: ExportOptions) -> Iterator[Columns]:
    wanted = _for_conll(pool, wanted) if wanted.format == "conll" else wanted
    pool.task.allow_model(wanted.model or pool.model, "model")
    suggested = models.suggestions(db, pool, models.newest(db, pool, wanted.model))
    if suggested is None and wanted.model not in (None, pool.model):
        raise Refusal(
            f"no {wanted.model} model has been trained. Train one with POST /v1/pools/{pool.name}/models.",
            "no_model",
            field="model",
        )
    return _Export(pool, wanted, audits.automatic(db, pool), suggested or Predictions.empty()).pages()
