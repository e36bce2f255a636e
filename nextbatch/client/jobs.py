"""Waiting for jobs."""

import time
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from nextbatch.client.connection import Connection, route
from nextbatch.client.errors import Cancelled, Error, StillRunning, error_of
from nextbatch.schemas.jobs import Job, JobStatus

P = ParamSpec("P")
R = TypeVar("R")

UNFINISHED: tuple[JobStatus, ...] = ("queued", "running")
DOING = {
    "upload": "Adding items",
    "labels": "Storing labels",
    "predictions": "Storing predictions",
    "suggest": "Suggesting",
    "shortlist": "Choosing what to ask",
    "encode": "Encoding",
    "batch": "Picking a batch",
    "search": "Searching",
    "train": "Training",
    "recall": "Drawing a sample",
    "audit": "Drawing an audit",
    "certify": "Judging the audit",
}


def wait(http: Connection, job: Job, timeout: float | None = None, began: float = 0) -> Job:
    """The job once it has ended, in whatever way. `timeout` counts from the time `began`."""
    what = DOING.get(job.kind, "Working")
    with http.watcher.progress(what) as report:
        while job.status in UNFINISHED:
            asked = time.monotonic()
            left = 1 if timeout is None else max(began + timeout - asked, 0)
            prefer = {"Prefer": f"wait={min(left, 1):.3f}"}
            job = http.call("GET", route("jobs", job.id), Job, headers=prefer)
            stage = f"waiting for {job.waiting_for}" if job.waiting_for else job.stage
            report(job.progress or None, f"{what} ({stage})" if stage and stage != what.lower() else what)
            if job.status in UNFINISHED:
                if not left:
                    detail = f"The job {job.id} is still {job.status} after {timeout:g} s."
                    raise StillRunning(detail, "still_running", job=job)
                # A server with too many waiters answers at once.
                time.sleep(max(0, asked + min(left, 0.5) - time.monotonic()))
    return job


class Started(Generic[R]):
    """A job that the server has accepted."""

    def __init__(
        self, http: Connection, job: Job, finish: Callable[[Any], "R | Job"] = lambda result: result
    ) -> None:
        """`finish` makes the call's result of the job's, or starts one more job, whose result is the call's."""
        self._http, self._finish = http, finish
        self.job = job
        """As it was last seen."""

    def result(self, timeout: float | None = None) -> R:
        """Wait for the job. Raises its problem if it failed, and `StillRunning` after `timeout` seconds."""
        began = time.monotonic()
        while True:
            job = self.job = wait(self._http, self.job, timeout, began)
            if job.status == "cancelled":
                raise Cancelled(f"The job {job.id} was cancelled.", "cancelled", job=job)
            if job.status == "failed" and job.error:
                raise error_of(job.error, job)
            if not isinstance(outcome := self._finish(job.result), Job):
                return outcome
            self.job, self._finish = outcome, lambda result: result

    def result_or_cancel(self) -> R:
        """As `result`, but Ctrl-C stops the job too. A retrain goes on, since others may have joined it."""
        try:
            return self.result()
        except KeyboardInterrupt:
            if self.job.kind != "train" and self.job.status in UNFINISHED:
                try:
                    self._http.call("POST", route("jobs", self.job.id, "cancel"), Job, retry=False, timeout=5)
                    self._http.watcher.note(f"Cancelled the job {self.job.id}.")
                except Error as error:
                    self._http.watcher.note(f"The job {self.job.id} was not cancelled: {error}")
            raise


class JobCall(Generic[P, R]):
    """A method whose work is a job. Calling it waits for the result; its `start` takes the same and does not."""

    def __init__(self, start: Callable[P, Started[R]]) -> None:
        self.start = start

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.start(*args, **kwargs).result_or_cancel()


class job_call(Generic[P, R]):
    """Makes a `JobCall` of a method that starts a job."""

    def __init__(self, method: Callable[Concatenate[Any, P], Started[R]]) -> None:
        self._method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, owner: object, _: type | None = None) -> JobCall[P, R]:
        if owner is None:
            return self._method  # type: ignore[return-value]  # for `help`
        call: JobCall[P, R] = JobCall(start := partial(self._method, owner))
        vars(call).update(__doc__=self.__doc__, __wrapped__=start)
        return call
