from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Union

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator

from .base import Growing, Paging, Reply, Slug
from .kinds import KINDS
from .problem import Problem

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
if TYPE_CHECKING:
    AnyResult = Reply | None
else:
    AnyResult = Union[*(kind.result_type() for kind in KINDS.values())]


@cache
def _results_of(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(KINDS[kind].result_type())


class Job(Reply):
    id: str
    kind: str
    pool: str
    workspace: str
    file: str | None = None
    """The name of the file that it reads."""
    queue: str
    status: Growing[JobStatus]
    progress: float = Field(ge=0, le=1)
    stage: str | None
    """What a running job is doing."""
    waiting_for: str | None
    """Why a queued job has not started."""
    result: AnyResult
    """Its form follows from `kind`. In a list of jobs, a batch comes without its items."""
    error: Problem | None
    attempts: int
    request_id: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @field_validator("result", mode="before")
    @classmethod
    def _by_kind(cls, result: Any, info: ValidationInfo) -> Any:
        """A client may meet a kind that is newer than itself, and then sees no result."""
        kind = info.data.get("kind")
        return _results_of(kind).validate_python(result) if result is not None and kind in KINDS else None


class JobFilter(Paging):
    pool: Slug | None = None
    status: JobStatus | None = None
    kind: Slug | None = None


class Queue(Reply):
    name: str
    queued: int
    running: int
    oldest_seconds: float
    """How long the oldest entry that is due has waited."""
    workers: int


class Worker(Reply):
    name: str
    queue: str
    """A queue, or `sweeper`."""
    started_at: datetime
    seen_at: datetime


class Readiness(Reply):
    ready: bool
    checks: dict[str, bool]
