"""Where the libraries that talk to Redis, PostgreSQL and S3 would do the wrong thing if left to their defaults."""

import os
import shutil
import subprocess
import sys
import time

import pytest
import requests
from werkzeug import Request, Response

from tests.service.connectors.served import Served
from tests.service.ops.scenes import image_url, png
from tests.service.ops.services import Redis, drop_stale_copies
from tests.support import slow
from tests.support.servers import free_port


def run(code, environment):
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def ask_broker(url, **others):
    return run(
        "from service.outbox import broker; broker.backlog('select')", {"NEXTBATCH_BROKER_URL": url, **others}
    )


@pytest.mark.skipif(
    not (shutil.which("openssl") and shutil.which("redis-server")), reason="needs both programs"
)
def test_the_brokers_certificate_is_checked_and_another_programs_broker_ignored(tmp_path):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*make, *subject], check=True, capture_output=True)
    tls = (
        "--tls-port",
        port,
        "--tls-key-file",
        key,
        "--tls-cert-file",
        certificate,
        "--tls-auth-clients",
        "no",
    )
    with Redis(*tls) as redis:
        url = f"rediss://127.0.0.1:{port}/0"
        assert "CERTIFICATE_VERIFY_FAILED" in ask_broker(url, CELERY_BROKER_URL=redis.url).stderr
        assert ask_broker(f"{url}?ssl_cert_reqs=required&ssl_ca_certs={certificate}").returncode == 0


@slow.CLUSTER
def test_options_in_the_database_url_join_ours(cluster):
    code = (
        "from service.store.database import engine;"
        "print(*engine().connect().exec_driver_sql("
        "\"SELECT current_setting('search_path'), current_setting('lock_timeout')\").one())"
    )
    url = f"{cluster.postgres.url}?options=-c%20search_path%3Dours"
    assert run(code, {"NEXTBATCH_DATABASE_URL": url}).stdout.split() == ["ours", "30s"]


@slow.CLUSTER
def test_a_hosts_idle_copies_of_blobs_are_dropped_and_fetched_again(cluster):
    host = cluster.apis[0]
    pools = [host.api.new_pool([{"id": "a", "image": image_url(shade)}]) for shade in (1, 2)]
    copies = []
    for pool in pools:
        host.api.get(f"{pool}/images/a")
        copies.append(max((host.folder / "data").glob("blob-copies/*/*/0/image"), key=os.path.getmtime))
    os.utime(copies[0].parents[1], (0, time.time() - 5 * 3600))
    drop_stale_copies(host)
    assert [copy.exists() for copy in copies] == [False, True]
    assert host.api.get(f"{pools[0]}/images/a").content == png(1)


@slow.CLUSTER
def test_blobs_are_deleted_on_a_store_without_bulk_delete_and_past_one_that_resists(cluster, tmp_path):
    def picky(request):
        if "delete" in request.args or (request.method == "DELETE" and "/1/a/" in request.path):
            return Response(status=403)
        url = cluster.s3.environment["AWS_ENDPOINT_URL"] + request.full_path
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(
                request.method, url, data=request.get_data(), headers=dict(request.headers)
            )
        return Response(reply.content, reply.status_code, {"ETag": reply.headers.get("ETag", "")})

    code = """
from service.store import blobs, database, migrations
migrations.migrate()
for key in ("1/a", "1/b"):
    blobs.save(key, "file", b"")
    with database.write() as db:
        blobs.release(db, [key], -1)
blobs.collect_garbage()
"""
    with Served(Request.application(picky)) as store:
        ours = {"NEXTBATCH_DATA_DIR": str(tmp_path), "NEXTBATCH_BLOB_URL": cluster.s3.new_bucket("picky")}
        ended = run(code, cluster.s3.environment | ours | {"AWS_ENDPOINT_URL": store.url})
    assert ended.returncode == 0, ended.stderr
    assert list(cluster.s3.files("picky")) == ["blobs/1/a/file"]


def test_an_sqlite_that_is_too_old_is_refused_by_name(tmp_path):
    code = "import sqlite3; sqlite3.sqlite_version_info = 3, 34, 1; import service.store.migrations as m; m.migrate()"
    assert "needs 3.35 or later" in run(code, {"NEXTBATCH_DATA_DIR": str(tmp_path)}).stderr
