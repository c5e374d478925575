"""What an agent's code prints, logs and raises reaches the server's log from its host."""

import json

from agentserve.testing import call, say
from tests.host.authoring.conftest import KEY
from tests.servers import eventually, ok
from tests.sessions.scripted_agents import settled, statuses

MASKED = "[secret DESK_KEY]"


def records(server, **fields):
    text = server.server.log.rpartition("\n")[0]
    assert KEY[:12] not in text and KEY[-8:] not in text
    lines = [json.loads(line) for line in text.split("\n") if line.startswith("{")]
    return [line for line in lines if fields.items() <= line.items()]


def of_turn(server, scripts, how):
    chat = scripts.start(server.agent("desk"), how, call("say", how=how), say("Done."))
    events = settled(chat)
    lines = records(server, agent="desk", sessionId=chat.id, turnId=events[-1]["turnId"])
    return [line for line in lines if line["logger"] != "agentserve.turn"], statuses(events)


def test_printed_pieces_become_masked_lines_of_their_turn(server, scripts):
    lines, _ = of_turn(server, scripts, "print")

    assert [(line["logger"], line["message"]) for line in lines] == [
        ("agentserve.stdout", f"one line {MASKED}"),
        ("agentserve.stdout", f"slowly {MASKED}"),
        ("agentserve.stderr", "to errors"),
        ("agentserve.stdout", "no end"),
    ]


def test_log_records_keep_their_level_and_fields(server, scripts):
    (own, library, warning), _ = of_turn(server, scripts, "log")

    assert own["logger"] == "agentserve.agent.desk" and own["level"] == "info"
    assert (own["message"], own["order"], own["cents"]) == (f"Refunded {MASKED}", "A1", 5)
    assert (library["level"], library["message"]) == ("warning", "running low")
    assert "tools/say.py:" in warning["message"] and "UserWarning: old way" in warning["message"]


def test_a_traceback_has_the_authors_line(server, scripts):
    [line], status = of_turn(server, scripts, "raise")

    assert status == ["failed"] and line["level"] == "error"
    assert 'raise ValueError(f"{key} was refused")' in line["traceback"]
    assert line["traceback"].endswith(f"ValueError: {MASKED} was refused")
    assert "tools/say.py" in line["traceback"].splitlines()[1]


def test_so_has_that_of_an_error_which_the_server_raised(server):
    assert server.agent("desk").post("/channels/door/unready").status_code == 500

    found = eventually(lambda: [r for r in records(server) if "McpError" in r.get("traceback", "")])
    assert 'await ctx.mcp.tools("missing")' in found[0]["traceback"]


def test_output_past_sys_stdout_is_masked_wherever_it_is_split(server):
    assert not ok(server.agent("desk").call("say", {"how": "descriptors"}))["isError"]

    def text():
        return "\n".join(line["message"] for line in records(server, agent="desk"))

    eventually(lambda: "from a fork" in text())
    assert f"{MASKED} after a full pipe" in text() and f"from a child {MASKED}" in text()


def test_serve_logs_a_breakpoint_and_goes_on(server, scripts):
    [line], status = of_turn(server, scripts, "stop")

    assert status == ["completed"]
    assert "tools/say.py:" in line["message"] and "is skipped" in line["message"]


def test_a_changed_secret_reaches_a_running_on_start(server):
    eventually(lambda: records(server, message=f"The key has {len(KEY)} letters"))
    admin = server.agent("", server.create_token("keys", "deploy"))
    try:
        ok(admin.put("/agents/desk/secrets/DESK_KEY", json={"value": "a-new-value"}))
        eventually(lambda: records(server, message="The key has 11 letters"))
    finally:
        admin.delete("/agents/desk/secrets/DESK_KEY")
