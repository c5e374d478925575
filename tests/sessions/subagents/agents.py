"""The shop with subagents: a clerk, who has a checker, and two with settings of their own."""

import shutil

from agentserve.testing import call
from tests.servers import AGENTS, Chat, data, eventually, ok
from tests.sessions.scripted_agents import settled

SHOP = AGENTS / "shop" / "agent"
TOP = {
    "team": "",
    "narrow": "max_running_turns = 1",
    "thrifty": 'model = "openai:gpt-4o"\nlimits = {usd_per_session = 0.1}',
    "hurried": "limits = {seconds = 2}",
}
HURRY = """
from agentserve import tool

@tool(needs_approval=True, approval_timeout=0.1)
def hurry():
    "Do what nobody has time to approve."
"""
QUOTER = """
from pydantic import BaseModel
from agentserve import Agent, Model, Price

class Quote(BaseModel):
    cents: int

model = Model("anthropic:scripted", price=Price(input=3, output=15))
agent = Agent(description="Gives prices.", model=model, tools=[], output=Quote)
"""


def build_team(folder, *slugs):
    for slug in slugs or TOP:
        top = _copy_shop(folder / slug / "agent", "You lead.", TOP[slug])
        clerk = _copy_shop(top / "subagents/clerk", "You file.", 'description = "Files orders."')
        _copy_shop(clerk / "subagents/checker", "You check.", 'description = "Checks orders."')
        (clerk / "tools/hurry.py").write_text(HURRY)
        quoter = top / "subagents/quoter"
        quoter.mkdir()
        (quoter / "instructions.md").write_text("You quote.")
        (quoter / "agent.py").write_text(QUOTER)
        (quoter / "skills").mkdir()
        (quoter / "skills/rates.md").write_text("---\ndescription: Our rates.\n---\nTwelve cents.")
    return folder


def _copy_shop(folder, instructions, settings):
    shutil.copytree(SHOP, folder, ignore=shutil.ignore_patterns("agent.py"))
    (folder / "instructions.md").write_text(instructions)
    (folder / "agent.toml").write_text(f'tools = ["read", "edit", "ask", "task"]\n{settings}')
    return folder


def task(scripts, prompt, *steps, subagent="clerk"):
    """A call that delegates, to a subagent whose model then takes these steps."""
    scripts.plan(prompt, *steps)
    return call("task", subagent=subagent, prompt=prompt)


def children(chat, count=1):
    started = eventually(
        lambda: (found := data(chat.events(), "subagent.started"))[count - 1 :] and found
    )
    ids = [each["childSessionId"] for each in started]
    return [Chat(chat.agent, ok(chat.agent.get(f"/session/{each}"))) for each in ids]


def family_settled(chat):
    """The session's events once it waits. Its log and all below it keep the rules."""
    events = settled(chat)
    if data(events, "subagent.started"):
        for child in children(chat):
            family_settled(child)
    return events
