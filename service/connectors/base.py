"""What a connector is: the interface of an annotation tool, and the calls that carry its token."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel
from urllib3.util import parse_url
from werkzeug.utils import cached_property
from xxhash import xxh3_64_hexdigest

from schemas.destinations import ToolOptions
from schemas.problem import Refusal
from service.base import outbound
from service.base.chunks import Label
from service.base.faults import Away
from service.tasks import SINGLE_LABEL, Task

Json = dict[str, Any]
Options = TypeVar("Options", bound=ToolOptions)
Memory = TypeVar("Memory", bound=BaseModel)
MAX_REPLY_BYTES = 2**28


@dataclass(frozen=True)
class Question:
    """One thing that annotators are asked about one part of a task."""

    name: str
    classes: tuple[str, ...] = ()
    task: Task = SINGLE_LABEL
    medium: Literal["text", "image"] = "text"
    key: str = ""
    """Where a task holds the text or image."""
    flaw: str | None = None
    """Why nothing can be learnt from it; completes a sentence that begins with its name."""


class ToolAnswer(NamedTuple):
    user: str
    label: Label | None
    """None for a skip, or for anything else that closes a task without a person's label."""
    at: float
    ground_truth: bool = False
    marked: str | None = None
    """For spans: the `mark_of` the task's text. They say nothing of an item that has another."""


def mark_of(text: str | None) -> str:
    return xxh3_64_hexdigest((text or "").encode(errors="replace"))


@dataclass(frozen=True, slots=True)
class ToolTask:
    id: str
    item: str | None
    """The id of its item, if it has one."""
    content: str | None
    """Its text, or its image's URL."""
    answers: Sequence[ToolAnswer] = ()
    done: bool = False
    """The tool shows it to nobody any more."""
    batch: str | None = None
    """The batch for which we made it."""


@dataclass(frozen=True)
class Changes:
    total: int
    """All the tasks that the tool holds."""
    cursor: Any
    """Where the next reading starts, once every page is stored."""
    pages: Iterable[Sequence[ToolTask]]


@dataclass(frozen=True)
class Draft:
    """A task to make."""

    item: str
    batch: str
    content: str | None
    data: Json
    like: str | None
    """A finished task of the same item, which this one repeats."""


class Pick(NamedTuple):
    task: str
    suggestion: Label | None
    confidence: float | None
    text: str | None = None
    """For spans: the item's."""


class ToolPrediction(NamedTuple):
    version: str
    task: str
    label: Label
    confidence: float | None


@dataclass(frozen=True)
class Survey:
    """What a connection check finds."""

    title: str
    link: str
    changes: list[str]
    """The settings that a connection changes, a sentence each."""
    total: int
    sample: Sequence[ToolTask]
    notes: list[str] = field(default_factory=list)
    answers: Sequence[ToolAnswer] = ()
    """Where the tool has an `identity`: some of its oldest."""


def origin(url: str) -> tuple[str | None, str | None, int | None] | None:
    """By the parser that makes the call: parsers differ on where the host of an odd URL ends."""
    try:
        parts = parse_url(url)
    except ValueError:
        return None
    return parts.scheme, parts.host, parts.port or {"http": 80, "https": 443}.get(parts.scheme or "")


