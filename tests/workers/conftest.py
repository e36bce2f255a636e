import pytest

from service.app import create_app
from tests.support.servers import KEY
from tests.support.store import in_process
from workers.pool_data import snapshots


@pytest.fixture(params=["sqlite", "postgres"])
def http(request, tmp_path, monkeypatch):
    """The API, in this process and with no worker: the test runs the jobs."""
    monkeypatch.setattr(snapshots, "_warm", {})  # each new database numbers its pools from 1
    with in_process(request.param, monkeypatch, DATA_DIR=tmp_path, RETRAIN_DELAY=600):
        client = create_app().test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {KEY}"
        yield client
