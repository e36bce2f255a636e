"""Clients that stop halfway."""

import resource
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from tests.support import slow
from tests.support.servers import KEY, Host

pytestmark = slow.BREAKS

SIGNED = f"Host: here\r\nAuthorization: Bearer {KEY}\r\n"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder, (_, hard) = tmp_path_factory.mktemp("stalls"), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 10_000), hard))
    with Host(
        folder, "api", BROKER_URL=f"redis+socket://{folder}/none", API_PROCESSES=1, STALL_SECONDS=4
    ) as made:
        yield made
    assert "Traceback" not in made.log.read_text()


def begun(stack, host, start):
    link = stack.enter_context(socket.create_connection(("127.0.0.1", host.port), timeout=60))
    link.sendall(start.encode())
    return link


def rest(link):
    with suppress(ConnectionResetError):
        return link.makefile("rb").read()
    return b""


@pytest.mark.parametrize(
    ("start", "count"),
    [
        ("GET /healthz HTTP/1.1\r\nHost: he", 700),
        (f"POST /v1/pools HTTP/1.1\r\n{SIGNED}Content-Length: 50\r\n\r\n{{", 150),
        ("GET /healthz HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\r\n", 150),
    ],
    ids=["half a header", "half a body", "never closing"],
)
def test_stalled_connections_are_ended_and_others_are_served_meanwhile(host, start, count):
    with ExitStack() as stack:
        stalled = [begun(stack, host, start) for _ in range(count)]
        asking = begun(stack, host, f"GET /v1/pools HTTP/1.1\r\n{SIGNED}Connection: close\r\n\r\n")
        assert rest(asking).startswith(b"HTTP/1.1 200")
        assert not any(rest(link).startswith(b"HTTP/1.1 5") for link in stalled)


def test_headers_may_not_trickle_for_ever_but_a_body_may_take_its_time(host):
    body = b'{"name":"slow"}'
    with ExitStack() as stack:
        start = f"POST /v1/pools HTTP/1.1\r\n{SIGNED}Connection: close\r\n"
        headers = begun(stack, host, f"{start}Padding: ")
        upload = begun(stack, host, f"{start}Content-Length: {len(body)}\r\n\r\n")
        cut = False
        for byte in body:
            time.sleep(0.4)
            upload.sendall(bytes([byte]))
            try:
                headers.sendall(b"x")
            except OSError:
                cut = True
        assert cut and rest(upload).startswith(b"HTTP/1.1 201")
