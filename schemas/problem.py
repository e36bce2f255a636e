"""Errors that users read, as RFC 9457 problems."""

from http import HTTPStatus

from pydantic import BaseModel, Field, ValidationError


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="Names the field, item or row, and says what to do.")


class Refusal(Exception):
    """Work that cannot be done as asked. A request answers with its problem; a job fails with it."""

    def __init__(self, detail: str, status: int = 422) -> None:
        # A detail may quote users' text, which may hold what no database or JSON encoder accepts.
        detail = detail.encode(errors="backslashreplace").decode().replace("\0", "\\0")
        super().__init__(detail)
        self.problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)


def explain(error: ValidationError, within: str = "") -> str:
    """The first few faults, each with the path of its field. Never quotes a value: it may be a token."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:5]:
        place = (
            step for step in fault["loc"] if step not in ("<one>", "<many>")
        )  # the tags of a label's forms
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        path = (within + "".join(steps)).lstrip(".") or "body"
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{path}: {'unknown field' if fault['type'] == 'extra_forbidden' else message}")
    more = error.error_count() - len(faults)
    return "; ".join(faults) + (f"; and {more} more" if more else "")
