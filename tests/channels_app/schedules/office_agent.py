"""The office agent's model, and what tests do with its server."""

import json
import re
from pathlib import Path

from agentserve.testing import call, fail, say
from tests.servers import Chat, ok

OFFICE = Path(__file__).parent / "agents/office"
SCHEDULES, REMINDERS = "/admin/schedules/schedule/", "/admin/schedules/reminder/"


def respond(request):
    """`CALL tool {input}` calls a tool, and `FAIL` fails. All else is repeated."""
    last = request.messages[-1]
    if last["role"] == "user" and "FAIL" in last["text"]:
        return fail(400)
    if asked := last["role"] == "user" and re.match(r"CALL (\w+) (.*)", last["text"]):
        return call(asked[1], **json.loads(asked[2]))
    return say(f"Heard: {last['text']}", chunks=1)


def asking(tool, **input):
    return f"CALL {tool} {json.dumps(input)}"


def set_clock(env, instant):
    path = Path(env["OFFICE_CLOCK"])
    path.with_suffix(".new").write_text(instant)
    path.with_suffix(".new").replace(path)


def chat_of(agent, session_id):
    return Chat(agent, {"sessionId": session_id, "continuationToken": None})


def dispatch(site, name, chore=""):
    (site.folder / "chore").write_text(chore)
    return ok(site.api.post(f"/dev/schedules/{name}"))


def row_of(staff_client, path, search):
    """The address of the one row that a search of an admin list finds."""
    [row] = set(
        re.findall(rf'href="({path}\w+/)change/', staff_client.get(path, params={"q": search}).text)
    )
    return row
