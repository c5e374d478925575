"""An agent with Slack channels, as an author would write it."""

from tests.channels_app.slack.web_api import ALERTS, ANN, BOB, CYD
from tests.servers import Chat, ok

FILES = {
    "instructions.md": "You run a help desk.\n",
    "agent.py": """\
from agentserve import Agent

agent = Agent(
    model="chat:scripted", tools=["ask", "task", "memory"], description="Helps with orders."
)
""",
    "channels/slack.py": f"""\
from agentserve import SlackChannel

channel = SlackChannel(
    approvers=["{CYD}"], watch=["{ALERTS}"], debounce=3600, prompts=["Where is my order?"]
)
""",
    "channels/private.py": f"""\
from agentserve import SlackChannel

channel = SlackChannel(
    env_prefix="PRIVATE", author_only=True, users=["{ANN}", "{BOB}"], stream=False,
    watch=["{ALERTS}"], watch_bots=True, debounce=0, direct_messages=False,
)
""",
    "tools/refund.py": '''\
import json
import os
from pathlib import Path

from agentserve import Context, tool


@tool(needs_approval=True)
def refund(ctx: Context, order: str) -> str:
    """Return the money for an order."""
    with (Path(os.environ["SHOP_DIR"]) / "ledger").open("a") as ledger:
        print(json.dumps({"tool": "refund", "callId": ctx.call_id, "about": order}), file=ledger)
    return "refunded"
''',
    "tools/report.py": '''\
from agentserve import File, tool


@tool(effect="read")
def report() -> File:
    """Make the sales report."""
    return File(b"day,sales\\n1,7\\n", name="sales.csv")
''',
    "tools/announce.py": '''\
from agentserve import Context, tool


@tool
def announce(ctx: Context, channel: str, text: str, task: str = "") -> str | None:
    """Post to a channel, and perhaps take up a task there."""
    if task:
        return ctx.sync.slack.start(channel, text, task, via="slack")
    return ctx.sync.slack.post(channel, text, via="slack")
''',
}
_GATED = '''\
import json
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from agentserve import Approval, Context, tool


@tool(needs_approval=Approval({policy}))
def {name}(
    ctx: Context, order: str, cents: Annotated[int, Field(gt=0)],
    unit: Literal["EUR", "USD"] = "EUR"
) -> str:
    """Send money for an order."""
    with (Path(os.environ["SHOP_DIR"]) / "ledger").open("a") as ledger:
        print(json.dumps(dict(about=order, cents=cents, unit=unit)), file=ledger)
    return "sent"
'''
_POLICIES = {
    "pay": 'groups=["finance"], editable=["cents", "unit"], describe="Pay {cents} to <!here>"',
    "wire": 'count=2, editable=["cents"]',
    "credit": 'wait=False, groups=["finance"]',
    "tip": 'by="user"',
}
FILES |= {f"tools/{name}.py": _GATED.format(name=name, policy=p) for name, p in _POLICIES.items()}
FILES |= {
    "subagents/clerk/instructions.md": "You handle refunds.\n",
    "subagents/clerk/agent.toml": 'description = "Handles refunds."\n',
    "subagents/clerk/tools/refund.py": FILES["tools/refund.py"],
}
SHAPED = """\
from pydantic import BaseModel

from agentserve import Agent


class Verdict(BaseModel):
    urgent: bool


agent = Agent(model="chat:scripted", tools=[], output=Verdict)
"""


def write_desk(folder, without=()):
    for name, text in FILES.items():
        if not name.startswith(without):
            (folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "agent" / name).write_text(text)
    return folder


def heard(request):
    """What the model was told since it last spoke."""
    last = max((n for n, m in enumerate(request.messages) if m["role"] != "user"), default=-1)
    return "\n\n".join(message["text"] for message in request.messages[last + 1 :])


def call_of(card):
    return next(iter(card.buttons.values()))["value"].split()[0]


def chat_of(slack_site, root, slug="desk"):
    """The session of a thread, through the HTTP API."""
    agent, key = slack_site.agent(slug), f":{root.channel}:{root.ts}"
    [found] = [
        session
        for session in ok(agent.get("/sessions"))["sessions"]
        if session["continuationToken"].endswith(key)
    ]
    return Chat(agent, found)


def health(slack_site, slug="desk", channel="slack"):
    channels = ok(slack_site.agent(slug).get("/info"))["channels"]
    return next(each["health"] or {} for each in channels if each["id"] == channel)
