"""An author's `except` clauses and timeouts round the methods of `ctx`."""

import threading

import pytest

from agentserve.testing import say
from tests.servers import eventually, ok


def caught(server, what):
    return ok(server.agent("desk").call("catch", {"what": what}))["result"]


@pytest.mark.parametrize(
    ("what", "kind", "status", "words"),
    [
        ("kv", "ValueError", None, "200"),
        ("mcp", "McpError", None, "no MCP connection 'missing'"),
        ("github", "GitHubError", 501, "GET /user"),
        ("within", "GitHubError", None, "has no repository"),
        ("checkout", "ToolError", None, "There is no checkout"),
    ],
)
def test_an_error_of_the_server_has_its_own_class(server, what, kind, status, words):
    *found, message = caught(server, what)

    assert found == [kind, True, status] and words in message


def test_a_ctx_whose_call_has_ended_says_so(server):
    caught(server, "kv")
    kind, _, _, message = caught(server, "old")

    assert kind == "RuntimeError" and "a call that has ended" in message


def test_an_authors_timeouts_raise_timeout_error(server, scripts):
    hold = threading.Event()
    scripts.plan("impatient", say("Late.", hold=hold))

    assert ok(server.agent("desk").post("/channels/door/impatient")) == [True, True]
    hold.set()
    eventually(lambda: scripts.requests("impatient"))
