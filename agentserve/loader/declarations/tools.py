"""Finds an agent's tools: the built-ins that it allows, then one for each file in `tools/`."""

import copy
import inspect
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from types import ModuleType

from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.sandbox import bubblewrap
from agentserve.harness.tools.builtins import BUILTINS, tool_names
from agentserve.harness.tools.memory import SHARED_MEMORY
from agentserve.harness.tools.shell import ProcessTool, Script, Shell
from agentserve.harness.tools.skills import skill_tool
from agentserve.loader.declarations.config import settings_file
from agentserve.loader.declarations.workspace_setup import WorkspaceSetup
from agentserve.sdk.agent import Agent
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.tools.decorator import Tool
from agentserve.text.error_hints import hint

# What every provider accepts.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def load_tools(modules: Modules, agent: Agent, setup: WorkspaceSetup) -> dict[str, Tool]:
    report = modules.snapshot.report
    tools = {name: BUILTINS[name] for choice in agent.tools for name in tool_names(choice)}
    if agent.shared_memory and "memory" in tools:
        tools["memory"] = SHARED_MEMORY
    if "shell" in tools:
        tools["shell"] = Shell(setup.bash)
    if setup.skills:
        places = setup.skill_places() if "shell" in tools else {}
        tools["skill"] = skill_tool(setup.skills, places)
    for file in modules.snapshot.sources("agent/tools/", ".py"):
        name = PurePosixPath(file).stem
        if not TOOL_NAME.fullmatch(name):
            report.error(
                file, None, "the file's name is the tool's: use up to 64 of A-Z, a-z, 0-9, _ and -"
            )
            continue
        module = modules.load(file)
        found = _pick(module, file, report) if module else None
        if found is None:
            continue
        if isinstance(found, ScriptTool):
            tool: Tool = Script(found, name, setup.bash)
        else:
            tool = Tool(found.function, found.options, name=name)
        line = _line(tool, module)
        with modules.reporting(file, line):
            _check(tool, file, line, report)
        if name in tools:
            report.warn(file, line, f"replaces the built-in tool {name}")
        tools[name] = tool
    _require_approval(tools, agent, modules.snapshot)
    _check_machine(tools, agent, modules.snapshot)
    return tools


def _check_machine(tools: dict[str, Tool], agent: Agent, snapshot: Snapshot) -> None:
    commands = [name for name, tool in tools.items() if isinstance(tool, ProcessTool)]
    if commands and (fault := bubblewrap.fault(sandboxed=bool(agent.sandbox))):
        file = settings_file(snapshot)
        if not tools[commands[0]].builtin:
            file = f"agent/tools/{commands[0]}.py"
        snapshot.report.error(file, None, f"{', '.join(commands)} cannot run: {fault}")


def _require_approval(tools: dict[str, Tool], agent: Agent, snapshot: Snapshot) -> None:
    file = settings_file(snapshot)
    for name in _gated(agent, tools):
        tool = tools.get(name)
        if tool is BUILTINS["ask"]:
            snapshot.report.error(file, None, "approve_tools: 'ask' already waits for a person")
        elif tool:
            # A copy, because every agent shares the built-ins.
            tools[name] = gated = copy.copy(tool)
            gated.options = tool.options.model_copy(update={"needs_approval": True})
            gated.needs_approval = True
        elif f"agent/tools/{name}.py" not in snapshot.files:
            message = f"approve_tools: {name!r} is not one of the agent's tools"
            snapshot.report.error(file, None, f"{message}; {hint(name, tools)}")


def _gated(agent: Agent, tools: dict[str, Tool]) -> Iterator[str]:
    """A built-in that stands for several tools needs approval for those that write."""
    for choice in agent.approve_tools:
        if choice in agent.tools and choice not in tools:
            yield from (name for name in tool_names(choice) if tools[name].effect == "write")
        else:
            yield choice


def _pick(module: ModuleType, file: str, report: ProblemReport) -> Tool | ScriptTool | None:
    values = {id(each): each for each in vars(module).values()}.values()
    found = [each for each in values if isinstance(each, Tool)]
    scripts = [each for each in values if isinstance(each, ScriptTool)]
    # A file may import another tool in order to call it, or only hand on one from lib/.
    own = [each for each in found if each.function.__module__ == module.__name__]
    if len(scripts) == 1 and not own:
        return scripts[0]
    if scripts:
        report.error(file, 1, "has a ScriptTool and another tool; keep one a file")
        return None
    found = own or found
    if not found:
        report.error(
            file,
            1,
            "defines no tool; put @tool on a function (above any other decorator), "
            "assign a ScriptTool(...) to a name, or move shared code to lib/",
        )
        return None
    if len(found) > 1:
        names = ", ".join(each.name for each in found)
        report.error(file, _line(found[1], module), f"has several tools ({names}); keep one a file")
        return None
    return found[0]


def _line(tool: Tool, module: ModuleType | None) -> int:
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    return code.co_firstlineno if code and module and code.co_filename == module.__file__ else 1


def _check(tool: Tool, file: str, line: int, report: ProblemReport) -> None:
    inputs = tool.schema["properties"]
    for name in tool.time_args:
        if name not in inputs:
            report.error(file, line, f"time_args: {name!r} is not an input; {hint(name, inputs)}")
    if not tool.description:
        report.warn(file, line, "has no docstring, so the model is not told what the tool does")
