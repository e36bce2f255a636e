"""Real servers for tests: Nextbatch itself, and a PostgreSQL database when one is offered."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
from sqlalchemy import create_engine, make_url

KEY = "key-for-tests"
NEXTBATCH = str(Path(sys.executable).with_name("nextbatch"))
QUICK = {
    "ALLOW_HOSTS": "127.0.0.1",
    "RETRAIN_DELAY": "0.2",
    "RETRY_SCALE": "0.05",
    "POLL_SECONDS": "1",
    "THREADS": "1",
}


def until(condition, seconds=60):
    """The first truthy value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def database(kind):
    """Settings for a new, empty database. TEST_POSTGRES_URL names a server on which tests may create some."""
    if kind == "sqlite":
        yield {}
        return
    if not (url := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("need PostgreSQL: TEST_POSTGRES_URL is not set")
    url, name = make_url(url).set(drivername="postgresql+psycopg"), f"test_{secrets.token_hex(6)}"
    admin = create_engine(url, isolation_level="AUTOCOMMIT", pool_pre_ping=True)
    with admin.connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield {"DATABASE_URL": url.set(database=name).render_as_string(hide_password=False)}
    finally:
        with admin.connect() as db:
            db.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
        admin.dispose()


class Api(requests.Session):
    """A session with a base URL and a key."""

    def __init__(self, url, key=KEY):
        super().__init__()
        self.url, self.trust_env = url, False
        if key:
            self.headers["Authorization"] = f"Bearer {key}"

    def request(self, method, url, **options):
        return super().request(method, self.url + url, **{"timeout": 90, **options})

    def ok(self, method, path, body=None, **options):
        reply = self.request(method, path, json=body, **options)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def wait(self, job):
        while job["status"] in ("queued", "running"):
            job = self.ok("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"})
        return job

    def job(self, path, body=None, **options):
        """POST, and return the job once it has ended."""
        return self.wait(self.ok("POST", path, body, headers={"Prefer": "wait=60"}, **options))

    def result(self, path, body=None, **options):
        job = self.job(path, body, **options)
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def all(self, path, **params):
        found = []
        while True:
            page = self.ok("GET", path, params={"limit": 1000, **params})
            found += page["results"]
            if page["next"] is None:
                return found
            params["after"] = page["next"]

    def new_pool(self, items=None, **fields):
        """The path of a new pool."""
        path = (
            "/v1/pools/"
            + self.ok("POST", "/v1/pools", {"name": f"p{secrets.token_hex(4)}", **fields})["name"]
        )
        if items:
            self.result(f"{path}/items", {"items": items})
        return path


class Host:
    """`nextbatch serve`, `api` or `worker`, with its folder, log and settings (named without NEXTBATCH_)."""

    def __init__(self, folder, command="serve", *arguments, **settings):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / "log"
        self.api = Api(self.url)
        own = {
            f"NEXTBATCH_{name}": str(value) for name, value in ({"API_KEY": KEY} | QUICK | settings).items()
        }
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("NEXTBATCH_", "PYTHONDONTWRITE"))
        }
        self.environment = inherited | own | {"XDG_STATE_HOME": str(self.folder / "state")}
        self.command = [NEXTBATCH, command, "--data-dir", str(self.folder / "data"), *arguments]
        self.command += [] if command == "worker" else ["--port", str(self.port)]

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )
        if wait and "--port" in self.command:
            until(self._answers, 90)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(requests.RequestException):
            return self.api.get("/readyz?all" if "serve" in self.command else "/healthz").ok

    def processes(self, *words):
        """Descendants whose command line holds all the words."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if all(word in " ".join(child.cmdline()) for word in words):
                    found.append(child)
        return found

    def kill(self):
        """kill -9 of the whole host."""
        for process in [psutil.Process(self.process.pid), *self.processes()]:
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()
