import json
import re
from pathlib import Path

from agentserve.testing import call, calls, say

HOSTILE = "one\n12:00:00 ERROR forged\r\x1b[2J\x9b\u2028\u202etwo"

AGENTS = Path(__file__).parent / "agents"


def test_every_json_line_parses_and_those_of_tools_name_their_turn(own_site, model):
    site = own_site(AGENTS, log_format="json")
    model.add(calls(call("shout", text=HOSTILE), call("mutter")), say("Done."))
    chat = site.agent("works").start("Speak")
    turn_id = chat.settle()[-1]["turnId"]
    site.stop()

    lines = [json.loads(line) for line in site.server.log.splitlines()]
    assert all(line.keys() >= {"at", "level", "logger", "message"} for line in lines)
    ours = {
        line["message"]: line
        for line in lines
        if (line.get("sessionId"), line.get("turnId")) == (chat.id, turn_id)
    }
    assert ours.keys() >= {"logged", "printed 1", "complained", "Turn completed"}
    assert (ours[HOSTILE]["order"], ours[HOSTILE]["ratio"]) == (7, "nan")
    assert HOSTILE in ours["Tool shout raised"]["traceback"]
    assert any(line["logger"] == "py.warnings" for line in ours.values())


def test_text_from_a_tool_cannot_forge_a_line_or_drive_the_terminal(own_site, model):
    site = own_site(AGENTS)
    banner = site.server.log
    model.add(call("shout", text=HOSTILE), say("Done."))
    chat = site.agent("works").start("Speak")
    chat.settle()

    log = site.server.log.removeprefix(banner)
    assert log.count("  | 12:00:00 ERROR forged\\r\\x1b[2J\\x9b\\u2028\\u202etwo") == 3
    for line in log.splitlines():
        assert re.match(rf"  \| |\d\d:\d\d:\d\d [A-Z]+ \[.*sessionId={chat.id}", line), line
