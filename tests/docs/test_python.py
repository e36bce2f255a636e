"""The examples of docs/python.md, run from a new environment that holds only the client."""

import ast
import json
import re
import socket
import subprocess

import pytest

from nextbatch import Client, Pool
from tests.service.connectors.connected import texts
from tests.support import slow
from tests.support.data import ids
from tests.support.environments import ROOT, new_environment, uv
from tests.support.servers import Api, Host, free_port, until

PAGE = (ROOT / "docs/python.md").read_text()
LOOP, RECEIVER, START, ERROR = re.findall(r"```python\n(.*?)```", PAGE, re.S)
TRUTH = texts(60)


@pytest.fixture(scope="module")
def python(client_wheel, tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("client-only"), client_wheel)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A server that made its own key, in a folder whose own modules have the names of ours."""
    with Host(tmp_path_factory.mktemp("python"), API_KEY="", ALLOW_HOSTS="") as host:
        for name in ("schemas", "service", "workers"):
            (host.folder / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
        (host.folder / "tickets.csv").write_text("\n".join(["text", *TRUTH]))
        host.api = Api(host.url, (host.folder / "data/api-key").read_text().strip())
        yield host


def start(python, host, script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {"XDG_STATE_HOME": host.environment["XDG_STATE_HOME"]}
    return subprocess.Popen([python, "-c", script], cwd=host.folder, env=environment, **pipes)


@pytest.fixture(scope="module")
def exported(python, host):
    """What the loop prints in the end, once a simulated annotator has answered its questions."""
    with start(python, host, LOOP) as loop:
        for _ in range(15):
            text = loop.stdout.readline().removeprefix("Label: ").strip()
            print(TRUTH[text], file=loop.stdin, flush=True)
        rows = [line.split() for line in loop.stdout.read().removeprefix("Label: ").splitlines()]
    assert loop.returncode == 0
    return rows


@slow.INSTALLS
def test_the_environment_holds_only_the_client_and_what_requests_and_pydantic_need(python):
    tree = uv("pip", "tree", "--depth", 1, "--python", python)
    assert re.findall(r"([\w-]+) v\d", tree) == ["nextbatch-client", "pydantic", "requests"]


@slow.INSTALLS
def test_the_loop_runs_in_ten_lines(exported):
    assert len(LOOP.splitlines()) <= 10
    assert [label for _, label, _, _ in exported] == list(TRUTH.values())
    assert sorted(source for _, _, source, _ in exported) == ["human"] * 15 + ["suggested"] * 45


@slow.INSTALLS
def test_a_receiver_takes_ten_more(python, host, exported):
    def listening():
        assert receiver.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    assert len(RECEIVER.splitlines()) <= 10
    with start(python, host, RECEIVER.replace("9000", str(port := free_port()))) as receiver:
        try:
            until(listening)
            assert Api(f"http://127.0.0.1:{port}", None).post("", json={}).status_code == 401
            batch = host.api.result("/v1/pools/tickets/batches", {"size": 3})
            assert ast.literal_eval(receiver.stdout.readline()) == ids(batch)
        finally:
            receiver.kill()


@slow.INSTALLS
def test_the_examples_of_jobs_and_errors(python, host):
    (host.folder / "more.json").write_text(json.dumps([[1, 2], [3, 4]]))
    before = "import nextbatch\npool = nextbatch.Client().create_pool('more')\n"
    script = before + START.replace("more.parquet", "more.json") + ERROR + "print(stored.added)"
    with start(python, host, script) as run:
        job, added = run.stdout.read().split()
    assert (host.api.ok("GET", f"/v1/jobs/{job}")["kind"], added) == ("upload", "2")


def test_the_reference_names_every_call_and_no_other():
    for kind, table in zip((Pool, Client), PAGE.split("| Of a `")[1:], strict=True):
        public = {name for name in vars(kind) if not name.startswith("_")}
        assert set(re.findall(r"`([a-z_]+)`", table)) - {"with"} == public
