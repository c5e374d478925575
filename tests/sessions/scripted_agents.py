"""Variants of the shop agent, and a model that keeps one script for each conversation."""

import shutil
from collections import deque
from contextlib import contextmanager
from pathlib import Path

from agentserve.testing import ScriptedModel, call
from benchmarks.log_rules import broken_rules
from tests.servers import AGENTS, data

PARTS = Path(__file__).parent / "agents"


def build_agents(folder, *variants):
    """Copy the shop with more tools, once as it is and once with each variant's `agent.py`."""
    for slug in ("shop", *variants):
        agent = shutil.copytree(AGENTS / "shop" / "agent", folder / slug / "agent")
        shutil.copytree(PARTS / "tools", agent / "tools", dirs_exist_ok=True)
        if slug != "shop":
            shutil.copy(PARTS / "settings" / f"{slug}.py", agent / "agent.py")
    return folder


class Scripts:
    """A conversation is known by its first message, so many can be under way at once."""

    def __init__(self):
        self.model = ScriptedModel(respond=lambda request: self._steps[_name(request)].popleft())
        self._steps = {}

    def plan(self, name, *steps):
        assert name not in self._steps
        self._steps[name] = deque(steps)

    def extend(self, name, *steps):
        self._steps[name].extend(steps)

    def start(self, agent, name, *steps):
        self.plan(name, *steps)
        return agent.start(name)

    def requests(self, name):
        return [request for request in self.model.requests if _name(request) == name]

    def told(self, name):
        """The tool results in the conversation's last request."""
        return [m["text"] for m in self.requests(name)[-1].messages if m["role"] == "tool"]

    def verify(self):
        self.model.verify()
        assert not {name: steps for name, steps in self._steps.items() if steps}


@contextmanager
def running_scripts():
    """Fails at its end unless every script was followed."""
    scripts = Scripts()
    with scripts.model:
        yield scripts
        scripts.verify()


def _name(request):
    return request.messages[0]["text"]


def refund(order):
    return call("refund", order=order, cents=500)


def settled(chat):
    """The session's events once it waits, checked against the rules of the log."""
    events = chat.settle()
    assert broken_rules(events) == []
    return events


def parked(chat, kind="approval"):
    """Wait for the turn to park, and return the ids of the calls that it asked about."""
    events = settled(chat)
    assert events[-1]["data"] == {"reason": kind}
    return [asked["callId"] for asked in data(events, f"{kind}.requested")]


def field(events, kind, name):
    return [found[name] for found in data(events, kind)]


def replies(events):
    return field(events, "turn.completed", "result")


def statuses(events):
    return field(events, "action.result", "status")
