"""Types that many requests and replies share."""

import csv
from typing import Annotated, Any, Generic, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    StrictInt,
    StringConstraints,
    Tag,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

MAX_NAME = 512
"""Characters in an item id, a class name or an annotator."""
NO_NAME = f"is blank, is longer than {MAX_NAME} characters, or holds a NUL or a broken character"

T = TypeVar("T")


def _digits(value: Any) -> Any:
    return str(value) if type(value) is int else value


def is_storable(text: str) -> bool:
    """No database takes a NUL, or half of a surrogate pair. A file may spell either."""
    return "\0" not in text and (text.isascii() or text.encode(errors="ignore").decode() == text)


def is_name(text: str) -> bool:
    """Whether it can be an item's id, a class or an annotator."""
    return 0 < len(text) <= MAX_NAME and is_storable(text)


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank")
    return text


def names_in_line(line: str) -> list[str]:
    return next(csv.reader([" ".join(line.splitlines())], skipinitialspace=True))


def _split(value: Any) -> Any:
    try:
        return names_in_line(value) if isinstance(value, str) else value
    except csv.Error as error:
        raise ValueError(str(error)) from None


COMMAS = BeforeValidator(_split, json_schema_input_type=str)
"""Reads a list from a form field or a query: comma-separated, and quoted as in CSV where an entry holds a comma."""
Text = Annotated[str, AfterValidator(_storable)]
Word = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_NAME),
    AfterValidator(_storable),
    BeforeValidator(_digits, json_schema_input_type=str | int),
]
"""The caller's string, exactly as sent. A JSON integer is taken as its digits."""
ClassName = Annotated[Word, AfterValidator(_not_blank)]
SourceName = ClassName
"""Of a source of predictions."""
Many = Annotated[list[T], Field(fail_fast=True)]
"""A list in a request. Collecting an error for each of millions of entries would take gigabytes."""


class Span(TypedDict):
    """A part of an item's `text`. Offsets count code points from 0, and `end` is exclusive."""

    start: int
    end: int
    label: str


@with_config(ConfigDict(extra="forbid"))
class NewSpan(TypedDict):
    """A part of an item's `text`. Offsets count code points from 0, and `end` is exclusive."""

    start: StrictInt
    end: StrictInt
    label: ClassName


def _form(label: Any) -> str:
    if not isinstance(label, list):
        return "<one>"
    return "<spans>" if label and isinstance(label[0], dict | list) else "<many>"


Label = Annotated[
    Annotated[ClassName, Tag("<one>")]
    | Annotated[Many[ClassName], Tag("<many>")]
    | Annotated[Many[NewSpan], Tag("<spans>")],
    Discriminator(_form),
]
"""In a request."""
AnyLabel = str | list[str] | list[Span]
"""A class, several, or spans, as the pool's task has it."""
Slug = Annotated[str, StringConstraints(pattern=r"^[\w][\w.-]*$", max_length=100)]
"""A name that stands in URLs."""


Growing = Annotated[
    T,
    GetPydanticSchema(
        lambda names, build: core_schema.str_schema(metadata={"names": build(names)}),
        lambda schema, build: build(schema["metadata"]["names"]),
    ),
]
"""A `Literal` in a reply. OpenAPI lists today's names, and a client also takes those that a later server adds."""


class Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Paging(Request):
    after: int | None = Field(None, ge=0, lt=2**63)
    """The `next` of the page before."""
    limit: int = Field(100, ge=1, le=1000)


class Page(BaseModel, Generic[T]):
    model_config = ConfigDict(defer_build=True)

    results: list[T]
    next: str | None


MOST_VALUES = 8_000_000
"""In a JSON body, by default. Parsing takes up to 65 bytes for each."""


def values_in(json: bytes) -> int:
    """At most, weighed by the memory that they take: the punctuation within strings counts too."""
    return json.count(b",") + 10 * json.count(b"{") + 3 * json.count(b":") + 2 * json.count(b"[")
