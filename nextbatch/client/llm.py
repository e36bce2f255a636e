"""Calls to an OpenAI-compatible `/chat/completions`, from several threads, within its rate limits."""

import random
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import requests
from pydantic import BaseModel, Field, ValidationError

from nextbatch.client.connection import BROKEN, FIRST_PATIENCE, retry_after, session_for
from nextbatch.client.errors import BadArgument, Cancelled, Error, Invalid, Unauthorized, Unavailable

Json = dict[str, Any]
PATIENCE = 600
"""Seconds for which one call is tried again while the endpoint is busy or, once it has answered, away."""
_PASSING = (408, 409, 429)
_ABOUT_THE_ITEM = ("context", "content_filter", "content_policy")
"""Found in the error's code or type, where the request's other parts are not at fault."""


class Token(BaseModel):
    token: str
    logprob: float | None
    bytes: list[int] | None = None


class Logprobs(BaseModel):
    content: list[Token] | None = None


class Message(BaseModel):
    content: str | None = None


class Choice(BaseModel):
    message: Message
    logprobs: Logprobs | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = 0
    completion_tokens: int | None = 0


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None


class Declined(NamedTuple):
    detail: str
    about_the_item: bool
    """The endpoint says so. Otherwise it may be refusing every call, as some do once the credit is spent."""


def _fault(reply: requests.Response) -> Json:
    """The `error` object of a reply, in whichever of its usual forms."""
    with suppress(ValueError, AttributeError, IndexError):
        body = reply.json()
        error = (body := body[0] if isinstance(body, list) else body).get("error") or body
        return error if isinstance(error, dict) else {"message": error}
    return {"message": reply.text}


class Endpoint:
    def __init__(
        self,
        url: str,
        key: str | None,
        fields: Mapping[str, Any],
        rate: float | None,
        note: Callable[[str], None],
    ) -> None:
        """`fields` go into every request. `rate` is the most calls a minute."""
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadArgument("The LLM's key holds characters that no key has. Copy it again.")
        self._session = session_for(url, self._key, "an endpoint's address, such as http://127.0.0.1:8080/v1")
        base, mark, query = url.partition("?")
        self._shown = base.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url, self._fields, self._note = self._shown + mark + query, fields, note
        self._gap, self._next_at, self._paused_until = 60 / rate if rate else 0, 0.0, 0.0
        self._guard = threading.Lock()
        self._optional = ["logprobs", "temperature", "json_schema", "response_format"]
        """What is asked for until the endpoint refuses it."""
        self._reached = self.answered = False
        self.stopped = threading.Event()

    def close(self) -> None:
        self._session.close()

    def _body(self, messages: list[Json], schema: Json) -> Json:
        form: Json = {"type": "json_object"}
        if "json_schema" in self._optional:
            form = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        wished = {"logprobs": True, "temperature": 0, "response_format": form}
        return {name: wished[name] for name in wished if name in self._optional} | dict(
            self._fields, messages=messages
        )

    def _await_turn(self) -> None:
        with self._guard:
            due = max(self._next_at, self._paused_until, time.monotonic())
            self._next_at = due + self._gap
        while not self.stopped.wait(max(max(due, self._paused_until) - time.monotonic(), 0)):
            if time.monotonic() >= self._paused_until:
                return
        raise Cancelled("The call was not made.", "cancelled")

    def _do_without(self, fault: Json) -> bool:
        """Stop asking for what the fault names, or else for the least needed. False if nothing is left to give up."""
        said = f"{fault.get('param')} {fault.get('message')}".lower().replace(
            "response_format", "json_schema response_format"
        )
        if self.answered or not self._optional:
            return False
        self._optional.remove(next((name for name in self._optional if name in said), self._optional[0]))
        return True

    def _error(self, reply: requests.Response, fault: Json) -> Error:
        said = " ".join(str(fault.get("message") or fault.get("detail") or reply.reason).split())
        said = (said.replace(self._key, "…") if self._key else said)[:300].rstrip(".")
        detail = f"{self._shown} answered {reply.status_code}: {said}."
        if reply.status_code in (401, 403):
            return Unauthorized(detail + ("" if self._key else " No key was sent."), "llm_refused")
        if reply.status_code in _PASSING or reply.status_code >= 500:
            return Unavailable(detail, "llm_unavailable")
        hint = " Check the model's name, and the address, which usually ends in /v1."
        return Invalid(
            detail + (hint if reply.status_code == 404 or reply.is_redirect else ""), "llm_refused"
        )

    def _parsed(self, reply: requests.Response) -> Completion:
        try:
            completion = Completion.model_validate_json(reply.content)
        except ValidationError:
            raise Unavailable(
                f"{self._shown} does not answer with a chat completion.", "llm_unavailable"
            ) from None
        self.answered = True
        return completion

    def complete(self, messages: list[Json], schema: Json) -> Completion | Declined:
        """The first call must not overlap with another."""
        began, tries = time.monotonic(), 0
        while True:
            self._await_turn()
            try:
                body = self._body(messages, schema)
                reply = self._session.post(
                    self._url, json=body, timeout=(10, PATIENCE), allow_redirects=False
                )
            except requests.exceptions.SSLError as trouble:
                raise Unavailable(
                    f"No secure connection to {self._shown}: {trouble}", "llm_unavailable"
                ) from None
            except BROKEN:
                error: Error = Unavailable(f"No answer from {self._shown}. Is it running?", "llm_unavailable")
                pause = 0.0
            else:
                self._reached = True
                if reply.status_code == 200:
                    return self._parsed(reply)
                fault = _fault(reply)
                error, kind = self._error(reply, fault), f"{fault.get('code')} {fault.get('type')}"
                if reply.status_code in (400, 413, 422):
                    if (explained := any(word in kind for word in _ABOUT_THE_ITEM)) or self.answered:
                        return Declined(error.detail, explained)
                    if self._do_without(fault):
                        continue
                if not isinstance(error, Unavailable) or "insufficient_quota" in kind:
                    raise error
                pause = retry_after(reply)
            pause = max(pause, 0) or min(0.5 * 2**tries, 30) * random.uniform(0.75, 1)
            if time.monotonic() + pause - began > (PATIENCE if self._reached else FIRST_PATIENCE):
                raise error
            tries += 1
            with self._guard:  # all the threads wait, since the limit is on them all
                if pause > 5 and self._paused_until < time.monotonic():
                    self._note(f"{error} Waiting {pause:.0f} s.")
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
