"""Finds what each kind of Python file declares. This is all of loading that runs authors' code."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from agentserve.agent_files import django_setup
from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.sdk.agent import Agent
from agentserve.sdk.apis import Api
from agentserve.sdk.channels.channel import Channel, Hook
from agentserve.sdk.connections import Connection
from agentserve.sdk.django_project import Django
from agentserve.sdk.experiments import Experiment
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.schedules import Schedule
from agentserve.sdk.telemetry import Telemetry
from agentserve.sdk.tools.decorator import Tool
from agentserve.sdk.tools.signature import ModelSignature
from agentserve.sdk.validation.output import OutputType
from agentserve.text.error_hints import hint

T = TypeVar("T")


@dataclass(frozen=True)
class Reader(Generic[T]):
    """One kind of file. `read` gives None once it has reported a fault."""

    kind: str
    read: Callable[[Modules, str], T | None]


class Declarations(Protocol):
    """Where the loader learns what a Python file declares: this process, or the agent's host."""

    @property
    def snapshot(self) -> Snapshot: ...

    def within(self, folder: str) -> Self:
        """The same, seen from a subagent's folder."""

    def read(self, file: str, reader: Reader[T]) -> T | None: ...

    def set_up_django(self, file: str, project: Django, secrets: Mapping[str, str]) -> bool:
        """`file` has the agent's settings. False means that a fault was reported."""


@dataclass(frozen=True)
class ImportedDeclarations:
    """Imports the files into this process."""

    modules: Modules

    @property
    def snapshot(self) -> Snapshot:
        return self.modules.snapshot

    def within(self, folder: str) -> Self:
        return type(self)(self.modules.within(folder))

    def read(self, file: str, reader: Reader[T]) -> T | None:
        return reader.read(self.modules, file)

    def set_up_django(self, file: str, project: Django, secrets: Mapping[str, str]) -> bool:
        return django_setup.set_up(self.modules, file, project, secrets)


class DeclaredAgent(NamedTuple):
    agent: Agent
    output: OutputType | None = None


class DeclaredTool(NamedTuple):
    """A script's `tool` only checks inputs. The loader adds the sandbox that runs it."""

    tool: Tool
    line: int


def _agent(modules: Modules, file: str) -> DeclaredAgent | None:
    agent = modules.declared(file, Agent)
    if agent and agent.output:
        with modules.reporting(file):
            return DeclaredAgent(agent, OutputType(agent.output))
    return DeclaredAgent(agent) if agent else None


def _instructions(modules: Modules, file: str) -> str | None:
    module = modules.load(file)
    if module is None:
        return None
    with modules.reporting(file):
        value = getattr(module, "instructions", None)
        if callable(value):
            value = value()
        if inspect.iscoroutine(value):
            # The caller's thread may already be running a loop.
            with ThreadPoolExecutor(1) as thread:
                value = thread.submit(asyncio.run, value).result()
        if isinstance(value, str):
            return value
        modules.snapshot.report.error(
            file, 1, "must define `instructions`: a string, or a function that returns one"
        )
    return None


def _tool(modules: Modules, file: str) -> DeclaredTool | None:
    report, name, module = modules.snapshot.report, PurePosixPath(file).stem, modules.load(file)
    found = _pick(module, file, report) if module else None
    if found is None:
        return None
    if isinstance(found, ScriptTool):
        tool = Tool(_script, found, name=name)
    else:
        tool = Tool(found.function, found.options, name=name)
    line = _line(tool, module)
    with modules.reporting(file, line):
        if isinstance(found, ScriptTool):
            tool.signature = ModelSignature(found.input, found.description)
        _check(tool, file, line, report)
        return DeclaredTool(tool, line)
    return None


def _script() -> None:
    raise RuntimeError("A script runs in the agent's sandbox.")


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


def _channel(modules: Modules, file: str) -> Channel | None:
    channel, report = modules.declared(file, Channel), modules.snapshot.report
    if channel is None:
        return None
    if not modules.is_first_use(channel):
        report.error(file, 1, "another file has this channel; make one for each file")
        return None
    for problem in channel.problems():
        report.error(file, None, problem)
    return channel


def _hooks(modules: Modules, file: str) -> dict[str, Hook] | None:
    module = modules.load(file)
    if module is None:
        return None
    found = {key: each for key, each in vars(module).items() if isinstance(each, Hook)}
    if not found:
        message = 'must have a function under @hook("turn.failed") or another event'
        modules.snapshot.report.error(file, 1, message)
    # One that another file has too was only imported, and must not run twice.
    return {key: each for key, each in found.items() if modules.is_first_use(each)}


def _schedule(modules: Modules, file: str) -> Schedule | None:
    module = modules.load(file)
    if module is None:
        return None
    found = {id(each): each for each in vars(module).values() if isinstance(each, Schedule)}
    # A file may import another schedule in order to call it.
    own = [each for each in found.values() if each.function.__module__ == module.__name__]
    chosen = own or list(found.values())
    if len(chosen) == 1:
        return chosen[0]
    fault = "has several schedules; keep one a file"
    if not chosen:
        fault = 'defines no schedule; put @schedule("0 9 * * *") on a function, or move it to lib/'
    modules.snapshot.report.error(file, 1, fault)
    return None


def _settings(kind: type[T]) -> Reader[T]:
    return Reader(kind.__name__.lower(), lambda modules, file: modules.declared(file, kind))


AGENT = Reader("agent", _agent)
INSTRUCTIONS = Reader("instructions", _instructions)
TOOL = Reader("tool", _tool)
CHANNEL = Reader("channel", _channel)
HOOKS = Reader("hooks", _hooks)
SCHEDULE = Reader("schedule", _schedule)
API = _settings(Api)
CONNECTION = _settings(Connection)
EXPERIMENT = _settings(Experiment)
TELEMETRY = _settings(Telemetry)

_ALL: tuple[Reader[Any], ...] = (AGENT, INSTRUCTIONS, TOOL, CHANNEL, HOOKS, SCHEDULE)
BY_KIND = {reader.kind: reader for reader in (*_ALL, API, CONNECTION, EXPERIMENT, TELEMETRY)}
