"""Deleted data is searched for, byte by byte, wherever a host might have put it."""

import re
import secrets
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from service.store.tables import metadata
from tests.service.ops.scenes import image_url, new_workspace, png, settle
from tests.service.ops.services import drop_stale_copies, sql
from tests.support import slow
from tests.support.data import blobs, label
from tests.support.servers import until

pytestmark = slow.BREAKS


def on_disk(folder):
    found = {}
    for path in folder.rglob("*"):
        with suppress(OSError):  # a folder, or deleted meanwhile
            found[str(path)] = path.read_bytes()
    return found


@pytest.fixture(params=["sqlite", "cluster"])
def place(request, hosts):
    if request.param == "sqlite":
        host = hosts("sqlite")
        return SimpleNamespace(host=host, keepers=[], everything=lambda: on_disk(host.folder / "data"))
    cluster = request.getfixturevalue("cluster")

    def everything():
        found = {
            table.name: repr(cluster.sql(f"SELECT * FROM {table.name}")).encode()
            for table in metadata.sorted_tables
        }
        for host in cluster.hosts:
            found |= on_disk(host.folder / "data")
        return found | cluster.s3.files("cluster")

    return SimpleNamespace(host=cluster.apis[0], keepers=cluster.hosts, everything=everything)


def holders(place, marks):
    everything = place.everything()
    return {
        what: [name for name, content in everything.items() if mark in content]
        for what, mark in marks.items()
    }


def let_the_grace_pass(place, pool_ids):
    host = place.host
    drop_stale_copies(*place.keepers)
    ours = f"delete_after IS NOT NULL AND pool_id IN ({', '.join(str(row[0]) for row in pool_ids)})"
    sql(host, f"UPDATE blobs SET delete_after = 0 WHERE {ours}")
    until(lambda: not sql(host, f"SELECT key FROM blobs WHERE {ours}"))
    drop_stale_copies(*place.keepers)


def marked_pools(api, receiver):
    """A pool of vectors and one of images, each with an item that is like no other, and what would give it away."""
    words = {what: f"{what}-{secrets.token_hex(8)}" for what in ("id", "text", "data", "annotator")}
    vector, shade = np.random.default_rng().normal(size=4).astype(np.float32), secrets.randbelow(200) + 20
    items, truth = blobs(30)
    confidence = np.float32(np.random.default_rng().uniform(0.6, 0.9))
    item = {"id": words["id"], "vector": vector.tolist(), "text": words["text"], "data": [words["data"]]}
    vectors = api.new_pool([*items, item])
    images = api.new_pool(
        [{"id": "kept", "image": image_url(0)}, {"id": words["id"], "image": image_url(shade)}]
    )
    api.ok("POST", f"{vectors}/destinations", {"kind": "webhook", "url": receiver.url})
    api.result(f"{vectors}/batches", {"size": 31})
    said = [{"id": one["id"], "label": "class 0", "confidence": 0.5} for one in items]
    said.append({"id": words["id"], "label": "class 0", "confidence": float(confidence)})
    api.result(f"{vectors}/predictions", {"source": "llm", "predictions": said})
    api.result(f"{vectors}/shortlists", {"source": "another", "size": 31})
    label(api, vectors, truth, list(truth)[:9])
    label(api, vectors, {words["id"]: "class 0"}, [words["id"]], annotator=words["annotator"])
    api.result(f"{vectors}/searches", {"positive": ["0-0"], "size": 31})
    api.result(f"{vectors}/searches", {"positive": [words["id"]], "size": 3})
    api.result(f"{vectors}/models")
    settle(api)
    marks = {what: word.encode() for what, word in words.items()}
    marks |= {"vector": vector.astype(np.float64).tobytes(), "image": png(shade)}
    marks["prediction"] = np.append(np.full(3, 0.5, np.float32), confidence).tobytes()
    return (vectors, images), marks


def test_deleting_an_item_and_then_its_pool_removes_them_everywhere(place, receiver):
    workspace, api = new_workspace(place.host)
    pools, marks = marked_pools(api, receiver)
    mine = "SELECT p.id FROM pools p JOIN workspaces w ON w.id = p.workspace_id WHERE w.name = :name"
    pool_ids = sql(place.host, mine, name=workspace)
    assert all(holders(place, marks).values())

    for pool in pools:
        api.ok("DELETE", f"{pool}/items/{marks['id'].decode()}")
    settle(api)
    let_the_grace_pass(place, pool_ids)
    with suppress(AssertionError):  # SQLite's log is emptied a moment after the last blob has gone
        until(lambda: not any(holders(place, marks).values()), 20)
    assert holders(place, marks) == {what: [] for what in marks}
    assert api.get(f"{pools[1]}/images/kept").content == png(0)
    api.result(f"{pools[0]}/models")

    for pool in pools:
        api.ok("DELETE", pool)
    until(lambda: not sql(place.host, mine, name=workspace))
    let_the_grace_pass(place, pool_ids)
    names = {pool: pool.rpartition("/")[2].encode() for pool in pools}
    until(lambda: not any(holders(place, names).values()), 20)
    left = place.everything()
    for (pool_id,) in pool_ids:
        assert not [name for name in left if re.search(rf"(blobs|blob-copies)/{pool_id}/", name)]
        for table in metadata.sorted_tables:
            if "pool_id" in table.c:
                assert not sql(place.host, f"SELECT 1 FROM {table.name} WHERE pool_id = {pool_id}"), (
                    table.name
                )
