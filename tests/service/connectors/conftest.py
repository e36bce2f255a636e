import os

import pytest

from tests.service.connectors.fake_studio import FakeStudio
from tests.service.connectors.studio import RealStudio
from tests.support.servers import Host


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    """A server of these tests' own, as they kill its workers."""
    made = Host(tmp_path_factory.mktemp("connectors"), LEASE_SECONDS=3, POLL_SECONDS=0.5)
    made.environment["NEXTBATCH_PUBLIC_URL"] = made.url
    with made:
        yield made


@pytest.fixture
def api(host):
    yield host.api
    for destination in host.api.all("/v1/destinations"):
        host.api.delete(f"/v1/destinations/{destination['id']}?force=true")


@pytest.fixture(scope="package")
def fake_studio():
    with FakeStudio() as made:
        yield made


@pytest.fixture(scope="package")
def real_studio(tmp_path_factory):
    if not (executable := os.environ.get("TEST_LABEL_STUDIO")):
        pytest.skip("need Label Studio: TEST_LABEL_STUDIO is not set")
    made = RealStudio(executable, tmp_path_factory.mktemp("label-studio"))
    try:
        made.start()
        yield made
    finally:
        made.stop()


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.timeout(900))])
def studio(request):
    return request.getfixturevalue(f"{request.param}_studio")
