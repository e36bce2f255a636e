"""A slow bucket must not use up the database's connections."""

import shutil

import pytest
from obstore.store import MemoryStore

from service.app import create_app
from service.catalog.pool import lock_pool
from service.catalog.predictions import Predictions
from service.loop import models
from service.store import blobs
from service.store.database import engine, write
from tests.support.servers import KEY
from tests.support.store import in_process, make_pool


class Bucket:
    """Notes how many connections are in use at each download."""

    def __init__(self):
        self._store, self.held = MemoryStore(), []
        self.put = self._store.put

    def get(self, path):
        self.held.append(engine().pool.checkedout())
        return self._store.get(path)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    made = Bucket()
    with in_process("sqlite", monkeypatch, DATA_DIR=tmp_path, BLOB_URL="s3://unused"):
        monkeypatch.setattr(blobs, "_bucket", lambda: made)
        yield made


@pytest.mark.parametrize("path", ["/v1/pools/p/export", "/pools/default/p/export"])
@pytest.mark.parametrize("is_lost", [False, True])
def test_a_request_holds_no_connection_while_it_fetches_arrays(bucket, tmp_path, path, is_lost):
    key = blobs.reserve(pool_id := make_pool("p"))
    if not is_lost:
        Predictions.empty(3).save(key)
        shutil.rmtree(tmp_path / "blob-copies")  # as on another host
    with write() as db:
        trained = models.Trained("auto", 0, [], 1, 0, None, {}, 0, key)
        models.record(db, lock_pool(db, pool_id), trained, models.Movement())
    client = create_app().test_client()
    client.post("/sign-in", data={"key": KEY})
    assert client.get(path, headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
    assert bucket.held and not any(bucket.held)
