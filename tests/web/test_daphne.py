"""The two limits that `agentserve.web.daphne` adds, on raw sockets."""

import json
import resource
import select
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentserve.testing import call
from tests.servers import eventually, ok

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads and caps memory via Linux")

MIB = 2**20
UPLOAD_MIB = 300


@pytest.fixture(scope="module")
def capped(make_site):
    site = make_site(stalled_reader_seconds=1, fresh=True)
    resource.prlimit(site.server.pid, resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))
    yield site
    site.close()


def peak_mib(site):
    status = Path(f"/proc/{site.server.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def request(site, *lines):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(30)
    client.connect(("127.0.0.1", site.flags["port"]))
    client.sendall("\r\n".join([*lines, "Host: localhost", "", ""]).encode())
    return client


@pytest.mark.parametrize(
    ("header", "frame"),
    [
        (f"Content-Length: {UPLOAD_MIB * MIB}", b"%s"),
        ("Transfer-Encoding: chunked", b"100000\r\n%s\r\n"),
    ],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_while_it_is_being_sent(capped, header, frame):
    before, sent = peak_mib(capped), 0
    with request(capped, "POST /shop/v1/session HTTP/1.1", header) as client:
        while not select.select([client], [], [], 0)[0] and sent < UPLOAD_MIB:
            client.sendall(frame % (b"x" * MIB))
            sent += 1
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")

    assert head.startswith(b"HTTP/1.1 413") and json.loads(body)["error"]["code"] == "too_large"
    assert sent < 64
    assert peak_mib(capped) - before < 20
    assert ok(capped.agent().get("/info"))["slug"] == "shop"


def test_a_client_that_reads_only_after_sending_everything_gets_the_refusal(capped):
    body = (b"x" * MIB for _ in range(UPLOAD_MIB))
    assert capped.agent().post("/session", content=body).status_code == 413


def test_large_messages_and_stalled_readers_do_not_grow_memory(capped, model):
    model.add(call("refund", order="big", cents=1))
    chat = capped.agent().start("Park")
    chat.settle()
    empty = peak_mib(capped)
    for _ in range(60):
        chat.send("x" * 1_000_000, whenBusy="queue")
    before, hung_up = peak_mib(capped), select.poll()
    assert before - empty < 100  # Left to Python's collector, their dead requests hold over 140.
    upgrade = [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
    ]
    with ExitStack() as readers:
        for _ in range(2):
            for route, headers in (("stream", []), ("ws", upgrade)):
                line = f"GET /shop/v1{chat.path}/{route} HTTP/1.1"
                reader = readers.enter_context(request(capped, line, *headers))
                assert reader.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 101")
                hung_up.register(reader, select.POLLHUP)
        eventually(lambda: len(hung_up.poll(0)) == 4)

    assert peak_mib(capped) - before < 60  # The four were owed 240.
    assert len(chat.settle()) == chat.get()["nextIndex"]
