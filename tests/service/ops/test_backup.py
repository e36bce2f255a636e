import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete, func, select
from standardwebhooks import Webhook

from service.ops import backup
from service.queue import tallies
from service.store import tables
from service.store.database import write
from tests.service.ops.scenes import furnished, png
from tests.service.ops.services import sql
from tests.support import slow
from tests.support.data import export, label
from tests.support.servers import NEXTBATCH, Api, Host, database, until
from tests.support.store import in_process, make_pool


def run(host, command, folder):
    """`nextbatch backup` or `restore`, with the host's settings."""
    arguments = [NEXTBATCH, command, folder, "--data-dir", host.folder / "data"]
    return subprocess.run(arguments, env=host.environment, capture_output=True, text=True)


def succeeds(host, command, folder):
    done = run(host, command, folder)
    assert done.returncode == 0, done.stderr


@slow.CLUSTER
def test_a_backup_of_a_busy_cluster_is_restored_to_sqlite_and_from_there_to_a_new_cluster(
    cluster, receiver, tmp_path
):
    scene = furnished(cluster.apis[0], receiver)
    api, pool = scene.api, scene.pool
    api.ok("DELETE", api.new_pool())
    [(last_pool,)] = cluster.sql("SELECT last_value FROM pools_id_seq")
    api.ok("PATCH", pool, {"paused": True})
    queued = api.ok("POST", f"{pool}/items", {"items": [{"id": "late", "vector": [0, 0, 0, 0]}]})
    before, pairs = export(api, pool), iter(zip(*[iter(list(scene.truth)[30:])] * 2, strict=True))
    with ThreadPoolExecutor(1) as aside:
        saving = aside.submit(succeeds, cluster.apis[1], "backup", tmp_path / "first")
        for pair in pairs:
            if not saving.done():
                label(api, pool, scene.truth, pair, annotator=pair[0])
        saving.result()
    api.ok("DELETE", pool)

    between = Host(tmp_path / "between")
    succeeds(between, "restore", tmp_path / "first")
    succeeds(between, "backup", tmp_path / "second")
    with database("postgres") as own:
        bucket = cluster.s3.new_bucket("restored")
        host = cluster.s3.admit(Host(tmp_path / "last", BLOB_URL=bucket, CONCURRENCY=1, **own))
        succeeds(host, "restore", tmp_path / "second")
        assert "in use" in run(host, "restore", tmp_path / "second").stderr
        with host:
            api = Api(host.url, api.headers["Authorization"].split()[1])
            after = export(api, pool)
            assert all(after[key] == record for key, record in before.items() if record["source"] == "human")
            assert all(record["label"] == scene.truth[key] for key, record in after.items())
            assert [(one["name"], one["predictions"]) for one in api.all(f"{pool}/predictions")] == [
                ("llm", 50)
            ]
            halves = (
                "SELECT name FROM votes JOIN annotators ON annotators.id = annotator_id "
                "WHERE name LIKE '0-%' GROUP BY name HAVING count(*) != 2"
            )
            assert not sql(host, halves)
            assert api.get(f"{scene.pictures}/images/picture").content == png(1)

            api.ok("PATCH", pool, {"paused": False})
            assert api.wait(queued)["result"]["added"] == 1
            batch = api.result(f"{pool}/batches", {"size": 1})
            until(lambda: batch["id"] in [event["data"]["id"] for event in receiver.events("batch.ready")])
            Webhook(scene.secret).verify(receiver.calls[-1].body, receiver.calls[-1].headers)
            api.new_pool()
            assert sql(host, "SELECT max(id) FROM pools") == [(last_pool + 1,)]

    [(segment,)] = sql(between, "SELECT min(blob) FROM segments")
    shutil.rmtree(between.folder / "data" / "blobs" / segment)
    damaged = run(between, "backup", tmp_path / "third")
    assert damaged.returncode == 1 and segment in damaged.stderr
    assert "not empty" in run(between, "backup", tmp_path / "third").stderr


def test_postgresql_numbers_on_from_the_rows_that_sqlite_had(tmp_path, monkeypatch):
    def count_one():
        with write() as db:
            tallies.add(db, pool_id, "job", "batch", "succeeded")
            return db.scalar(select(func.max(tables.tallies.c.id)))

    with in_process("sqlite", monkeypatch, DATA_DIR=tmp_path / "small"):
        pool_id = make_pool("pool")
        assert count_one() == 1
        backup.back_up(tmp_path / "backup", lambda *_: None)
    with in_process("postgres", monkeypatch, DATA_DIR=tmp_path / "large"):
        with write() as db:
            db.execute(delete(tables.keys))
            db.execute(delete(tables.workspaces))
        backup.restore(tmp_path / "backup", lambda *_: None)
        assert count_one() == 2


@pytest.mark.parametrize(
    ("command", "content", "cause"),
    [
        ("backup", None, "no database at"),
        ("restore", None, "not a finished backup"),
        ("restore", "x" * 999, "cannot be read"),
    ],
)
def test_a_wrong_folder_is_refused_by_name(tmp_path, command, content, cause):
    (folder := tmp_path / "backup").mkdir()
    if content:
        (folder / "nextbatch.db").write_text(content)
    done = run(Host(tmp_path / "host"), command, folder)
    assert done.returncode == 1 and cause in done.stderr
