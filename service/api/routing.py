"""What every route shares: keys, parsing, one transaction, idempotency and waiting for a job.

A handler's annotations say the rest. `body` and `query` name pydantic models, other parameters come from the
path, and the return type is the reply. The OpenAPI document is built from the same annotations.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar, get_type_hints

from flask import Response, g, request
from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy import Connection, Row
from werkzeug.http import parse_list_header
from werkzeug.utils import cached_property  # on Python 3.11, that of functools locks all instances at once

from schemas.kinds import Work
from schemas.names import Role
from schemas.problem import Refusal
from schemas.settings import settings
from service.access import keys
from service.api import bodies, idempotency, limits
from service.api.idempotency import Idempotent, Outcome
from service.catalog import items
from service.catalog.pool import LockedPool, Pool
from service.loop import pools
from service.reports import job_reports
from service.store import blobs
from service.store.database import glance, read, write

W = TypeVar("W", bound=Work[Any])
Handler = TypeVar("Handler", bound=Callable[..., Any])
LONGEST_WAIT = 60


class Accepted(NamedTuple, Generic[W]):
    """The reply is this job, of the kind `W`."""

    job_id: str


class Call:
    """One request's caller and transaction. The transaction begins at first use: do slow work before that."""

    def __init__(self, caller: keys.Caller, stack: ExitStack, idempotent: Idempotent | None = None) -> None:
        self.caller, self._stack, self.idempotent = caller, stack, idempotent

    @cached_property
    def db(self) -> Connection:
        if request.method in ("GET", "HEAD"):
            return self._stack.enter_context(read())
        pool = (request.view_args or {}).get("pool")
        return self._stack.enter_context(write(pool and (self.caller.workspace_id, pool)))

    def pool(self, name: str) -> Pool:
        return pools.find(self.db, self.caller, name)

    def lock(self, name: str) -> LockedPool:
        return pools.lock(self.db, self.caller, name)

    def peek(self, name: str) -> Pool:
        """The pool, without beginning the transaction."""
        with glance() as db:
            return pools.find(db, self.caller, name)

    def peek_item(self, pool: str, item_id: str) -> Row:
        """Likewise, so that no connection is held while its image is fetched and decoded."""
        with glance() as db:
            return items.find(db, pools.find(db, self.caller, pool), item_id)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role
    status: int
    handler: Callable[..., Any]
    form: type[BaseModel] | None
    """When set, a multipart `file` with these fields may take the place of the JSON body."""
    media: tuple[str, ...]
    """The types of a reply that is not JSON."""

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)


ROUTES: list[Route] = []


def route(
    line: str,
    role: Role,
    status: int = 200,
    *,
    form: type[BaseModel] | None = None,
    media: tuple[str, ...] = (),
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        method, path = line.split()
        ROUTES.append(Route(method, path, role, status, handler, form, media))
        return handler

    return register


def bearer() -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


@cache
def _adapter(type_: Any) -> TypeAdapter:
    return TypeAdapter(type_)


def _parse(spec: Route) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    query = request.args.to_dict()
    if spec.form and request.mimetype == "multipart/form-data":
        bodies.limit("max_file_bytes", "Bytes in the file", slack=2**16)
        if len(request.files.getlist("file")) != 1 or len(request.files) != 1:
            raise Refusal("send one file, in the multipart field `file`.", field="file")
        return {"body": spec.form.model_validate(query | request.form.to_dict())}
    if "query" in spec.hints:
        parsed["query"] = spec.hints["query"].model_validate(query)
    elif query:
        raise Refusal("unknown query parameter.", field=next(iter(query)))
    bodies.limit("max_body_bytes", "Bytes in the JSON body")
    if "body" in spec.hints:
        parsed["body"] = _adapter(json_body(spec)).validate_json(bodies.json())
    return parsed


def json_body(spec: Route) -> Any:
    """Where a file may be sent instead, the handler takes `JSON model | form model`."""
    return spec.hints["body"].__args__[0] if spec.form else spec.hints["body"]


def _outcome(call: Call, spec: Route, result: Any) -> Outcome:
    if isinstance(result, Accepted):
        return Outcome(
            202, job_reports.get(call.db, call.caller, result.job_id).model_dump_json(), result.job_id
        )
    return Outcome(204, "") if result is None else Outcome(spec.status, result.model_dump_json())


def _patience() -> float:
    for preference in parse_list_header(request.headers.get("Prefer", "")):
        name, _, value = preference.partition(";")[0].partition("=")
        if name.strip().lower() == "wait" and (value := value.strip(' "')).replace(".", "", 1).isdecimal():
            return min(float(value), LONGEST_WAIT)
    return 0


@cache
def _waiters() -> threading.Semaphore:
    return threading.Semaphore(settings().max_waiters)


def wait_if_preferred(job_id: str) -> bool:
    if not _patience() or not _waiters().acquire(blocking=False):
        return False
    try:
        job_reports.wait(job_id, _patience())
    finally:
        _waiters().release()
    return True


def _respond(caller: keys.Caller, outcome: Outcome) -> Response:
    status, body, job_id = outcome
    if job_id and (wait_if_preferred(job_id) or not body):
        with read() as db:
            job = job_reports.get(db, caller, job_id)
        status, body = 200 if job.ended_at and _patience() else 202, job.model_dump_json()
    response = Response(
        body, status, {"Location": f"/v1/jobs/{job_id}"} if job_id else {}, mimetype="application/json"
    )
    if status == 204:
        del response.headers["Content-Type"]
    return response


def _handle(
    spec: Route, caller: keys.Caller, idempotent: Idempotent | None, arguments: dict[str, Any]
) -> Response | Outcome:
    """In the request's transaction."""
    with ExitStack() as stack:
        result = spec.handler(call := Call(caller, stack, idempotent), **arguments)
        if isinstance(result, Response | Outcome):  # an Outcome comes of a transaction of the handler's own
            return result
        if isinstance(result, Accepted):
            limits.admit_job(call.db, caller.workspace_id)
            if not idempotent:  # describing it can wait until the lock is free
                return Outcome(202, "", result.job_id)
        outcome = _outcome(call, spec, result)
        if idempotent:
            idempotent.remember(call.db, outcome)
        return outcome


def serve(spec: Route, **path: str) -> Response:
    with glance() as db:
        caller = keys.authenticate(db, bearer())
        workspace = request.headers.get("Nextbatch-Workspace")
        if any("\0" in step for step in (workspace or "", *path.values())):
            raise Refusal("No name holds a NUL character.", "not_found")
        caller = keys.enter(db, caller, workspace)
    g.workspace_id = caller.workspace_id
    limits.admit_request(caller.workspace_id)
    caller.require(spec.role)
    try:
        parsed = _parse(spec)
    except ValidationError as error:
        raise Refusal.of_errors(error) from None
    idempotent = idempotency.for_request(bearer())
    if idempotent and (outcome := idempotent.recall()):
        return _respond(caller, outcome)
    handle = partial(_handle, spec, caller, idempotent, parsed | path)
    try:
        result = blobs.fetching_outside(handle) if spec.method == "GET" else handle()
    except Refusal:
        # A twin of this request may have got in first, and be the very cause of the refusal.
        if not (idempotent and (outcome := idempotent.recall())):
            raise
        result = outcome
    return result if isinstance(result, Response) else _respond(caller, result)