class Tool(ABC, Generic[Options, Memory]):
    """One project in a tool, for one sync. Methods raise Away or Refusal, and may be repeated after a crash."""

    name: ClassVar[str]
    options_type: type[Options]
    memory_type: type[Memory]
    serves_in_order: ClassVar[bool]
    """Whether annotators get our order by default. If not, the tool is best given only our batches."""
    token_advice: ClassVar[str]
    shows_spans: ClassVar[bool] = False
    calls_back: ClassVar[bool] = False
    """Whether it has `subscribe`."""

    def __init__(
        self, url: str, token: Callable[[], str], approved: bool, options: Json, memory: Json
    ) -> None:
        self.url, self._token, self.approved = url, token, approved
        self.options = self.options_type.model_validate(options)
        self.memory = self.memory_type.model_validate(memory)
        """The connector's own notes, which are kept between syncs."""
        self.warning: str | None = None
        """Something that it had to leave out."""
        self.seconds = 120

    def identity(self) -> str | None:
        """Tells the project, at any address, from other servers' of its number. None where no two share a number."""
        return None

    @abstractmethod
    def credentials(self) -> dict[str, str]:
        """The headers that sign a request."""

    @abstractmethod
    def questions(self) -> list[Question]: ...

    @abstractmethod
    def survey(self) -> Survey:
        """Change nothing, but note in `memory` what `restore` must put back."""

    @abstractmethod
    def read(self, cursor: Any) -> Changes:
        """At least the tasks that changed since `cursor`; all of them for None."""

    @abstractmethod
    def compare(self, known: Sequence[str]) -> tuple[list[str], list[ToolTask]]:
        """Those of the known tasks that were deleted, and tasks that `read` missed."""

    @abstractmethod
    def add(self, drafts: Sequence[Draft]) -> list[str]:
        """Make these tasks, and return their ids."""

    @abstractmethod
    def delete(self, task: str) -> None:
        """Delete a task that `add` made twice."""

    @abstractmethod
    def rank(self, picks: Sequence[Pick]) -> None:
        """Put these tasks first, in this order, in place of whatever we ranked before."""

    @abstractmethod
    def restore(self, hook: str | None) -> None:
        """Undo `rank` without spoiling work in progress, and any subscription of the URL `hook`."""

    @abstractmethod
    def complaint(self, error: Json) -> object:
        """The part of an error reply that says what is wrong."""

    @cached_property
    def token(self) -> str:
        """Unsealed only now, so that a missing key is reported like any other trouble with the tool."""
        return self._token()

    @property
    def project(self) -> str:
        return str(getattr(self.options, self.options.PROJECT))

    @property
    def id_field(self) -> str | None:
        """Where a task holds its item's id, if the user has said."""
        return None

    def locate(self) -> None:
        """Replace a name in `options` by an id that lasts."""

    def reachable(self, image: str, task: str) -> str:
        """The address under which we can fetch a task's image."""
        return image

    def held_open(self) -> int:
        """The most tasks that annotators can have open, and so keep from each other."""
        return 0

    def model_versions(self) -> dict[str, int]:
        """How many predictions each of the user's own models has in the project. Never ours."""
        return {}

    def predictions(self) -> Iterable[ToolPrediction]:
        """Of those versions, about the question. A task's come oldest first."""
        return ()

    def drifted(self) -> bool:
        """Whether someone has undone `rank`."""
        return False

    def subscribe(self, url: str, headers: dict[str, str]) -> None:
        """Have `url` called when labels change."""

    @cached_property
    def question(self) -> Question:
        wanted, found = getattr(self.options, self.options.QUESTION), self.questions()
        question = next((one for one in found if one.name == wanted), None)
        if question is None:
            names = ", ".join(repr(one.name) for one in found) or "none"
            raise Refusal(
                f"the {self.options.PROJECT} has no {self.options.QUESTION} {wanted!r}. It has {names}.",
                "tool_mismatch",
                field=self.options.QUESTION,
            )
        if question.flaw:
            raise Refusal(f"{question.name!r} {question.flaw}.", "tool_mismatch", field=self.options.QUESTION)
        return question

    def send(self, method: str, url: str, headers: dict[str, str], **options: Any) -> outbound.Response:
        if origin(url) != origin(self.url):
            raise ValueError("a token goes only to its own tool")
        options = {"seconds": self.seconds, "max_bytes": MAX_REPLY_BYTES} | options
        try:
            reply = outbound.patiently(
                lambda: outbound.call(method, url, headers=headers, approved=self.approved, **options),
                self.seconds / 2,
            )
        except outbound.Unreachable as error:
            raise Away(f"Cannot reach {self.name} at {self.url}: {error}.") from None
        if reply.status >= 500 or reply.status == 429:
            raise Away(f"{self.name} at {self.url} answered {reply.status}.")
        return reply

    def signed(self, method: str, url: str, **options: Any) -> outbound.Response:
        return self.send(method, url, self.credentials(), **options)

    def call(
        self, method: str, path: str, body: Any = None, *, missing_ok: bool = False, **query: Any
    ) -> Any:
        """The reply's JSON. With `missing_ok`, None for a 404."""
        reply = self.signed(method, self.url + path, json=body, params=query)
        if reply.status == 204:
            return None
        found = self.parse(reply)
        if reply.status < 300:
            return found
        if reply.status == 404 and missing_ok:
            return None
        raise self.refusal(reply, f"{method} {path}")

    def parse(self, reply: outbound.Response) -> Any:
        if 300 <= reply.status < 400:
            raise Refusal(
                f"{self.url} redirects, and redirects are not followed. Give the final address.",
                "tool_mismatch",
                field="url",
            )
        try:
            return reply.json()
        except ValueError:
            raise self.wrong_server() from None

    def wrong_server(self) -> Refusal:
        return Refusal(
            f"{self.url} does not answer as {self.name} does. Check the address.", "tool_refused", field="url"
        )

    def refusal(self, reply: outbound.Response, what: str) -> Refusal:
        said = str(self.complaint(self.parse(reply))).replace(self.token, "…")
        if reply.status in (401, 403):
            return Refusal(
                f"{self.name} refused it for {what}: {said[:300].rstrip('.')}. {self.token_advice}",
                "tool_refused",
                field="token",
            )
        return Refusal(f"{self.name} answered {reply.status} to {what}: {said[:300]}", "tool_refused")
