import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
from standardwebhooks import Webhook

from nextbatch.demo.receiver import Receiver
from tests.support import slow
from tests.support.servers import NEXTBATCH, Api, until

pytestmark = pytest.mark.usefixtures("offline")


def working_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()) == folder:
                found.append(process)
    return found


@pytest.fixture
def scratch():
    """For TMPDIR. Under pytest's own folder, the broker's socket would have too long a path."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def start_demo(scratch, *arguments, **settings):
    environment = os.environ | {"TMPDIR": str(scratch)} | settings
    return subprocess.Popen([NEXTBATCH, "demo", *arguments], env=environment, stdout=subprocess.PIPE)


def test_the_demo_beats_random_picks_and_stays_until_ctrl_c_whatever_the_user_s_settings(tmp_path, scratch):
    Path("service.py").write_text("raise SystemExit('shadowed')")
    mine = {"NEXTBATCH_DATABASE_URL": "sqlite:///mine.db", "NEXTBATCH_MAX_ITEMS": "1"}
    with start_demo(scratch, "--keep", "--json", **mine) as demo:
        try:
            result = json.loads(demo.stdout.readline())
            (batch,) = Api(result["url"], result["key"]).all("/v1/pools/digits/batches", status="open")
            assert batch["remaining"]
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert result["accuracy"] > result["random_accuracy"] > 0.7
    assert result["webhooks"] == len(result["curve"]) == 10
    assert not working_in(tmp_path)
    assert not list(scratch.iterdir())
    assert [path.name for path in tmp_path.iterdir()] == ["service.py"]


@slow.BREAKS
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_demo_that_is_stopped_as_it_starts_leaves_nothing_behind(tmp_path, scratch, number):
    with start_demo(scratch) as demo:
        until(lambda: len(working_in(tmp_path)) > 6)
        demo.send_signal(number)
    until(lambda: not working_in(tmp_path) and not list(scratch.iterdir()), 20)


def test_the_demo_s_receiver_takes_only_signed_batches():
    now = datetime.now(UTC)
    body = json.dumps({"type": "batch.ready", "timestamp": now.isoformat(), "data": {"id": "one"}})
    with Receiver() as receiver:
        receiver.secret = "whsec_cmlnaHQ="
        for secret, status, taken in (("whsec_d3Jvbmc=", 401, []), (receiver.secret, 204, ["one"])):
            headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
            headers["webhook-signature"] = Webhook(secret).sign("1", now, body)
            assert Api(receiver.url, None).post("", data=body, headers=headers).status_code == status
            assert list(receiver.batches) == taken
