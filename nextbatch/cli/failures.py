"""How a command fails: one line on stderr, and an exit code that says what kind of failure it was."""

import re
from enum import IntEnum

from nextbatch.client import errors


class ExitCode(IntEnum):
    REFUSED = 1
    USAGE = 2
    UNAVAILABLE = 3
    KEY = 4
    NOT_FOUND = 5
    NOTHING_LEFT = 6


_EXIT_CODES = {
    errors.BadArgument: ExitCode.USAGE,
    errors.Unavailable: ExitCode.UNAVAILABLE,
    errors.Unauthorized: ExitCode.KEY,
    errors.Forbidden: ExitCode.KEY,
    errors.NotFound: ExitCode.NOT_FOUND,
}
_DETAILS = {
    ("bad_key", None): "The key is missing, unknown or revoked. Check NEXTBATCH_API_KEY or --key.",
    ("pool_not_found", None): (
        "There is no pool {pool!r}. `nextbatch status` lists the pools, and `nextbatch add` makes one."
    ),
    ("no_model", "model"): (
        "--model: no such model has been trained. Train one with `nextbatch train {pool} --model KIND`."
    ),
}
"""By code and field, for the problems whose own remedy is a call of the API."""
_OPTIONS = {
    *("audit_size", "class_loss", "classes", "image_folder", "multi_label", "task", "workspace"),
    *("allow_private", "control", "dataset", "id_field", "mode", "project", "question", "token"),
}
"""Fields of the API that are options here, beside those that say how a file is read."""
_NAME = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|`(\w+)`|\b([a-z]+_[a-z_]+)\b""")


def _option(field: str | None) -> str | None:
    from nextbatch.schemas.files import ItemFileOptions, LabelFileOptions, PredictionFileOptions

    of_files = (form.model_fields for form in (ItemFileOptions, LabelFileOptions, PredictionFileOptions))
    if field and field.startswith("features."):
        return f"--{field.removeprefix('features.').replace('_', '-')}"
    return f"--{field.replace('_', '-')}" if field and field in _OPTIONS.union(*of_files) else None


def with_options(message: str) -> str:
    """Respell the API's field names as options, except within the user's own text, which is quoted."""
    message = message.replace("`quoted` to false", "--unquoted").replace(
        "own, or to true", "own, or --quoted"
    )
    return _NAME.sub(lambda found: _option(found[1] or found[2]) or found[0], message)


class Failure(Exception):
    def __init__(self, detail: str, code: ExitCode = ExitCode.REFUSED, status: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        """The HTTP status, when the failure is the server's answer."""

    @classmethod
    def of(cls, error: errors.Error, pool: str | None = None) -> "Failure":
        detail = error.detail
        if ours := _DETAILS.get((error.code, error.field)):
            detail = ours.format(pool=pool) if pool or "{pool" not in ours else detail
        else:
            if option := _option(error.field):
                detail = f"{option}: {detail.removeprefix(f'{error.field}: ')}"
            if error.status:  # the client's own messages hold paths, unquoted
                detail = with_options(detail)
        return cls(detail, _EXIT_CODES.get(type(error), ExitCode.REFUSED), error.status)


def foreseen(error: Exception) -> Failure | None:
    """The error as users should read it, or None if it is a fault of ours."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, errors.Error):
        return Failure.of(error)
    if isinstance(error, BrokenPipeError):  # `| head`, which Typer ends quietly
        return None
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return Failure(f"{where}{error.strerror or error}.")
    return _of_server_code(error)


def _of_server_code(error: Exception) -> Failure | None:
    """For the commands that run the server's code in this process."""
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError, DBAPIError

    from nextbatch.schemas.problem import Problem
    from schemas.problem import Refusal

    if isinstance(error, Refusal):
        return Failure.of(errors.error_of(Problem(**error.problem.model_dump())))
    if isinstance(error, ValidationError) and error.title == "Settings":
        faults = (
            "".join(f"NEXTBATCH_{str(name).upper()}: " for name in fault["loc"][:1]) + fault["msg"]
            for fault in error.errors()
        )
        return Failure("; ".join(faults) + ".", ExitCode.USAGE)
    if isinstance(error, ArgumentError):
        return Failure(f"NEXTBATCH_DATABASE_URL: {error}.", ExitCode.USAGE)
    if isinstance(error, DBAPIError):
        cause = " ".join(str(error.orig).split())
        return Failure(f"The database (NEXTBATCH_DATABASE_URL) cannot be used: {cause}", ExitCode.UNAVAILABLE)
    return None
