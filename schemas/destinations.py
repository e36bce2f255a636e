import re
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    HttpUrl,
    SecretStr,
    SerializerFunctionWrapHandler,
    StrictBool,
    Tag,
    model_serializer,
)

from .base import Growing, Many, Paging, Reply, Request, Slug, Word

EventType = Literal[
    "batch.ready",
    "batch.expired",
    "model.trained",
    "job.failed",
    "pool.exhausted",
    "pool.settled",
    "audit.finished",
]
Mode = Literal["order", "import"]
DeliveryStatus = Literal["pending", "sending", "delivered", "failed", "cancelled"]


def _without_credentials(url: HttpUrl) -> HttpUrl:
    if url.username or url.password:
        raise ValueError("leave the user name and password out of the URL")
    return url


class Outward(Request):
    url: Annotated[HttpUrl, AfterValidator(_without_credentials)]
    allow_private: StrictBool = False
    """Approve this origin although it is on a private network. Needs an operator's admin key."""


class NewWebhook(Outward):
    kind: Literal["webhook"] = "webhook"
    events: Many[EventType] | None = Field(None, min_length=1)
    """Default: all."""


def _as_header(token: SecretStr) -> SecretStr:
    bare = re.sub(r"^(Token|Bearer) +", "", token.get_secret_value().strip())
    if not re.fullmatch(r"[!-~]{1,4096}", bare):
        raise ValueError("is empty, or holds characters that no token has")
    return SecretStr(bare)


Token = Annotated[SecretStr, AfterValidator(_as_header)]


class ToolOptions(Request):
    """What is kept of a request to connect a tool, beside its address and token."""

    PROJECT: ClassVar[str]
    """The name of the option that names the project."""
    QUESTION: ClassVar[str]
    """The name of the option that names the question to learn."""

    mode: Mode | None = None
    """`order` ranks the tasks that the tool has; `import` sends it the pool's batches. Default: by what each holds."""


class NewTool(Outward, ToolOptions):
    PAGES: ClassVar[str]
    """How the paths of the tool's own pages begin."""

    kind: str
    token: Token
    """Sent only to the origin of `url`, and never shown again."""

    @property
    def base_url(self) -> str:
        """People paste the address of whichever page they have open."""
        return re.split(rf"[?#]|(?<!/)/(?:{self.PAGES})(?:[/?#]|$)", str(self.url))[0].rstrip("/")


class LabelStudioOptions(ToolOptions):
    PROJECT, QUESTION = "project", "control"

    project: int = Field(ge=1, lt=2**31)
    control: Word | None = None
    """The name of the <Choices> to learn. Needed where the labelling config has several."""
    id_field: Word | None = None
    """The key of a task's data that holds its item's id. Default: the task's id is the item's."""


class NewLabelStudio(NewTool, LabelStudioOptions):
    PAGES = "projects|api|user"

    kind: Literal["label-studio"]


class ArgillaOptions(ToolOptions):
    PROJECT, QUESTION = "dataset", "question"

    dataset: Word
    """Its name or id."""
    question: Word | None = None
    """The label question to learn. Needed where the dataset has several."""
    field: Word | None = None
    """The field that holds the text or image. Default: the first."""


class NewArgilla(NewTool, ArgillaOptions):
    PAGES = "datasets?|api"

    kind: Literal["argilla"]


def _kind(body: Any) -> Any:
    return body.get("kind", "webhook") if isinstance(body, dict) else getattr(body, "kind", "webhook")


NewDestination = Annotated[
    Annotated[NewWebhook, Tag("webhook")]
    | Annotated[NewLabelStudio, Tag("label-studio")]
    | Annotated[NewArgilla, Tag("argilla")],
    Discriminator(
        _kind,
        custom_error_type="unknown_kind",
        custom_error_message="kind must be webhook, label-studio or argilla",
    ),
]


class DestinationChange(Request):
    enabled: StrictBool | None = None
    token: Token | None = None
    """A new token for an annotation tool."""


class Disconnection(Request):
    force: bool = False
    """Forget an annotation tool at once, without putting its settings back."""


class ToolDetails(Reply):
    """Also holds the options that the tool was connected with. A field that has no value yet is left out."""

    model_config = ConfigDict(extra="allow")

    title: str | None = None
    link: str | None = None
    """The project's page."""
    question: str | None = None
    """The control or question that is learnt."""
    mode: Growing[Mode] | None = None
    changes: list[str] | None = None
    """The tool's settings that the connection changes, a sentence each."""
    notes: list[str] | None = None
    tasks: int | None = None
    ranked: int | None = None
    """Tasks in the order that the tool was last given."""
    left_out: str | None = None
    """How many tasks have no item, and why."""
    warning: str | None = None
    webhook: str | None = None
    """The address that the tool calls when labels change, or why there is none."""

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in serialise(self).items() if name in self.model_fields_set}


class Destination(Reply):
    id: str
    kind: str
    pool: str | None
    """Null for a webhook of the whole workspace."""
    url: str
    events: list[Growing[EventType]] | None
    enabled: bool
    problem: str | None
    """Why it is disabled, or why the latest delivery or exchange with a tool failed."""
    details: Annotated[ToolDetails, BeforeValidator(lambda details: details or {})] = ToolDetails()
    """Empty for a webhook."""
    synced_at: datetime | None = None
    """When a tool was last brought in step."""
    disconnecting: bool = False
    """It has been deleted, and goes once the tool's settings have been put back."""
    created_at: datetime


class DestinationWithSecret(Destination):
    secret: str | None = None
    """A webhook's signing secret. It is shown once."""


class Event(Reply):
    type: Growing[EventType]
    timestamp: datetime
    data: dict[str, Any]
    """Always holds `pool`, and `sequence`, which rises with each event of that pool."""


class DeliveryAttempt(Reply):
    at: datetime
    status_code: int | None
    error: str | None
    seconds: float


class Delivery(Reply):
    id: str
    """The `webhook-id` header of every attempt."""
    destination: str
    url: str
    pool: str
    workspace: str
    type: Growing[EventType]
    sequence: int
    status: Growing[DeliveryStatus]
    attempts: list[DeliveryAttempt]
    """Those that have ended, oldest first."""
    next_attempt_at: datetime | None
    missed: bool = False
    """It was not sent, or not tried again, because its destination was disabled at the time."""
    obstacle: str | None = None
    """Why it cannot be replayed now."""
    request_id: str | None
    created_at: datetime


class DeliveryFilter(Paging):
    pool: Slug | None = None
    destination: Slug | None = None
    status: DeliveryStatus | None = None
