"""One user of one pool, with all four interfaces at hand and a stopwatch."""

import csv
import json
import subprocess
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.serving import settle, timed
from benchmarks.sweep.pools import Made
from nextbatch import Client
from tests.service.console.visitor import Page, Visitor
from tests.support.servers import KEY, NEXTBATCH, Host


def number(id: str) -> int:
    return int(id.removesuffix(".jpg"))


class User:
    def __init__(self, host: Host, made: Made, name: str) -> None:
        self.host, self.made, self.name, self.api = host, made, name, host.api
        self.path, self.page = f"/v1/pools/{name}", f"/pools/default/{name}"
        self.client, self.browser = Client(host.url, KEY), Visitor(host.url)
        self.pool = self.client.pool(name)
        self.times: dict[str, dict[str, float]] = {}
        self.suffix = ""

    def time(
        self, feature: str, before: Callable[[], object] | None = None, **calls: Callable[[], object]
    ) -> None:
        """Each call starts on an idle server, but for what `before` sets off."""
        for interface, call in calls.items():
            settle(self.host)
            if before:
                before()
            self.time_now(feature, interface, call)

    def time_now(self, feature: str, interface: str, call: Callable[[], object]) -> None:
        self.times.setdefault(feature, {})[interface] = seconds = timed(call)[0]
        print(f"{seconds:8.2f}  {self.name}, {interface}: {feature}", flush=True)

    def id(self, row: int) -> str:
        return f"{row}{self.suffix}"

    def truth(self, rows: Iterable[int]) -> dict[str, Any]:
        """The answers of a simulated annotator who is always right."""
        return {self.id(row): self.made.label(row) for row in rows}

    def votes(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        return [{"id": id, "label": label} for id, label in self.truth(rows).items()]

    def sheet(self, rows: Iterable[int]) -> Path:
        with (path := self.host.folder / f"{uuid.uuid4().hex}.csv").open("w", newline="") as file:
            cells = ((id, x if isinstance(x, str) else json.dumps(x)) for id, x in self.truth(rows).items())
            csv.writer(file).writerows([("id", "label"), *cells])
        return path

    def release(self) -> None:
        for batch in self.pool.batches("open"):
            self.client.release_batch(batch.id)
        settle(self.host)

    def post(self, step: str, **body: Any) -> Any:
        return self.api.result(f"{self.path}/{step}", body)

    def post_file(self, path: str, file: Path, **options: Any) -> None:
        with file.open("rb") as content:
            self.api.result(path, files={"file": content}, params=options)

    def get(self, step: str, **query: Any) -> None:
        _download(self.api, self.path + step, query)

    def run(self, *words: object) -> None:
        done = subprocess.run(
            [NEXTBATCH, *map(str, words)],
            env=self.host.environment,
            cwd=self.host.folder,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()

    def run_out(self, *words: object, suffix: str = "csv") -> None:
        self.run(*words, "--out", out := self.host.folder / f"{uuid.uuid4().hex}.{suffix}")
        out.unlink(missing_ok=True)

    def open(self, step: str, **query: Any) -> None:
        _download(self.browser, self.page + step, query)

    def submit(self, step: str, files: Any = None, **fields: Any) -> None:
        """From the form's page to that of the job's result, without the wait for a browser to reload it."""
        form = self.browser.open("/jobs").form("/sign-out")
        shown = Page(
            self.browser.post(f"{self.page}/{step}", data={"csrf": form.fields["csrf"]} | fields, files=files)
        )
        assert shown.status == 200, shown.text
        if shown.path.startswith("/jobs/"):
            job = self.api.wait(self.api.ok("GET", "/v1" + shown.path.partition("?")[0]))
            assert job["status"] == "succeeded", job["error"]
            _download(self.browser, shown.path, {})


def _download(session: Any, path: str, query: dict[str, Any]) -> None:
    with session.get(path, params=query, stream=True) as reply:
        assert reply.ok, reply.text
        for _ in reply.iter_content(2**20):
            pass
