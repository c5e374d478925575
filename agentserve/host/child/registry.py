"""Describes what an agent's files declare, and keeps the functions that the descriptions name."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

from pydantic import BaseModel

from agentserve.agent_files.readers import DeclaredAgent, DeclaredTool
from agentserve.host import manifest
from agentserve.host.manifest import Function
from agentserve.sdk.approvals import Approval
from agentserve.sdk.channels.auth import Auth
from agentserve.sdk.channels.channel import Channel, Hook
from agentserve.sdk.channels.exceptions import GiveUp
from agentserve.sdk.channels.routes import Route
from agentserve.sdk.experiments import metric_value
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.schedules import Schedule
from agentserve.sdk.tools.decorator import Tool
from agentserve.sdk.validation.output import OutputType

Convert = Callable[[Any], Any]


def _ignored(value: Any) -> None:
    return None


def _principal(named: Any) -> Any:
    return str(named) if isinstance(named, str) else named is True


def _text_or_none(value: Any) -> str | None:
    return None if value is None else str(value)


def _is_needed(verdict: Any) -> bool:
    return verdict is None or bool(verdict)


# What the server is told of a result, by the setting that holds the function.
_RESULTS: dict[str, Convert] = {
    "auth": _principal,
    "delivery_id": _text_or_none,
    "needs_approval": _is_needed,
    "Approval.when": _is_needed,
    "Approval.describe": _text_or_none,
    "when": bool,
    "derive": metric_value,
}


class Registered(NamedTuple):
    function: Callable[..., Any]
    convert: Convert = _ignored


class Registry:
    def __init__(self, package: str) -> None:
        self._package = package
        self.tools: dict[str, Tool] = {}
        self.routes: dict[str, Route] = {}
        self.outputs: dict[str, OutputType] = {}
        self._functions: dict[str, Registered] = {}

    def describe(self, file: str, declared: Any) -> manifest.Entry:
        match declared:
            case DeclaredAgent(agent, output):
                if output:
                    self.outputs[file] = output
                settings = self._settings(file, agent, "output")
                return manifest.AgentEntry(settings, output.schema if output else None)
            case DeclaredTool(tool, line):
                return self._tool(file, tool, line)
            case Channel():
                return self._channel(file, declared)
            case Schedule(timing, _, function, description, timeout) if function:
                named = self._add(file, function)
                cron, zone = timing.cron, timing.timezone
                return manifest.ScheduleEntry(named, cron, zone, description, timeout)
            case dict():
                hooks = {key: self._hook(f"{file} {key}", each) for key, each in declared.items()}
                return manifest.HooksEntry(hooks)
            case str():
                return manifest.InstructionsEntry(declared)
        return self._settings(file, declared)

    def find(self, function: Function) -> Registered:
        if (name := manifest.deferred_name(function)) is not None:
            return Registered(self._import(name))
        if function.ref not in self._functions:
            raise GiveUp(f"The agent no longer has the function {function.name}.")
        return self._functions[function.ref]

    def deferred_name(self, function: Callable[..., Any]) -> str:
        """An agent's own modules are named relatively, since its package's name may change."""
        if not (inspect.isfunction(function) and function.__qualname__.isidentifier()):
            raise GiveUp(
                "ctx.defer takes a function from a file's top level, where a restart finds it."
            )
        module = function.__module__
        if module.partition(".")[0] == self._package:
            module = module.removeprefix(self._package) or "."
        return f"{module}:{function.__qualname__}"

    def _import(self, name: str) -> Any:
        module, _, attribute = name.partition(":")
        try:
            return getattr(importlib.import_module(module, self._package), attribute)
        except (ImportError, AttributeError, ValueError):
            raise GiveUp(f"The agent no longer has the function {name}.") from None

    def _add(self, place: str, function: Callable[..., Any], setting: str = "") -> Function:
        """The name is in the reference, so a file that imports differently runs nothing else."""
        name = getattr(function, "__name__", "")
        named = Function(f"{place} {setting} {name}", name)
        self._functions[named.ref] = Registered(function, _RESULTS.get(setting, _ignored))
        return named

    def _settings(self, file: str, options: BaseModel, *left_out: str) -> manifest.SettingsEntry:
        functions: list[tuple[list[str], Function]] = []

        def plain(value: Any, path: list[str]) -> Any:
            if isinstance(value, Approval):
                policy = {name: getattr(value, name) for name in sorted(value.model_fields_set)}
                for name in [name for name in policy if callable(policy[name])]:
                    added = self._add(" ".join([file, *path]), policy.pop(name), f"Approval.{name}")
                    functions.append(([*path, name], added))
                return policy
            if isinstance(value, BaseModel):
                given = value.model_fields_set - set(() if path else left_out)
                value = {name: getattr(value, name) for name in sorted(given)}
            if isinstance(value, dict):
                return {key: plain(item, [*path, key]) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [plain(item, path) for item in value]
            if callable(value):
                functions.append((path, self._add(" ".join([file, *path[1:]]), value, path[0])))
                return None
            return value

        return manifest.SettingsEntry(plain(options, []), functions)

    def _tool(self, file: str, tool: Tool, line: int) -> manifest.ToolEntry:
        self.tools[file] = tool
        return manifest.ToolEntry(
            Function(file, tool.name),
            self._settings(file, tool.options, "dry_run_result", "input"),
            tool.description,
            tool.schema,
            isinstance(tool.options, ScriptTool),
            tool.is_async,
            line,
        )

    def _hook(self, place: str, hook: Hook) -> manifest.HookEntry:
        return manifest.HookEntry(self._add(place, hook.function), sorted(hook.types))

    def _route(self, file: str, route: Route) -> manifest.RouteEntry:
        ref = f"{file} {route.method} {route.path}"
        self.routes[ref] = route
        return manifest.RouteEntry(
            Function(ref, getattr(route.function, "__name__", "")),
            route.method,
            route.path,
            route.description,
            route.takes_context,
            route.body_required,
            route.body_schema,
            route.query_schema,
            route.param_schemas,
        )

    def _channel(self, file: str, channel: Channel) -> manifest.ChannelEntry:
        def added(place: str, functions: list[Callable[..., Any]]) -> list[Function]:
            return [self._add(f"{file} {place} {n}", each) for n, each in enumerate(functions)]

        auth: manifest.AuthEntry | Function | None = None
        if isinstance(channel.auth, Auth):
            auth = manifest.AuthEntry(channel.auth.kind, asdict(channel.auth))
        elif channel.auth:
            auth = self._add(file, channel.auth, "auth")
        source, settings = channel.delivery_id, getattr(channel, "settings", None)
        listeners = getattr(channel, "listeners", [])
        listening = zip(added("on", [each.function for each in listeners]), listeners, strict=True)
        return manifest.ChannelEntry(
            kind=channel.kind,
            settings=settings.model_dump(mode="json") if settings else {},
            timeout=channel.timeout,
            auth=auth,
            delivery_id=source
            if isinstance(source, str)
            else self._add(file, source, "delivery_id"),
            shared_state=sorted(channel.shared_state),
            routes=[self._route(file, route) for route in channel.routes if route.function],
            handlers=[self._hook(f"{file} {n}", each) for n, each in enumerate(channel.handlers)],
            starters=added("on_start", channel.starters),
            stoppers=added("on_stop", channel.stoppers),
            listeners=[
                manifest.ListenerEntry(named, sorted(each.events), sorted(each.actions))
                for named, each in listening
            ],
        )
