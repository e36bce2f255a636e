from datetime import datetime
from typing import Literal, Self

from pydantic import Field, StrictInt, model_validator

from .base import AnyLabel, Growing, Reply
from .batches import DAY, Lease

RISK = 0.05
"""The chance that any of the runs in which an item takes part breaks its promise."""
Cause = Literal["overtaken", "unanswered", "class", "auditor", "audit_size", "model"]
State = Literal["empty", "learning", "settled", "auditing", "done"]


class NewAudit(Lease):
    precision: float | None = Field(None, ge=0.5, lt=1, strict=True)
    """The share of the automatic labels that must be right. Default: 0.95."""
    accuracy: float | None = Field(None, ge=0.5, lt=1, strict=True)
    """In place of `precision`: the share of the whole export that must be right, once people have labelled the rest."""
    class_loss: float = Field(0.1, gt=0, le=1, strict=True)
    """The share of a small class that may, by estimate, get another's label. 1 holds nothing back."""
    scope: Literal["new", "all"] | None = None
    """`new` audits only the items that no run has taken. Default: that, if they are enough for an audit."""
    audit_size: StrictInt | None = Field(None, ge=1)
    """Default: 400, or what fits a small pool or a high target."""
    seed: StrictInt | None = Field(None, ge=0, lt=2**63)
    """Default: a new random one."""
    expires_in: float = Field(7 * DAY, gt=0, le=365 * DAY, strict=True)
    """Seconds until the audit is judged with the answers that it has."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.precision and self.accuracy:
            raise ValueError("give either precision or accuracy, not both")
        return self

    @property
    def target(self) -> Literal["precision", "accuracy"]:
        return "accuracy" if self.accuracy else "precision"

    @property
    def promise(self) -> float:
        return self.accuracy or self.precision or 0.95


class Estimate(Reply):
    """A share with its 95% interval. It is no part of any promise."""

    estimate: float
    low: float
    high: float


class ClassQuality(Reply):
    name: str
    labelled: int
    """Automatic labels with this class, at the verdict."""
    precision: Estimate | None
    """Of the frozen model on all candidates, as is `recall`. Null if the audit holds no item to tell by."""
    recall: Estimate | None
    lost: Estimate | None
    """The share of the class's items that the run labelled without it."""


class SpanQuality(Reply):
    """A span is right if its start, its end and its class are. Null if the audit holds no span to tell by."""

    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate | None


class Confusion(Reply):
    """In a pool of spans, the two classes that one span was given."""

    predicted: AnyLabel
    answered: AnyLabel
    count: int
    """In the audit."""


class AutoLabelRun(Reply):
    id: str
    pool: str
    batch: str
    status: Growing[Literal["auditing", "applied", "rejected", "abandoned", "undone"]]
    target: Growing[Literal["precision", "accuracy"]]
    promise: float
    """The precision or the accuracy that was asked for."""
    precision: float | None
    """The promise, if it is about precision."""
    class_loss: float
    scope: Growing[Literal["new", "all"]]
    """`new` if items that earlier runs had taken were left out."""
    risk: float
    """The chance, taken by this run, that the promise is broken."""
    risk_left: float
    """What later runs on its items may still take."""
    candidates: int
    """The items whose predictions were frozen."""
    audit_size: int
    labels_before: int
    second_opinions: str | None = None
    """The open batch of second opinions."""
    errors: int | None = None
    """Audit items that count against the model: `wrong`, `skipped`, `unanswered` and `removed` together."""
    wrong: int | None = None
    skipped: int | None = None
    unanswered: int | None = None
    removed: int | None = None
    """Deleted or given new content, leaving no answer."""
    unconfirmed: int | None = None
    """Those of `wrong` that a second opinion could still overturn."""
    overturned: int | None = None
    """Predictions that an answer contradicted, and that later ones upheld."""
    labelled: int | None = None
    """At the verdict, as are `coverage`, `bound` and `most_wrong`."""
    coverage: float | None = None
    """The share of the unaudited candidates, still without a label, that got one."""
    bound: float | None = None
    """Proven: the least precision of the `labelled` items."""
    most_wrong: int | None = None
    """Proven: the most errors among the `labelled` items, and so among those that stand."""
    standing: int = 0
    """Its automatic labels that stand now."""
    held_back: int | None = None
    """Items that met the promise, but were left to people to protect the classes `held_for`."""
    held_for: list[str] = []
    split: list[str] = []
    """Classes whose automatic labels fell because people have since divided or emptied them."""
    accuracy: Estimate | None = None
    """Of the frozen model, on the candidates that people would not skip. Null while any audit item is unanswered."""
    spans: SpanQuality | None = None
    """In a pool of spans, where `accuracy` counts texts whose spans are all right. Null when that is."""
    classes: list[ClassQuality] = []
    """Those that the audit or the automatic labels hold."""
    confusions: list[Confusion] = []
    """The commonest first."""
    cause: Growing[Cause] | None = None
    """Why it labelled nothing, or perhaps less than it could."""
    advice: str | None = None
    created_at: datetime


class Automatic(Reply):
    """What is proven of the automatic labels that stand now."""

    items: int
    most_wrong: int
    precision: float
    """At least."""
    export_accuracy: float
    """At least, once people have labelled all else that is not skipped, and taking their labels as right."""
    runs: int
    risk: float
    """The sum of those runs' risks."""


class HistoryPoint(Reply):
    labels: int
    changed: float | None
    """The share of the distinct unlabelled items that are predicted otherwise than before, or are of a new kind."""
    confidence: float | None


class Progress(Reply):
    state: Growing[State]
    history: list[HistoryPoint]
    audits: list[AutoLabelRun]
    automatic: Automatic | None
    advice: str
