from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, HttpUrl, StrictBool

from schemas.base import Paging, Reply, Request, Slug

EventType = Literal["batch.ready", "batch.expired", "model.trained", "job.failed", "pool.exhausted"]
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
    events: list[EventType] | None = Field(None, min_length=1)
    """Default: all."""


class DestinationChange(Request):
    enabled: StrictBool


class Destination(Reply):
    id: str
    kind: str
    pool: str | None
    """Null for a webhook of the whole workspace."""
    url: str
    events: list[EventType] | None
    enabled: bool
    problem: str | None
    """Why it is disabled, or why the last exchange with a tool failed."""
    details: dict[str, Any] = {}
    created_at: datetime


class DestinationWithSecret(Destination):
    secret: str | None = None
    """A webhook's signing secret. It is shown once."""


class Event(Reply):
    type: EventType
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
    type: EventType
    sequence: int
    status: DeliveryStatus
    attempts: list[DeliveryAttempt]
    next_attempt_at: datetime | None
    request_id: str | None
    created_at: datetime


class DeliveryFilter(Paging):
    pool: Slug | None = None
    destination: Slug | None = None
    status: DeliveryStatus | None = None
