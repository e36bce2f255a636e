"""What a pool's items consist of, and the checks that every item passes, whatever its source."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from schemas.base import NO_NAME, is_name, is_storable
from schemas.pools import Encoders, FeatureChoice
from schemas.problem import Refusal
from schemas.settings import settings, within_limit
from service.base.chunks import Chunk
from service.base.wording import listed

LARGEST = 1e30
"""Squares and sums of values up to this size stay finite."""
EDITION = 2
"""Raise it when a pretrained model would give other vectors, and keep the encoders' earlier editions."""


@dataclass(frozen=True)
class Shape:
    """Settled by a pool's first upload. Texts and images are only shown, not encoded, where views are given."""

    views: dict[str, int]
    cells: dict[str, str]
    """The Arrow type of each column of a mixed table."""
    text: bool
    image: bool
    text_model: str | None
    image_model: str | None
    text_prompt: str | None = None
    edition: int = 1
    """Of the way in which the models are run. A pool keeps its own, so that all its vectors are comparable."""
    stored_views: dict[str, int] = field(default_factory=dict)
    words: bool = False
    """Whether each word of a text is encoded, for labels that point into it."""
    commits: dict[str, str] = field(default_factory=dict)
    """By model on the hub, the version that the first upload got. Pools that 0.1.0 began have none."""

    @classmethod
    def of(cls, features: FeatureChoice, chunk: Chunk, *, words: bool = False) -> Self:
        views = {name: view.shape[1] for name, view in chunk.views.items()}
        within_limit("max_columns", sum(views.values()) + len(chunk.cells), f"Columns in {chunk.place(0)}")
        text, image = (not views and column is not None for column in (chunk.texts, chunk.images))
        if not (views or chunk.cells or text or image) or 0 in views.values():
            raise Refusal(
                f"{chunk.place(0)} has nothing to learn from. Give it a vector, views, a text or an image.",
                "invalid_item",
            )
        embedded, deep = text and features.text == "embedding", image and features.image == "deep"
        return cls(
            views=views,
            cells={name: str(column.type) for name, column in chunk.cells.items()},
            text=text,
            image=image,
            text_model=(features.text_model or settings().text_model) if embedded else None,
            image_model=(features.image_model or settings().image_model) if deep else None,
            text_prompt=features.text_prompt if embedded else None,
            edition=EDITION,
            words=words,
        )

    @property
    def encoders(self) -> Encoders:
        return Encoders(
            text_model=self.text_model, text_prompt=self.text_prompt, image_model=self.image_model
        )

    def pinned(self, model: str) -> str:
        """The name by which every host loads the same weights."""
        return f"{model.partition('@')[0]}@{self.commits[model]}" if model in self.commits else model

    @property
    def slow(self) -> bool:
        """Whether items need an encoder before they can be picked."""
        return self.image or self.words or self.text_model is not None

    def __str__(self) -> str:
        parts = [f"the view {name!r} of {columns} columns" for name, columns in self.views.items()]
        parts += (
            [f"the column {name!r}" for name in self.cells]
            + ["a text"] * self.text
            + ["an image"] * self.image
        )
        return listed(parts, 12, str)


def check(shape: Shape, features: FeatureChoice, chunk: Chunk, ids: list[str]) -> None:
    def named(index: int) -> str:
        return f"Item {ids[index]!r} ({chunk.place(index)})"

    for index, item_id in enumerate(ids):
        if not is_name(item_id):
            raise Refusal(f"The id of {chunk.place(index)} {NO_NAME}.", "invalid_item")
    own = Shape.of(features, chunk)
    if (own.views, own.cells, own.text, own.image) != (shape.views, shape.cells, shape.text, shape.image):
        raise Refusal(f"{named(0)} has {own}, but this pool's items have {shape}.", "invalid_item")
    for name, view in chunk.views.items():
        if not -LARGEST <= view.min() <= view.max() <= LARGEST:
            index, column = np.argwhere(~(np.abs(view, dtype=np.float64) <= LARGEST))[0]
            raise Refusal(
                f"{named(index)} holds {view[index, column]} in column {column} of the view {name!r}. "
                f"Values must be finite and at most {LARGEST:g} in size.",
                "invalid_item",
            )
    for noun, column, needed in (("text", chunk.texts, shape.text), ("image", chunk.images, shape.image)):
        limit = getattr(settings(), f"max_{noun}_bytes")
        for index, value in enumerate(column or ()):
            if value is None and needed:
                raise Refusal(f"{named(index)} has no {noun}, which this pool's items need.", "invalid_item")
            if isinstance(value, str) and "\0" in value:
                raise Refusal(f"{named(index)} has a NUL character in its {noun}. Remove it.", "invalid_item")
            if value and 4 * len(value) > limit:
                size = len(value.encode() if isinstance(value, str) else value)
                within_limit(f"max_{noun}_bytes", size, f"{named(index)}: bytes in its {noun}")
            if (
                noun == "image"
                and needed
                and isinstance(value, str)
                and not value.lower().startswith(("http://", "https://"))
            ):
                raise Refusal(
                    f"{named(index)} has the image {value[:80]!r}. Give an http(s) URL, or upload the images in a ZIP.",
                    "invalid_item",
                )


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if isinstance(one, dict | list)]:
        depth += 1
        level = [inner for one in level for inner in (one.values() if isinstance(one, dict) else one)]
    return depth


def data_json(data: Any, item_id: str) -> str | None:
    if data is None:
        return None
    try:
        text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise Refusal(
            f"The data of item {item_id!r} holds NaN or infinity, which JSON cannot. Use null.",
            "invalid_item",
        ) from None
    if not is_storable(text):
        raise Refusal(
            f"The data of item {item_id!r} holds a broken character, as half an emoji is.", "invalid_item"
        )
    if 4 * len(text) > settings().max_data_bytes:
        within_limit("max_data_bytes", len(text.encode()), f"Bytes in the data of item {item_id!r}")
    if text.count("{") + text.count("[") > settings().max_data_depth:
        within_limit("max_data_depth", _depth(data), f"Levels in the data of item {item_id!r}")
    return text
