"""Restarts of the server, and builds that are held up, on one server of their own."""

import socket
from urllib.parse import urlsplit

import pytest

from tests.deployments.operator import (
    INSTRUCTIONS,
    Operator,
    failure,
    live,
    packed,
    tool,
)
from tests.deployments.traffic import reply
from tests.servers import error_of, eventually


@pytest.fixture(scope="module")
def operator(make_site, tmp_path_factory):
    operator = Operator(make_site, tmp_path_factory.mktemp("restarting"), confined=False)
    yield operator
    operator.site.close()


def waiting_for(gate):
    """Python that leaves a mark beside the gate, and then waits for it."""
    return f"""\
import pathlib, time
def wait():
    pathlib.Path({f"{gate}.reached"!r}).open("a").write("x")
    while not pathlib.Path({str(gate)!r}).exists():
        time.sleep(0.02)
"""


def arrivals(gate):
    marks = gate.with_suffix(".reached")
    return len(marks.read_text()) if marks.exists() else 0


def test_deployments_turns_and_builds_come_back_after_a_kill(
    operator, tool_calling_model, tmp_path
):
    def edition(number, imports=""):
        return tool("gated", str(number), imports, "needs_approval=True")

    gate = tmp_path / "gate"
    live(operator.upload("sturdy", edition(1)))
    parked = operator.agent("sturdy").start("gated")
    call_id = parked.wait_for("approval.requested")["callId"]
    live(operator.upload("sturdy", edition(2)))
    slow = packed(INSTRUCTIONS | edition(3, waiting_for(gate) + "wait()"))
    operator.send("sturdy", "upload", content=slow)
    operator.send("orphan", "upload", content=slow)
    eventually(lambda: arrivals(gate) == 2)

    operator.site.kill()
    # As the queue does with a job that has been cut off too often.
    drop = "from django_q.models import OrmQ; OrmQ.objects.latest('id').delete()"
    operator.site.run_python(drop)
    operator.site.start()

    assert operator.call("sturdy", "gated") == 2
    operator.approve(parked, call_id)
    assert reply(parked) == "1"
    gate.touch()
    assert "again after an interruption" in live(operator.outcome("sturdy", 3))["log"]
    assert "was cut off" in failure(operator.outcome("orphan", 1))


def test_the_last_deploy_wins_and_rollback_skips_what_was_never_live(operator, tmp_path):
    gate = tmp_path / "gate"
    live(operator.upload("racing", tool("edition", "1")))
    assert error_of(operator.api.post("/deployments/racing/rollback", json={})) == (409, "conflict")

    slow = tool("edition", "2", waiting_for(gate) + "wait()")
    operator.send("racing", "upload", content=packed(INSTRUCTIONS | slow))
    eventually(lambda: arrivals(gate))
    live(operator.upload("racing", tool("edition", "3")))
    assert "Validating" in operator.generation("racing", 2)["log"]
    gate.touch()
    eventually(lambda: operator.generation("racing", 2)["status"] == "ready")

    assert operator.call("racing", "edition") == 3
    assert live(operator.deploy("racing", "rollback", json={}))["number"] == 1
    assert operator.call("racing", "edition") == 1


def test_sigterm_lets_a_request_that_is_still_arriving_finish(operator):
    site, url = operator.site, urlsplit(operator.site.url)
    address, body = (url.hostname, url.port), b'{"value": "just in time"}'

    def refuses():
        with socket.socket() as late:
            return late.connect_ex(address) != 0

    with socket.create_connection(address, 30) as connection, connection.makefile("rb") as answer:
        connection.sendall(
            b"PUT /v1/secrets/LATE HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            b"Authorization: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            % (operator.api.headers["Authorization"].encode(), len(body))
        )
        assert b"100" in answer.readline()
        site.server.process.terminate()
        eventually(refuses)
        connection.sendall(body)
        response = answer.read()

    assert b"200 OK" in response and b"Connection: close" in response
    assert site.server.process.wait(30) == 0
    site.stop()
    site.start()


def test_a_build_that_passes_its_time_fails(make_site, tmp_path):
    operator = Operator(make_site, tmp_path, build_seconds=1)
    try:
        generation = operator.upload("slow", {"agent/agent.py": "import time; time.sleep(600)"})
    finally:
        operator.site.close()

    assert failure(generation) == "The build did not finish in 1 s."
