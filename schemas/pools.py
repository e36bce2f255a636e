import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from .base import MAX_NAME, ClassName, Growing, Many, Reply, Request, Slug, Text
from .names import ModelKind, TaskKind
from .strategies import StrategyChoice


def _hub_name_or_folder(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*|/.+", name) or ".." in name.split("/"):
        raise ValueError(
            "is neither a Hugging Face name, as owner/name, nor a folder's full path on the server"
        )
    return name


PretrainedModel = Annotated[Text, StringConstraints(max_length=MAX_NAME), AfterValidator(_hub_name_or_folder)]


class FeatureChoice(Request):
    text: Literal["embedding", "lexical"] = "embedding"
    """`lexical` leaves out the sentence embedding, and so needs no model."""
    image: Literal["classic", "deep"] = "deep"
    """`classic` leaves out the neural view, and so needs no model."""
    text_model: PretrainedModel | None = None
    """A sentence-transformers model. Default: the server's, by the language of the pool's first upload."""
    text_prompt: Text | None = Field(None, max_length=MAX_NAME)
    """Set before each text, such as `query: ` for E5 models. Default: the model's own default prompt."""
    image_model: PretrainedModel | None = None
    """A DINOv2 model. Default: the server's."""

    @model_validator(mode="after")
    def _name_no_unused_model(self) -> Self:
        if self.text == "lexical" and (self.text_model or self.text_prompt):
            raise ValueError("lexical features use no text model and no prompt")
        if self.image == "classic" and self.image_model:
            raise ValueError("classic features use no image model")
        return self

    def over(self, earlier: "FeatureChoice") -> "FeatureChoice":
        """The fields that were given here, and those of the earlier choice that do not contradict them."""
        given, kept = self.model_dump(exclude_unset=True), earlier.model_dump()
        if self.text == "lexical":
            del kept["text_model"], kept["text_prompt"]
        elif self.text_model or self.text_prompt:
            del kept["text"]
        if self.image == "classic":
            del kept["image_model"]
        elif self.image_model:
            del kept["image"]
        return FeatureChoice(**kept | given)


class Encoders(Reply):
    text_model: str | None
    text_prompt: str | None
    image_model: str | None


class Autopilot(StrategyChoice):
    batch_size: StrictInt = Field(ge=1)
    refill_below: StrictInt = Field(ge=1, le=1_000_000)
    """Issue the next batch when fewer leased items than this remain."""
    budget: StrictInt | None = Field(None, ge=1, lt=2**63)
    """Rest once people have labelled this many of the pool's items."""


Description = Annotated[Text, StringConstraints(max_length=2000)]


class DescribedClass(Request):
    name: ClassName
    description: Description | None = None
    """What belongs in the class. Null clears it, and leaving it out keeps it."""


ListedClass = Annotated[
    Annotated[ClassName, Tag("<one>")] | Annotated[DescribedClass, Tag("<many>")],
    Discriminator(lambda entry: "<many>" if isinstance(entry, dict | DescribedClass) else "<one>"),
]


class NewPool(Request):
    name: Slug
    classes: Many[ListedClass] | None = None
    """When listed, any other label is refused."""
    task: TaskKind = "classification"
    """With `spans`, a label is a list of `{start, end, label}` in the item's text."""
    multi_label: StrictBool = False
    model: ModelKind = "auto"
    features: FeatureChoice = FeatureChoice()

    @model_validator(mode="after")
    def _only_classes_are_multi_label(self) -> Self:
        if self.multi_label and self.task != "classification":
            raise ValueError(
                f"multi_label is for classification, not {self.task}, of which a text may have any number"
            )
        return self


class PoolChange(Request):
    """Fields that are left out stay as they are."""

    classes: Many[ListedClass] | None = None
    """Null opens the classes."""
    model: ModelKind = "auto"
    features: FeatureChoice = FeatureChoice()
    """Can change only until the pool has items."""
    autopilot: Autopilot | None = None
    paused: StrictBool = False
    """A paused pool accepts everything and starts no job, except to erase deleted items."""


class ClassChange(Request):
    """Fields that are left out stay as they are."""

    name: ClassName | None = None
    """The new name. If another class has it, the two are merged."""
    description: Description | None = None
    """Null clears it."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.name is None and "description" not in self.model_fields_set:
            raise ValueError("give a name or a description")
        return self


class Counts(Reply):
    items: int
    labelled: int
    auto: int
    skipped: int
    unlabelled: int
    """Items that are not labelled, auto-labelled or skipped, leased or not."""
    leased: int
    disputed: int
    """Labelled items whose label has no majority of their votes."""
    encoding: int
    """Items that cannot be picked until they are encoded."""


class ClassCount(Reply):
    name: str
    labelled: int
    description: str | None = None


class Annotator(Reply):
    name: str | None
    """Null for the votes that name nobody."""
    votes: int
    """Their labels that stand."""
    accuracy: float | None
    """The estimated share of those that are right, as of the last retrain. Null with too few beside another's."""
    agreement: float | None
    """How often their label equals another annotator's on the same item, as of the last retrain."""


class Model(Reply):
    id: int
    pool: str
    kind: Growing[ModelKind]
    labels: int
    """How many of people's labels it was trained on."""
    classes: list[str]
    changed: float | None
    """The share of distinct unlabelled items that are new in kind, or changed since the history's last point."""
    confidence: float | None
    """Mean confidence over the unlabelled items."""
    details: dict
    created_at: datetime


class NewModel(Request):
    kind: ModelKind | None = None
    """Default: the pool's `model`."""


def _as_sent(model: type[Request]) -> WrapValidator:
    """For a request's model within a reply, where a later server may add names and fields."""

    def validate(value: Any, strictly: ValidatorFunctionWrapHandler) -> Any:
        try:
            return strictly(value)
        except ValidationError:
            if not isinstance(value, dict):
                raise
            return model.model_construct(**value)

    return WrapValidator(validate)


class Pool(Reply):
    name: str
    workspace: str
    task: Growing[TaskKind] = "classification"
    multi_label: bool
    classes: list[str]
    open_classes: bool
    views: dict[str, int]
    """The stored views and their columns."""
    features: Annotated[FeatureChoice, _as_sent(FeatureChoice)]
    """What was asked for."""
    encoders: Encoders | None
    """The pretrained models that encode its items. Null until the first upload has settled them."""
    counts: Counts
    model: Growing[ModelKind]
    current_model: Model | None
    autopilot: Annotated[Autopilot, _as_sent(Autopilot)] | None
    resting: bool
    """Autopilot issues nothing until labels or items arrive or, at its `budget`, until that is raised."""
    paused: bool
    created_at: datetime
