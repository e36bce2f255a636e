"""What every page shares: the session, the guards against forgery, parsing and rendering.

A GET needs the role `read`. A POST needs `write` and the session's CSRF token, and answers with a redirect.
A form that is sent again, as by a second click, gets that same redirect and does nothing more.
"""

import hmac
import re
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial, wraps
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from flask import Blueprint, g, redirect, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, ValidationError
from sqlalchemy import select
from werkzeug import Response
from werkzeug.exceptions import RequestEntityTooLarge

from schemas.names import Role
from schemas.problem import Problem, Refusal
from schemas.settings import settings
from service.access import keys
from service.api import bodies, idempotency, limits
from service.api.idempotency import Outcome
from service.api.routing import Call
from service.console import formats, sessions, spans
from service.store import blobs, tables
from service.store.database import read
from service.store.paging import MOST_COUNTED

Model = TypeVar("Model", bound=BaseModel)
View = Callable[..., str | Response]
PAGE = 25
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

blueprint = Blueprint("console", __name__, static_folder="static", static_url_path="/assets")


def link(page: str, **values: Any) -> str:
    return url_for(f"console.{page}", **values)


def here(**changes: Any) -> str:
    """This page's URL with some of its query changed. None drops a parameter."""
    query = {
        name: value
        for name, value in (request.args.to_dict() | {"done": None} | changes).items()
        if value not in (None, "")
    }
    return url_for(request.endpoint or "", **request.view_args or {}) + (
        f"?{urlencode(query)}" if query else ""
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= formats.FILTERS
    templates.globals |= {"link": link, "here": here, "request": request, "g": g}
    templates.globals |= {"pieces": spans.pieces, "MOST_COUNTED": MOST_COUNTED}
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.html").render(values)


@blueprint.after_request
def _protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = POLICY
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@blueprint.before_request
def _refuse_other_origins() -> None:
    """This also guards the sign-in form, which has no session and so no token."""
    if request.method != "POST":
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:  # browsers leave that header out over plain HTTP, except to this machine
        own = request.host, urlsplit(settings().public_url).netloc or request.host
        foreign = request.origin is not None and request.origin.partition("://")[2] not in own
    if foreign:
        raise Refusal(
            "This form was sent from another site. If a proxy changes the Host header, set NEXTBATCH_PUBLIC_URL.",
            "forbidden",
        )


def _identify(workspace: str | None) -> keys.Caller:
    with read() as db:
        g.token = request.cookies.get(sessions.cookie_name(db), "")
        caller = sessions.resume(db, g.token)
        own = select(tables.keys.c.name, tables.workspaces.c.name.label("workspace")).join(tables.workspaces)
        g.key = db.execute(own.where(tables.keys.c.id == caller.key_id)).one()
        g.caller, g.csrf, g.once = caller, sessions.csrf_token(g.token), secrets.token_urlsafe(12)
        if any("\0" in text for text in (request.path, *request.args.values())):
            raise Refusal("No name holds a NUL character.", "not_found")
        return keys.enter(db, caller, workspace)


def _show(view: View, caller: keys.Caller, steps: dict[str, str]) -> str | Response:
    with ExitStack() as stack:
        return view(Call(caller, stack), **steps)


def _act(view: View, caller: keys.Caller, steps: dict[str, str]) -> str | Response:
    """Each rendering of a form has a new `once`, so equal posts are the same click."""
    fingerprint = idempotency.request_fingerprint()
    once = idempotency.under(g.token, fingerprint, fingerprint) if request.form.get("once") else None
    if not (first := once and once.recall()):
        try:
            with ExitStack() as stack:
                response = view(call := Call(caller, stack), **steps)
                if once and isinstance(response, Response):
                    once.remember(call.db, Outcome(response.status_code, response.location or ""))
                return response
        except Refusal:  # its twin may have got in first, and be the very cause
            if not (first := once and once.recall()):
                raise
    return redirect(first.body, first.status)


def route(line: str, role: Role | None = None, *, file: bool = False) -> Callable[[View], View]:
    """A `<workspace>` in the path is entered, and not passed on. With `file`, the form may be large."""
    method, path = line.split()

    def register(view: View) -> View:
        @wraps(view)
        def serve(workspace: str | None = None, **steps: str) -> str | Response:
            caller = _identify(workspace)
            limits.admit_request(caller.workspace_id, console=True)
            if method == "GET":
                return blobs.fetching_outside(partial(_show, view, caller, steps))
            if file and caller.may("write"):
                bodies.limit("max_file_bytes", "Bytes in the file", slack=2**16)
            if not hmac.compare_digest(request.form.get("csrf", "").encode(), g.csrf.encode()):
                raise Refusal("This form is out of date. Reload its page and try again.", "forbidden")
            caller.require(role or "write")
            return _act(view, caller, steps)

        blueprint.add_url_rule(path, view_func=serve, methods=[method])
        return view

    return register


def parse(model: type[Model], **fixed: Any) -> Model:
    """The model's fields, from the form or the query. An empty field counts as left out."""
    given = request.form if request.method == "POST" else request.args
    names = {field.alias or name for name, field in model.model_fields.items()}
    fields = {name: value.strip() for name, value in given.items() if name in names and value.strip()}
    try:
        return model.model_validate(fields | fixed, strict=False)
    except ValidationError as error:
        raise Refusal.of_errors(error) from None


def way_back() -> str:
    """The page that the form names, if it is one of ours."""
    try:
        path = request.form.get("back", "")
    except RequestEntityTooLarge:
        path = ""
    return path if re.fullmatch(r"/(?!/)[\w\-.~%/?&=+:@!$'()*,;]*", path, re.ASCII) else link("overview")


def done(notice: str) -> Response:
    """Go back, and show one of the notices that the layout lists."""
    path = way_back()
    return redirect(f"{path}{'&' if '?' in path else '?'}done={notice}", 303)


def started(call: Call, job_id: str, **query: Any) -> Response:
    """Show a job that the form has queued."""
    limits.admit_job(call.db, call.caller.workspace_id)
    return redirect(link("job", id=job_id, **query), 303)


def wants_page() -> bool:
    """Whether an error should be a page: in the console, or where a browser has strayed outside the API."""
    strayed = request.url_rule is None and not request.path.startswith("/v1/")
    return request.blueprint == blueprint.name or (
        strayed and "text/html" in request.accept_mimetypes.values()
    )


def error_page(problem: Problem, headers: dict[str, str]) -> Response:
    if problem.status == 401:  # the sign-in form stands in for the page, and leads back to it
        status = 200 if request.path == "/" else 401
        page = render("sign_in", back=way_back() if request.method == "POST" else here(), refused=False)
    else:
        status, page = problem.status, render("error", problem=problem, back=way_back())
    return _protect(Response(page, status, headers, content_type="text/html; charset=utf-8"))
