"""How a command fails: one line on stderr, and an exit code that says what kind of failure it was."""

from enum import IntEnum


class Code(IntEnum):
    REFUSED = 1
    USAGE = 2
    UNAVAILABLE = 3
    KEY = 4
    NOT_FOUND = 5
    NOTHING_LEFT = 6


class Failure(Exception):
    def __init__(self, detail: str, code: Code = Code.REFUSED, status: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        """The HTTP status, when the failure is the server's answer."""

    @classmethod
    def of_problem(cls, status: int, detail: str) -> "Failure":
        codes = {401: Code.KEY, 403: Code.KEY, 404: Code.NOT_FOUND}
        return cls(detail, codes.get(status, Code.UNAVAILABLE if status >= 500 else Code.REFUSED), status)


def foreseen(error: Exception) -> Failure | None:
    """The error as users should read it, or None if it is a fault of ours."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, BrokenPipeError):  # `| head`, which Typer ends quietly
        return None
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return Failure(f"{where}{error.strerror or error}.")

    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError, DBAPIError

    from schemas.problem import Refusal

    if isinstance(error, Refusal):
        return Failure.of_problem(error.problem.status, error.problem.detail)
    if isinstance(error, ValidationError) and error.title == "Settings":
        faults = (
            "".join(f"NEXTBATCH_{str(name).upper()}: " for name in fault["loc"][:1]) + fault["msg"]
            for fault in error.errors()
        )
        return Failure("; ".join(faults) + ".", Code.USAGE)
    if isinstance(error, ArgumentError):
        return Failure(f"NEXTBATCH_DATABASE_URL: {error}.", Code.USAGE)
    if isinstance(error, DBAPIError):
        cause = " ".join(str(error.orig).split())
        return Failure(f"The database (NEXTBATCH_DATABASE_URL) cannot be used: {cause}", Code.UNAVAILABLE)
    return None
