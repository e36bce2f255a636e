"""Tells trouble with the database, the disk or the blob store from faults in our own code."""

import errno

from obstore.exceptions import BaseError as BlobStoreError
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError, TimeoutError

from schemas.problem import Problem, Refusal


def _disk_is_full(error: BaseException) -> bool:
    if isinstance(error, DBAPIError):
        return (
            getattr(error.orig, "sqlite_errorname", "") == "SQLITE_FULL"
            or getattr(error.orig, "sqlstate", "") == "53100"
        )
    # NumPy reports a short write as an OSError without a number.
    return isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT) or " requested and " in str(error)
    )


def passing(error: BaseException) -> Problem | None:
    """The problem to report if `error` may be gone on another try."""
    if _disk_is_full(error):
        return Refusal(
            "The server's disk is full. Nothing of this was stored; free some space and try again.", 507
        ).problem
    lost = isinstance(error, DBAPIError) and error.connection_invalidated
    if lost or isinstance(error, OperationalError | InterfaceError | TimeoutError):
        return Refusal("The database is unavailable. Try again shortly.", 503).problem
    if isinstance(error, BlobStoreError):
        return Refusal("The blob store is unavailable. Try again shortly.", 503).problem
    return None
