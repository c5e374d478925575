"""`Project`: a loaded agent, with its settings, tools, channels and subagents."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agentserve.agent_files.problems import Problem
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.harness.tools.shell import Bash, ProcessTool, Script
from agentserve.harness.tools.skills import Skill
from agentserve.host.parent.host import Host
from agentserve.loader.declarations.knowledge import Knowledge
from agentserve.loader.declarations.telemetry import Export
from agentserve.loader.declarations.workspaces import Workspaces
from agentserve.providers.keys import model_settings
from agentserve.sdk.agent import Agent, Model
from agentserve.sdk.apis import Api
from agentserve.sdk.channels.channel import Channel, Hook
from agentserve.sdk.connections import Connection, ConnectionStatus
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.experiments import Experiment
from agentserve.sdk.schedules import Schedule
from agentserve.sdk.tools.decorator import Tool
from agentserve.sdk.validation.output import OutputType


@dataclass(frozen=True, eq=False)
class Project:
    slug: str
    root: Path
    generation: str
    agent: Agent
    model: Model
    instructions: str
    tools: dict[str, Tool]
    skills: dict[str, Skill]
    workspaces: Workspaces
    bash: Bash
    env: Mapping[str, str] = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)
    warnings: list[Problem]
    host: Host | None
    """What runs its Python. With None, that was imported into this process."""
    output: OutputType | None = None
    apis: dict[str, Api] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    host_connections: dict[str, Connection] = field(default_factory=dict)
    connection_statuses: dict[str, ConnectionStatus] = field(default_factory=dict)
    """How the connections were doing when a running server added their tools."""
    channels: dict[str, Channel] = field(default_factory=dict)
    hooks: dict[str, Hook] = field(default_factory=dict)
    schedules: dict[str, Schedule] = field(default_factory=dict)
    experiments: dict[str, Experiment] = field(default_factory=dict)
    telemetry: Export | None = None
    knowledge: Knowledge | None = None
    subagents: "dict[str, Project]" = field(default_factory=dict)
    subagent: str = ""
    """Which subagent this is, such as `research/checker`. The slug is the top agent's."""
    _varied: "dict[tuple[str, ...], Project]" = field(default_factory=dict, init=False, repr=False)
    """Kept, because a prompt is composed once for each project."""

    def holding_host(self) -> AbstractContextManager[object]:
        """Start the host if need be, and keep it for the length of a block."""
        return self.host.held() if self.host else nullcontext()

    @property
    def confinement(self) -> Confinement | None:
        return self.host.spec.confinement if self.host else None

    @property
    def reachable_domains(self) -> list[str] | None:
        """Its `egress_domains` and its subagents', which share its host. None is any host."""
        below = [each.reachable_domains for each in self.subagents.values()]
        lists = [self.agent.egress_domains, *below]
        return None if None in lists else sorted({name for each in lists for name in each or ()})

    def descend(self, subagent: str) -> "Project | None":
        name, _, rest = subagent.partition("/")
        below = self.subagents.get(name) if name else self
        return below.descend(rest) if below and rest else below

    def varied(self, abs: Mapping[str, str]) -> "Project":
        """The project as a session with these variants has it. One that is gone changes nothing."""
        names = tuple(abs.get(name, "") for name in self.experiments)
        if not any(names):
            return self
        if names not in self._varied:
            model, own, added = self.model, self.instructions, []
            for name, experiment in zip(names, self.experiments.values(), strict=True):
                if variant := experiment.variants.get(name):
                    model = variant.model or model
                    if variant.instructions and variant.replace_instructions:
                        own = variant.instructions
                    elif variant.instructions:
                        added.append(variant.instructions)
            self._varied[names] = replace(
                self, model=model, instructions="\n\n".join([own, *added])
            )
        return self._varied[names]

    @cached_property
    def for_a_service(self) -> "Project":
        """Without the notes for each person. A service speaks for many, and would pool theirs."""
        memory = self.tools.get("memory")
        if not (memory and memory.builtin) or self.agent.shared_memory:
            return self
        return replace(self, tools={n: tool for n, tool in self.tools.items() if n != "memory"})

    @cached_property
    def commands_have_network(self) -> bool:
        """Whether a command, its own or a subagent's, could call this server."""
        commands = (tool for tool in self.tools.values() if isinstance(tool, ProcessTool))
        return any(tool.bash.limits.network for tool in commands) or any(
            each.commands_have_network for each in self.subagents.values()
        )

    def tool_for(self, name: str, input: object) -> Tool | None:
        tool = self.tools.get(name)
        return tool and tool.resolve(input)

    def explain_missing(self, tool: str) -> str:
        connection = tool.partition("__")[0]
        if error := self.connection_statuses.get(connection, ConnectionStatus()).error:
            return f"The MCP server {connection} is unavailable, and so is {tool!r}. {error}"
        known = ", ".join(self.tools) or "none"
        return f"There is no tool named {tool!r}. The tools are: {known}."

    @property
    def reachable_models(self) -> list[Model]:
        variants = (v for each in self.experiments.values() for v in each.variants.values())
        own = [self.model, *(variant.model for variant in variants if variant.model)]
        below = (model for each in self.subagents.values() for model in each.reachable_models)
        return [*(model for first in own for model in first.with_fallbacks()), *below]

    @property
    def model_keys(self) -> list[str]:
        embedding = self.knowledge.settings.embedding if self.knowledge else None
        models = [*self.reachable_models, *filter(None, [embedding])]
        return [name for model in models for name in model.secret_names]

    @property
    def declared_secrets(self) -> list[str]:
        """The names that it or a subagent may read, and those of its channels, APIs and models."""
        below = (name for each in self.subagents.values() for name in each.declared_secrets)
        needed = (name for each in self.channels.values() for name in each.required_secrets)
        users = self.agent.users
        signing = [users.secret] if users and users.secret else []
        for_apis = (name for each in self.apis.values() for name in each.secret_names)
        named = [*self.agent.secrets, *below, *needed, *for_apis, *signing, *self.model_keys]
        return list(dict.fromkeys(named))

    @property
    def missing_secrets(self) -> list[str]:
        values = Secrets(self.declared_secrets, self.env)
        # The server may have a provider's key, which it uses for the model and does not hand over.
        for_models = {*self.model_keys} - {*self.agent.secrets}
        keys = Secrets(for_models, model_settings(self.env))
        return [name for name in self.declared_secrets if name not in values and name not in keys]

    @property
    def approval_groups(self) -> list[str]:
        """The groups that its policies name, and those of its connections, APIs and subagents."""
        policies = [tool.approval for tool in self.tools.values()]
        for each in (*self.connections.values(), *self.apis.values()):
            policies += filter(None, [each.shared_policy, *each.approvals.values()])
        below = (name for each in self.subagents.values() for name in each.approval_groups)
        return sorted({*(name for policy in policies for name in policy.groups), *below})

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self.output.schema if self.output else None

    def describe(self) -> dict[str, Any]:
        """What `info` shows. It names the secrets and never holds a value."""
        agent = self.agent
        return {
            "slug": self.slug,
            "name": agent.name or self.subagent.rpartition("/")[2] or self.slug,
            "description": agent.description,
            "model": self.model.id,
            "generation": self.generation,
            "instructions": self.instructions,
            "limits": agent.limits.describe(),
            "maxRunningTurns": agent.max_running_turns,
            "secrets": list(agent.secrets),
            "egressDomains": agent.egress_domains,
            "users": agent.users and agent.users.model_dump(),
            "origins": agent.origins,
            "outputSchema": self.output_schema,
            "tools": [_describe_tool(tool) for tool in self.tools.values()],
            "skills": [skill.describe() for skill in self.skills.values()],
            "sandbox": agent.sandbox and agent.sandbox.describe(),
            "cwd": agent.cwd and str(agent.cwd),
            "workspaceDir": agent.workspace_dir and str(agent.workspace_dir),
            "runtime": agent.runtime,
            "cloud": agent.cloud and agent.cloud.describe(),
            "django": agent.django and agent.django.describe(),
            "connections": [
                {"name": name, "hostOnly": name in self.host_connections}
                | each.describe(self.connection_statuses.get(name, ConnectionStatus()))
                for name, each in (self.connections | self.host_connections).items()
            ],
            "channels": [{"id": name, **each.describe()} for name, each in self.channels.items()],
            "hooks": [
                {"name": name, "events": sorted(each.types)} for name, each in self.hooks.items()
            ],
            "schedules": [{"id": name, **each.describe()} for name, each in self.schedules.items()],
            "experiments": [
                {"name": name, **each.describe()} for name, each in self.experiments.items()
            ],
            "subagents": [{"id": name, **each.describe()} for name, each in self.subagents.items()],
            "warnings": [str(warning) for warning in self.warnings],
        }


def _describe_tool(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.schema,
        "effect": tool.effect,
        "idempotent": tool.idempotent,
        "needsApproval": tool.needs_approval is not False,
        "approval": None if tool.needs_approval is False else tool.approval.for_info(),
        "showUser": tool.options.show_user,
        "citable": tool.options.citable,
        "builtin": tool.builtin,
        "script": isinstance(tool, Script),
        "timeout": tool.timeout,
        "timeArgs": list(tool.time_args),
    }
