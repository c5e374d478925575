"""Copies of an agent that fails as it is told, beside the shop, which must not notice."""

import itertools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from agentserve.testing import call, say
from tests.console.admin.staff import AdminClient
from tests.servers import AGENTS, ServerProcess, data, eventually, ok
from tests.sessions.scripted_agents import Scripts, replies, settled

HERE = Path(__file__).parent
SERVERS_KEY = "the-key-that-only-the-server-knows"

_numbers = itertools.count()


def build_agents(folder, *slugs):
    shutil.copytree(AGENTS / "shop", folder / "shop")
    for slug in slugs:
        agent = shutil.copytree(HERE / "agents" / "fragile", folder / slug) / "agent"
        if slug == "blocking":  # A hook under way would keep the old process, as any call does.
            shutil.rmtree(agent / "hooks")
        if slug == "small":
            (agent / "agent.py").unlink()
            (agent / "agent.toml").write_text("limits.memory_mb = 250")
        if slug == "importing":
            with (agent / "lib" / "steps.py").open("a") as source:
                source.write('\nif is_open("fatal-import"):\n    crash_once("imported")\n')
        if slug == "shaped":
            shutil.copy(HERE / "extras" / "shaped.py", agent / "agent.py")
        if slug == "starting":
            shutil.copy(HERE / "extras" / "starting.py", agent / "channels")
    return folder


@dataclass
class Lab:
    site: ServerProcess
    scripts: Scripts
    admin: AdminClient | None = None

    def turn(self, slug, tool, *steps, answers=True, **input):
        """Start a turn that makes one call and then answers."""
        made = call(tool, **(input or {"steps": list(steps)}))
        script = [made, say("Done.")] if answers else [made]
        return self.scripts.start(self.site.agent(slug), f"{next(_numbers)}", *script)

    def call(self, slug, tool, *steps):
        return ok(self.site.agent(slug).call(tool, {"steps": list(steps)}))

    def pids(self, about, count=1):
        """Wait until so many steps have recorded `about`, and return their processes."""
        eventually(lambda: len(self.site.ledger(about)) >= count)
        return [entry["pid"] for entry in self.site.ledger(about)]

    def check_others_go_on(self):
        assert result(self.turn("shop", "lookup", order="A1"))["status"] == "completed"
        ok(self.site.agent("").get(f"{self.site.url}/healthz"))

    def figure(self, slug, name):
        text = self.site.agent("").get(f"{self.site.url}/metrics").text
        return float(re.search(rf'agentserve_host_{name}{{agent="{slug}"}} (\S+)', text)[1])

    def page(self, slug):
        return self.admin.read(f"/admin/agents/{slug}/")

    def logged(self, slug):
        return self.site.run_python(
            "from agentserve.deployments import runtime_logs\n"
            f"print(*runtime_logs.read({slug!r}, limit=2000), sep='\\n')"
        )


def result(chat):
    """The result of the turn's one call. The turn must have gone on to its answer."""
    events = settled(chat)
    assert replies(events) == ["Done."]
    [only] = data(events, "action.result")
    return only


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def line_of(text):
    lines = (HERE / "agents/fragile/agent/lib/steps.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
