"""Secrets at rest, and who becomes the operator, over restarts of an API host."""

import os
import shutil

import pytest

from tests.service.ops.scenes import image_url
from tests.service.ops.test_backup import run, succeeds
from tests.support import slow
from tests.support.servers import KEY, Api, Host

pytestmark = slow.BREAKS

NEW, OLD = "a-new-made-up-key-of-some-length", "an-old-made-up-key-of-some-length"
HOOK = "http://127.0.0.1:9/hook/T01/1made-up-token?token=made-up-token"


def host(folder, **settings):
    """Without workers, so nothing is ever sent."""
    return Host(
        folder, "api", **{"BROKER_URL": f"redis+socket://{folder}/none", "API_PROCESSES": 1} | settings
    )


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def address(made):
    with made:
        return made.api.all("/v1/destinations")[0]["url"]


def test_secrets_are_sealed_private_and_survive_a_change_of_key_and_a_restore(tmp_path):
    first, umask = tmp_path / "first", os.umask(0)
    try:
        (first / "data").mkdir(parents=True)
        with host(first) as made:
            secret = made.api.ok("POST", "/v1/destinations", {"url": HOOK})["secret"]
            reader = Api(made.url, made.api.ok("POST", "/v1/keys", {"role": "read"})["key"])
            assert reader.all("/v1/destinations")[0]["url"] == "http://127.0.0.1:9/hook/…"
            succeeds(made, "backup", tmp_path / "plain")
    finally:
        os.umask(umask)
    for folder in (first / "data", tmp_path / "plain"):
        assert [path for path in folder.rglob("*") if path.stat().st_mode & 0o077] == []
        assert secret.encode() not in stored(folder) and b"made-up-token" not in stored(folder)
    succeeds(second := host(tmp_path / "second"), "restore", tmp_path / "plain")
    assert address(second) == HOOK

    assert address(host(first, SECRET_KEY=OLD)) == HOOK
    assert address(host(first, SECRET_KEY=f"{NEW},{OLD}")) == HOOK
    succeeds(host(first), "backup", tmp_path / "keyless")
    assert stored(tmp_path / "keyless" / "blobs") == b""
    ended = run(host(tmp_path / "third"), "restore", tmp_path / "keyless")
    assert ended.returncode == 1 and "NEXTBATCH_SECRET_KEY" in ended.stderr
    assert address(host(tmp_path / "third", SECRET_KEY=NEW)) == HOOK


def test_a_host_that_lacks_the_key_leaves_the_others_and_their_backups_as_they_are(tmp_path):
    with host(tmp_path / "first") as first:
        first.api.ok("POST", "/v1/destinations", {"url": HOOK})
    with host(tmp_path / "stray", DATABASE_URL=f"sqlite:///{first.folder}/data/nextbatch.db") as stray:
        assert "that is not set" in stray.log.read_text()
    succeeds(first, "backup", tmp_path / "backup")


@pytest.mark.parametrize("generated", [True, False])
def test_a_key_that_is_exported_for_the_command_never_changes_who_the_operator_is(tmp_path, generated):
    def operators(made, *keys):
        with made:
            return [Api(made.url, key).get("/v1/workers").status_code for key in keys]

    with host(tmp_path, API_KEY="" if generated else KEY) as made:
        own = (tmp_path / "data/api-key").read_text() if generated else KEY
        reader = Api(made.url, own).ok("POST", "/v1/keys", {"role": "read"})["key"]
    assert own not in made.log.read_text()
    stranger = "some-other-servers-key" if generated else f"nb_{'x' * 43}"
    assert operators(host(tmp_path, API_KEY=reader), own, reader) == [200, 403]
    assert operators(host(tmp_path, API_KEY=stranger), own, stranger) == [200, 401]
    replacing = {"OPERATOR_KEY": NEW, "API_KEY": reader} if generated else {"API_KEY": NEW}
    assert operators(host(tmp_path, **replacing), own, NEW) == [401, 200]
    assert operators(host(tmp_path, API_KEY=""), own, NEW) == [401, 200]


def test_a_second_host_without_the_keys_file_does_not_replace_a_generated_key(tmp_path):
    with host(tmp_path / "first", API_KEY="") as first:
        shared = {"DATABASE_URL": f"sqlite:///{first.folder}/data/nextbatch.db", "API_KEY": "some-other-key"}
        with host(tmp_path / "second", **shared):
            keys = (first.folder / "data/api-key").read_text(), "some-other-key"
            assert [Api(first.url, key).get("/v1/workers").status_code for key in keys] == [200, 401]


def test_a_key_that_was_revoked_after_a_backup_stays_revoked_when_that_is_restored(tmp_path):
    with host(tmp_path / "first", API_KEY="") as first:
        api = Api(first.url, generated := (first.folder / "data/api-key").read_text())
        leaked, kept = (api.ok("POST", "/v1/keys", {"role": "admin", "operator": True}) for _ in range(2))
        succeeds(first, "backup", tmp_path / "backup")
        for key in (leaked, api.all("/v1/keys")[0]):
            api.ok("DELETE", f"/v1/keys/{key['id']}")
    succeeds(second := host(tmp_path / "second", API_KEY=""), "restore", tmp_path / "backup")
    with second:
        keys = leaked["key"], generated, kept["key"]
        assert [Api(second.url, key).get("/v1/pools").status_code for key in keys] == [401, 401, 200]
    shutil.rmtree(first.folder)
    ended = run(host(tmp_path / "third"), "restore", tmp_path / "backup")
    assert ended.returncode == 0 and "work again" in ended.stderr


def test_a_backup_without_the_uploaded_images_fails(hosts, tmp_path):
    server = hosts("sqlite")
    pool = server.api.new_pool([{"id": "a", "image": image_url(1)}], features={"image": "classic"})
    image = max((server.folder / "data/blobs").glob("*/*/0/image"), key=os.path.getmtime)
    shutil.move(image, tmp_path / "image")
    ended = run(server, "backup", tmp_path / "backup")
    shutil.move(tmp_path / "image", image)
    server.api.ok("DELETE", pool)
    assert ended.returncode == 1 and image.parents[1].name in ended.stderr
