"""Loads an agent with `shell` or a script tool, and calls it in this process."""

import asyncio

from agentserve import Context
from agentserve.harness.calls.execution import run_tool
from agentserve.harness.workspace.writes import write_files
from agentserve.loader import load

SCRIPT = """
from datetime import date
from pydantic import BaseModel
from agentserve import ScriptTool

class Input(BaseModel):
    ctx: str = ""
    day: date | None = None

run = ScriptTool(description="Runs.", input=Input, script={script!r}, {options})
"""


class CommandRunner:
    def __init__(self, root):
        self.root, self.workspace = root, root / "workspace"
        self.workspace.mkdir()
        self.hidden = [self.workspace / "deep/state"]

    def load(self, sandbox="True", files=None):
        settings = f"from agentserve import *\nagent = Agent(tools=['shell'], sandbox={sandbox})"
        written = {"instructions.md": "Work.", "agent.py": settings, **(files or {})}
        write_files(self.root / "demo/agent", written)
        self.tools = load(self.root / "demo").tools
        return self

    def script(self, script, options="", sandbox="True"):
        return self.load(sandbox, {"tools/run.py": SCRIPT.format(script=script, options=options)})

    def start(self, name, /, **input):
        ctx, tool = Context(workspace=self.workspace, hidden=self.hidden), self.tools[name]
        return run_tool(tool, tool.validate(input), ctx, max_output=100_000)

    def call(self, name, status="completed", /, **input):
        outcome = asyncio.run(self.start(name, **input))
        assert outcome.status == status, outcome.output
        return outcome.output

    def shell(self, command, status="completed", **input):
        return self.call("shell", status, command=command, **input)
