"""Finds an agent's tools: the built-ins that it allows, then one for each file in `tools/`."""

import os
import re
from pathlib import PurePosixPath

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.sandbox import bubblewrap
from agentserve.harness.sandbox.confinement import CONFINED_VARIABLE
from agentserve.harness.tools.builtins import BUILTINS, tool_names
from agentserve.harness.tools.knowledge import SEARCH_KNOWLEDGE
from agentserve.harness.tools.memory import SHARED_MEMORY
from agentserve.harness.tools.shell import ProcessTool, Script, Shell
from agentserve.harness.tools.skills import skill_tool
from agentserve.loader.declarations.approvals import apply_policies
from agentserve.loader.declarations.config import settings_file
from agentserve.loader.declarations.knowledge import has_documents
from agentserve.loader.declarations.workspace_setup import WorkspaceSetup
from agentserve.sdk.agent import Agent
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.tools.decorator import Tool

# What every provider accepts.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def load_tools(code: Declarations, agent: Agent, setup: WorkspaceSetup) -> dict[str, Tool]:
    report = code.snapshot.report
    tools = {name: BUILTINS[name] for choice in agent.tools for name in tool_names(choice)}
    if agent.shared_memory and "memory" in tools:
        tools["memory"] = SHARED_MEMORY
    if "shell" in tools:
        tools["shell"] = Shell(setup.bash)
    if setup.skills:
        places = setup.skill_places() if "shell" in tools else {}
        tools["skill"] = skill_tool(setup.skills, places)
    if has_documents(code.snapshot):
        tools[SEARCH_KNOWLEDGE.name] = SEARCH_KNOWLEDGE
    for file in code.snapshot.sources("agent/tools/", ".py"):
        name = PurePosixPath(file).stem
        if not TOOL_NAME.fullmatch(name):
            report.error(
                file, None, "the file's name is the tool's: use up to 64 of A-Z, a-z, 0-9, _ and -"
            )
            continue
        if (found := code.read(file, readers.TOOL)) is None:
            continue
        tool, line = found
        if isinstance(tool.options, ScriptTool):
            tool = Script(tool, tool.options.script, setup.bash)
        if name in tools:
            report.warn(file, line, f"replaces the built-in tool {name}")
        tools[name] = tool
    apply_policies(tools, agent, code.snapshot)
    _check_machine(tools, agent, code.snapshot)
    return tools


def _check_machine(tools: dict[str, Tool], agent: Agent, snapshot: Snapshot) -> None:
    if CONFINED_VARIABLE in os.environ:  # Confined evals only read the agent. It runs outside.
        return
    commands = [name for name, tool in tools.items() if isinstance(tool, ProcessTool)]
    if commands and (fault := bubblewrap.fault(sandboxed=bool(agent.sandbox))):
        file = settings_file(snapshot)
        if not tools[commands[0]].builtin:
            file = f"agent/tools/{commands[0]}.py"
        snapshot.report.error(file, None, f"{', '.join(commands)} cannot run: {fault}")
