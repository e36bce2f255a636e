from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, Strict, StrictBool, model_validator

from .base import (
    COMMAS,
    MAX_NAME,
    AnyLabel,
    ClassName,
    Growing,
    Label,
    Many,
    Paging,
    Reply,
    Request,
    Text,
    Word,
)
from .batches import Alternative, Suggestion
from .names import ExportFormat, ExportPart, LabelSource, ModelKind

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(2500, 1, 1, tzinfo=UTC)
"""A vote's time lies between them."""
# NaN passes here so that its refusal can name the item and the view.
Vector = Many[Annotated[float, Strict(), Field(allow_inf_nan=True)]]
Annotator = Annotated[Word, Field(description="Votes without one count as those of one more annotator.")]


class NewVote(Request):
    label: Label | None = None
    skipped: StrictBool = False
    withdrawn: StrictBool = False
    """Take back this annotator's vote or skip."""
    annotator: Annotator | None = None
    at: Annotated[AwareDatetime, Field(gt=EARLIEST, lt=LATEST)] | None = None
    """When the vote was made. An annotator's latest vote counts. Default: now."""
    ground_truth: StrictBool = False
    """This label wins, whatever other annotators say."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.ground_truth and self.label is None:
            raise ValueError("only a label can be ground truth")
        if (self.label is not None) + self.skipped + self.withdrawn != 1:
            raise ValueError("give exactly one of label, skipped: true and withdrawn: true")
        return self


class NewItem(Request):
    id: Word | None = None
    vector: Vector | None = None
    views: dict[Word, Vector] | None = None
    text: Text | None = None
    """Encoded, unless the item has a vector or views."""
    image: Text | None = None
    """An `http(s):` or `data:` URL. Encoded, unless the item has a vector or views."""
    data: Any = None
    """Any JSON. It comes back untouched."""
    label: Label | None = None
    votes: Many[NewVote] = []
    """Annotators' votes, where one `label` cannot say it all. Needs an `id`."""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("has nothing to learn from. Give it a vector, views, a text or an image")
        return self


class NewItems(Request):
    items: Many[NewItem] = Field(min_length=1)
    replace: StrictBool = False
    """Accept new content under known ids. Their labels stay, but for spans whose characters have changed."""
    skip_broken: StrictBool = False
    """Leave out images that cannot be read, and list them in the result."""
    dry_run: StrictBool = False
    """Check the items and report on them, but store nothing."""


class NewLabel(NewVote):
    id: Word


class NewLabels(Request):
    labels: Many[NewLabel]
    dry_run: StrictBool = False
    """Check the votes, but store nothing."""


class Withdrawal(Request):
    annotator: Text | None = Field(None, max_length=MAX_NAME)
    """Whose vote to take back; empty for the vote without an annotator. Default: everyone's."""


class LabelsStored(Reply):
    stored: int
    unchanged: int
    """Votes that were already known."""
    notes: list[str]


class VoteRecord(Reply):
    annotator: str | None
    kind: Growing[Literal["label", "skip", "withdraw"]]
    label: AnyLabel | None
    at: datetime
    ground_truth: bool


class Item(Reply):
    id: str
    state: Growing[Literal["unlabelled", "labelled", "auto", "skipped"]]
    label: AnyLabel | None
    """A person's label, or a guaranteed automatic one."""
    disputed: bool
    """Its dispute is open."""
    dispute: Growing[Literal["open", "settled"]] | None
    """Where annotators differ: settled once more than half of them give its label."""
    suggestion: Suggestion | None
    text: str | None
    image: str | None
    data: Any


class ItemPrediction(Reply):
    source: str
    label: AnyLabel | None
    """Null if the source has abstained."""
    confidence: float | None


class ItemDetail(Item):
    votes: list[VoteRecord]
    """The whole history, oldest first."""
    predictions: list[ItemPrediction] = []


class ItemFilter(Paging):
    state: Literal["unlabelled", "labelled", "auto", "skipped", "disputed"] | None = None
    label: ClassName | None = None
    """A class that the item's label has, whether a person or a run gave it."""
    q: Text | None = Field(None, max_length=MAX_NAME)
    """Words that must each stand in the item's id or text, in any case."""


class ImageOptions(Request):
    viewable: bool = False
    """In a form that every browser shows: upright, of 8 bits, and 1,600 pixels at most."""


class ExportOptions(Request):
    format: ExportFormat = "jsonl"
    """`conll` is for spans. It cannot show a label's source, so its default `source` is `human,auto`."""
    model: ModelKind | None = None
    """Whose suggestions to give. Default: the pool's `model`."""
    include: Annotated[list[ExportPart], COMMAS] = Field(default_factory=list)
    """Comma-separated: `content` (`text`, `image` and `data`), `votes` and `alternatives`."""
    source: Annotated[list[LabelSource], COMMAS] = Field(default_factory=list)
    """Comma-separated: only the items whose label is `human`, `auto`, `suggested` or `none`. Default: all."""


class ExportedVote(Reply):
    annotator: str | None
    label: AnyLabel
    at: datetime
    ground_truth: bool


class ExportedItem(Reply):
    """A line of an export. It has the fields past `confidence` only if `include` names them."""

    id: str
    label: AnyLabel | None
    source: Growing[LabelSource]
    confidence: float | None
    text: str | None = None
    image: str | None = None
    data: Any = None
    votes: list[ExportedVote] | None = None
    """Each annotator's label that stands."""
    alternatives: list[Alternative] | None = None


class NewSearch(Request):
    positive: Many[Word] = Field(min_length=1, max_length=10_000)
    negative: Many[Word] = Field([], max_length=10_000)
    size: Annotated[int, Strict()] = Field(ge=1)
