import shutil

import pytest

from tests.service.ops.services import Postgres, Service
from tests.support import slow
from tests.support.data import blobs, label
from tests.support.servers import Host

pytestmark = slow.CLUSTER

PROGRAM = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer(Service):
    def __init__(self, postgres):
        super().__init__()
        self.user, self.url = postgres.user, postgres.url.replace(f":{postgres.port}/", f":{self.port}/")
        self.folder.chmod(0o755)
        (self.folder / "settings.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=nextbatch\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = session\ndefault_pool_size = 60\n"
        )

    def command(self):
        return PROGRAM, "settings.ini"


@pytest.mark.skipif(not PROGRAM, reason="PgBouncer is not installed")
def test_the_loop_runs_through_pgbouncer(tmp_path):
    items, truth = blobs(60)
    with (
        Postgres() as postgres,
        PgBouncer(postgres) as pooler,
        Host(tmp_path, DATABASE_URL=pooler.url) as host,
    ):
        label(host.api, pool := host.api.new_pool(items), truth, list(truth)[:9])
        batch = host.api.result(f"{pool}/batches", {"size": 5})
        assert [item["suggestion"]["label"] for item in batch["items"]] == [
            truth[item["id"]] for item in batch["items"]
        ]
