from datetime import datetime
from typing import Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    StrictInt,
    model_serializer,
    model_validator,
)

from .base import AnyLabel, Growing, Paging, Reply, Request, Word
from .strategies import StrategyChoice

BatchStatus = Literal["open", "completed", "released", "expired"]
DAY = 24 * 3600
WITHOUT_CONTENT = "The batch is larger than 1 MiB, so its items come without content; `items_url` has it."


class Lease(Request):
    expires_in: float = Field(DAY, gt=0, le=365 * DAY, strict=True)
    """Seconds until the batch's unlabelled items can be offered again."""


class NewBatch(StrategyChoice, Lease):
    size: StrictInt = Field(ge=1)
    seed: StrictInt = Field(0, ge=0, lt=2**63)
    annotator: Word | None = None
    """Whom a `review` is for. It then leaves out what they have answered, and offers disputes that are still open."""

    @model_validator(mode="after")
    def _only_a_review_has_an_annotator(self) -> Self:
        if self.annotator and self.strategy != "review":
            raise ValueError("only the strategy review takes an annotator")
        return self


class Alternative(Reply):
    label: str
    confidence: float


class Suggestion(Reply):
    label: AnyLabel
    confidence: float
    alternatives: list[Alternative] = []
    """Up to two classes that the label lacks, the likelier first."""


class BatchItem(Reply):
    id: str
    rank: int
    score: float
    suggestion: Suggestion | None
    leased: bool
    """Still waits for a vote."""
    text: str | None = None
    image: str | None = None
    data: Any = None

    @model_serializer(mode="wrap")
    def _without_absent_content(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return annotation would replace this model's schema in the OpenAPI document.
        return {k: v for k, v in serialise(self).items() if v is not None or k == "suggestion"}


class BatchSummary(Reply):
    id: str
    pool: str
    purpose: Growing[Literal["label", "audit", "review", "check"]]
    status: Growing[BatchStatus]
    strategy: str
    """The one that really ran."""
    seed: int
    notes: list[str]
    size: int
    remaining: int
    """Items that are still leased."""
    created_at: datetime
    expires_at: datetime
    items_url: str
    """Pages through the items with their content."""


class Batch(BatchSummary):
    items: list[BatchItem]
    """Best first."""
    without_content: bool = False
    """Past 1 MiB, the items come without `text`, `image` and `data`."""


class BatchFilter(Paging):
    status: BatchStatus | None = None
