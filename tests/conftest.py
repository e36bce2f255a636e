import os
import sys
from collections import Counter
from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.environments import ROOT, uv
from tests.support.receiver import Receiver
from tests.support.servers import Host, database

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as on a host: the test processes share the cores

SHARE_SERVERS = ("tests/service/connectors/", "tests/service/ops/")
"""Each folder's tests stay in one process, since their servers are slow to start. So do any other file's."""


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        file = item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(next(filter(file.startswith, SHARE_SERVERS), file)))
        if not item.nodeid.endswith(item.name):  # Schemathesis gives all its tests one id
            item._id = item.parent.id.child(item.name)
        if (slow := item.get_closest_marker("slow")) and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(f"slow, as they {slow.args[0]}; ARGS=--all runs them"))
    assert len({item.nodeid for item in items}) == len(items), "xdist runs only one of the tests with an id"


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", ())
    )
    if reasons:
        terminalreporter.section("skipped, and why")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5}  {reason}")


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """One shared `nextbatch serve` for each kind of database, started when first needed."""
    with ExitStack() as stack:

        @cache
        def host(kind):
            settings = stack.enter_context(database(kind)) | {"PURGE_DELAY": 0.2, "DELIVERY_SECONDS": 2}
            return stack.enter_context(Host(tmp_path_factory.mktemp(kind), **settings))

        yield host


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, hosts):
    return hosts(request.param)


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def receiver():
    with Receiver() as made:
        yield made


@pytest.fixture(scope="session")
def client_wheel(tmp_path_factory):
    """The client-only distribution, built by way of its sdist."""
    uv(
        "build",
        "--python",
        sys.executable,
        "--out-dir",
        folder := tmp_path_factory.mktemp("dist"),
        ROOT / "python-client",
    )
    return next(folder.glob("*.whl"))
