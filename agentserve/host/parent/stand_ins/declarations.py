"""Gives the loader what an agent's Python files declare, from its host's manifest."""

import copy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

from pydantic import BaseModel, ValidationError

from agentserve.agent_files.modules import INSTALL_ADVICE
from agentserve.agent_files.problems import Problem
from agentserve.agent_files.readers import DeclaredAgent, DeclaredTool, Reader
from agentserve.agent_files.snapshot import Snapshot
from agentserve.host import calls, manifest
from agentserve.host.errors import HostError
from agentserve.host.parent.django_setup import DjangoSetup
from agentserve.host.parent.host import Host
from agentserve.host.parent.stand_ins.channels import channel_of, hook_of
from agentserve.host.parent.stand_ins.functions import HostedFunction, HostedOutput
from agentserve.host.parent.stand_ins.tools import HostedSignature
from agentserve.sdk.agent import Agent
from agentserve.sdk.apis import Api
from agentserve.sdk.connections import Connection
from agentserve.sdk.django_project import Django
from agentserve.sdk.experiments import Experiment, Split
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.schedules import Schedule, schedule
from agentserve.sdk.telemetry import Telemetry
from agentserve.sdk.tools.decorator import Tool, ToolOptions
from agentserve.text.error_hints import explain, summarise

T = TypeVar("T")
Settings = TypeVar("Settings", bound=BaseModel)


class HostedDeclarations:
    def __init__(self, host: Host, snapshot: Snapshot) -> None:
        self._host, self.snapshot = host, snapshot
        self._failures: list[HostError] = []
        host.imports.snapshot = snapshot

    def within(self, folder: str) -> Self:
        view = copy.copy(self)
        view.snapshot = self.snapshot.within(folder)
        return view

    def read(self, file: str, reader: Reader[T]) -> T | None:
        report, path = self.snapshot.report, self.snapshot.real(file)
        if not (found := self._ask(path, file, reader.kind)):
            return None
        try:
            build = _BUILDERS[reader.kind]
            return cast("T | None", found.entry and build(_Builder(self._host, path), found.entry))
        except ValidationError as invalid:
            report.error(file, None, explain(invalid.errors()[0]))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            report.error(file, None, summarise(error))
        return None

    def set_up_django(self, file: str, project: Django, secrets: Mapping[str, str]) -> bool:
        folder = (self.snapshot.root / project.path).resolve()
        self._host.imports.django = DjangoSetup(file, project, folder, secrets)
        found = self._ask(manifest.DJANGO, file, manifest.DJANGO)
        return bool(found and not found.problems)

    def _ask(self, key: str, file: str, kind: str) -> manifest.FileManifest | None:
        """After a file has ended or hung the process, no other is read."""
        report = self.snapshot.report
        if self._failures:
            return None
        try:
            found = self._host.read(key, calls.ReadFile(report.folder, file, kind))
        except HostError as error:
            self._failures.append(error)
            report.error(file, None, str(error))
            return None
        report.include([*map(self._with_advice, found.problems)], found.warnings)
        return found

    def _with_advice(self, problem: Problem) -> Problem:
        """A host does not know that its interpreter is not the server's."""
        if (python := self._host.spec.python) == sys.executable:
            return problem
        message = problem.message.replace(INSTALL_ADVICE, f"install it for {python}")
        return replace(problem, message=message)


@dataclass
class _Builder:
    """Makes the SDK's objects again, through their own checks."""

    host: Host
    path: str

    def settings(self, entry: manifest.SettingsEntry, kind: type[Settings]) -> Settings:
        values = copy.deepcopy(entry.values)
        for (*above, name), function in entry.functions:
            place = values
            for key in above:
                place = place[key]
            place[name] = HostedFunction(self.host, function)
        if kind is Experiment and "split" in values:
            values["split"] = Split.model_validate(values["split"])
        return kind.model_validate(values)

    def agent(self, entry: manifest.AgentEntry) -> DeclaredAgent:
        schema = entry.output_schema
        output = None if schema is None else HostedOutput(self.host, self.path, schema)
        return DeclaredAgent(self.settings(entry.settings, Agent), output)

    def tool(self, entry: manifest.ToolEntry) -> DeclaredTool:
        options = self.settings(entry.options, ScriptTool if entry.is_script else ToolOptions)
        tool = Tool(_in_the_host, options, name=self.path.rpartition("/")[2].removesuffix(".py"))
        tool.signature, tool.is_async = HostedSignature(self.host, entry), entry.is_async
        return DeclaredTool(tool, entry.line)

    def schedule(self, entry: manifest.ScheduleEntry) -> Schedule:
        declare = schedule(entry.cron, timezone=entry.timezone, timeout=entry.timeout)
        function = HostedFunction(self.host, entry.function)
        function.__doc__ = entry.description
        return declare(function)


def _in_the_host() -> None:
    raise RuntimeError("This tool runs in its agent's host. Call it through `check_call`.")


_BUILDERS: dict[str, Callable[[_Builder, Any], object]] = {
    "agent": _Builder.agent,
    "instructions": lambda _, entry: entry.text,
    "tool": _Builder.tool,
    "channel": lambda builder, entry: channel_of(builder.host, entry),
    "hooks": lambda builder, entry: {k: hook_of(builder.host, v) for k, v in entry.hooks.items()},
    "schedule": _Builder.schedule,
    "api": lambda builder, entry: builder.settings(entry, Api),
    "connection": lambda builder, entry: builder.settings(entry, Connection),
    "experiment": lambda builder, entry: builder.settings(entry, Experiment),
    "telemetry": lambda builder, entry: builder.settings(entry, Telemetry),
}
