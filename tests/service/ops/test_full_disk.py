import os
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from tests.support import slow
from tests.support.data import blobs, export, label, npz
from tests.support.servers import Host, until

pytestmark = slow.BREAKS


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with suppress(FileNotFoundError):
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder]).returncode == 0:
            yield folder
            subprocess.run(["umount", "--lazy", folder], check=True)
            return
    pytest.skip("this user may not mount a small file system")


def fill(path):
    with path.open("ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(os.urandom(4096))


def assert_says_full(problem):
    assert problem["status"] == 507 and "disk is full" in problem["detail"], problem


def test_a_full_disk_is_named_and_loses_nothing_acknowledged(tmp_path, small_disk):
    items, truth = blobs(3000)
    with Host(tmp_path, CONCURRENCY=1, LEASE_SECONDS=3, SHUTDOWN_SECONDS=1) as host:
        api = host.api
        pool = api.new_pool(items)
        too_large = npz(vector=np.random.default_rng(0).normal(size=(900_000, 4)))
        assert_says_full(api.post(f"{pool}/items", files=too_large).json())
        api.ok("PATCH", pool, {"paused": True})
        batch = api.ok("POST", f"{pool}/batches", {"size": 5})
        api.ok("PATCH", pool, {"paused": False})

        fill(small_disk / "filler")
        acknowledged = {}
        for item_id, given in truth.items():
            reply = api.post(f"{pool}/labels", json={"labels": [{"id": item_id, "label": given}]})
            if not reply.ok:
                break
            acknowledged[item_id] = given
            fill(small_disk / "filler")
        assert_says_full(reply.json())
        assert_says_full(api.post(f"{pool}/items", json={"items": blobs(500, seed=1)[0]}).json())
        until(lambda: fill(small_disk / "filler") or api.get("/readyz").status_code == 503)
        assert len(export(api, pool)) == len(items)

        (small_disk / "filler").unlink()
        label(api, pool, truth, [item_id])
        acknowledged[item_id] = truth[item_id]
        fill(small_disk / "filler")
        host.kill()
        (small_disk / "filler").unlink()
        host.start()
        records = export(api, pool)
        assert {key: one["label"] for key, one in records.items() if one["source"] == "human"} == acknowledged
        assert len(records) == len(items) and api.wait(batch)["status"] == "succeeded"
        assert api.result(f"{pool}/items", {"items": blobs(500, seed=1)[0]})["added"] == 500
