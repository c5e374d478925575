"""Finds agent folders and loads one."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import LoadError, Problem, ProblemReport
from agentserve.agent_files.readers import Declarations, ImportedDeclarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.host.parent.host import Host
from agentserve.host.parent.stand_ins.declarations import HostedDeclarations
from agentserve.loader.checks.confinement import check_confined
from agentserve.loader.checks.prices import check_prices
from agentserve.loader.checks.shared_data import warn_of_shared_data
from agentserve.loader.declarations import channels as ways
from agentserve.loader.declarations import experiments, knowledge
from agentserve.loader.declarations.apis import load_apis
from agentserve.loader.declarations.config import load_agent, load_env, resolve_model, settings_file
from agentserve.loader.declarations.connections import (
    FOLDERS,
    check_sign_ins,
    load_connections,
    peer_tools,
)
from agentserve.loader.declarations.django_project import load_django
from agentserve.loader.declarations.instructions import FORMS, load_instructions
from agentserve.loader.declarations.schedules import load_schedules
from agentserve.loader.declarations.subagents import add_task_tool, find_subagents, inherit
from agentserve.loader.declarations.telemetry import load_telemetry
from agentserve.loader.declarations.tools import load_tools
from agentserve.loader.declarations.workspace_setup import load_workspace_setup
from agentserve.loader.project import Project
from agentserve.masking.maskers import for_agent, mask, register_env, using
from agentserve.providers.keys import model_settings
from agentserve.sdk.agent import Agent
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.environment import Environment
from agentserve.sdk.users import secret_fault
from agentserve.text.error_hints import nearest

SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
MAX_SLUG_CHARS = 100
RESERVED_SLUGS = frozenset(
    {"admin", "docs", "static", "healthz", "readyz", "metrics", "v1", "api", "playground"}
    | {"setup", "login", "logout", "approvals"}
)
KNOWN: tuple[str, ...] = (*FORMS, "agent.py", "agent.toml", "otel.py", *knowledge.FORMS)
KNOWN += ("tools/", "subagents/")
KNOWN += ("skills/", "sandbox/", *FOLDERS, *ways.FOLDERS, "schedules/", "lib/", "README.md")
KNOWN += (*experiments.FORMS, "apis/")
_ONLY_INSIDE = (
    "tools/",
    "subagents/",
    "skills/",
    "schedules/",
    "ab/",
    *FOLDERS,
    *ways.FOLDERS,
)


def find_agents(path: Path) -> list[Path]:
    """`path` if it is an agent folder, or else those of its children that are, broken or not."""
    try:
        if _is_agent(path):
            return [path]
        children = sorted(path.iterdir())
    except OSError as error:
        raise LoadError([Problem(str(path), None, f"cannot be read: {error.strerror}")]) from None
    return [child for child in children if child.name[0] not in "._" and _is_agent(child)]


def _is_agent(path: Path) -> bool:
    # With agent/agent/, `path` holds agents and one of them is called "agent".
    # os.path's test also answers no for a folder that may not be entered, such as lost+found.
    return os.path.isdir(path / "agent") and not os.path.isdir(path / "agent/agent")  # noqa: PTH112


def load(
    path: Path,
    slug: str | None = None,
    stored: Mapping[str, str] | None = None,
    host: Host | None = None,
    source: Path | None = None,
) -> Project:
    """Import and check an agent folder. Raises LoadError with every problem in it.

    `stored` are the server's secrets for the agent. They win over the environment, and may change.
    With a `host`, the agent's Python is imported there and not into this process.
    A deployed agent's Django project must lie in `source`.
    """
    root = path.resolve()
    if not os.path.isdir(root / "agent"):  # noqa: PTH112
        message = f"is missing: {root} is not an agent folder; `agentserve init` makes one"
        raise LoadError([Problem("agent/", None, message)])
    # A linked folder goes by the link's name.
    slug = slug or (path.name if path.is_symlink() else root.name)
    with using(for_agent(slug)):
        return _load_top(root, slug, stored, host, source)


def _load_top(
    root: Path, slug: str, stored: Mapping[str, str] | None, host: Host | None, source: Path | None
) -> Project:
    report = ProblemReport()
    if fault := slug_fault(slug):
        report.error(".", None, f"{fault}; rename the folder")
    snapshot = Snapshot(root, report)
    _check_layout(snapshot)
    for name in _ONLY_INSIDE:
        if os.path.isdir(root / name):  # noqa: PTH112
            report.warn(name, None, f"ignored: if it is the agent's, move it to agent/{name}")
    confined = host and host.spec.confinement
    env = unstored = Environment(withheld=dict(os.environ)) if confined else load_env(root, report)
    register_env(model_settings(unstored) if confined else unstored)
    if stored is not None:
        env = replace(env, stored=stored)
    code: Declarations
    code = HostedDeclarations(host, snapshot) if host else ImportedDeclarations(Modules(snapshot))
    project = _load_inside(code, slug, env, unstored, host, source=source)
    check_sign_ins(project, report)
    if report.problems:
        raise LoadError(report.problems, report.warnings)
    return project


def _load_inside(
    code: Declarations,
    slug: str,
    env: Mapping[str, str],
    unstored: Mapping[str, str],
    host: Host | None,
    parent: Agent | None = None,
    source: Path | None = None,
) -> Project:
    """Load what `agent/` holds. For a subagent, `code` is a view with its folder as `agent/`."""
    snapshot, report = code.snapshot, code.snapshot.report
    agent, output = load_agent(code)
    if host and host.spec.confinement:
        agent = check_confined(agent, snapshot)
    if parent:
        _check_layout(snapshot)
        agent = inherit(agent, parent, snapshot)
    elif host:  # Before the tools are imported, which may be what needs the memory.
        host.memory_mb = agent.limits.memory_mb
    register_env(unstored, agent.secrets)
    if agent.django and not parent:
        load_django(code, agent.django, env, source)
    model = resolve_model(agent, env, report)
    setup = load_workspace_setup(snapshot, agent)
    instructions = mask(setup.instructions(load_instructions(code)))
    tools = load_tools(code, agent, setup)
    warn_of_shared_data(snapshot, agent, tools)
    connections, host_connections = load_connections(code, agent, slug)
    tools = peer_tools(connections) | tools
    apis, api_tools = load_apis(code, agent, env, unstored, {*tools, *connections})
    tools |= api_tools
    secrets = Secrets(agent.secrets, env)
    for name in agent.secrets:
        if name not in secrets:
            file = settings_file(snapshot)
            where = "the environment or .env"
            if host and host.spec.confinement:
                where = "the server's store, which is all that a confined agent reads"
            report.warn(file, None, f"the secret {name} is not set in {where}")
    if agent.users and (signing := agent.users.secret):
        register_env(unstored, [signing])
        if fault := secret_fault(env.get(signing, "")):
            message = f"the secret {signing} {fault}, so no token that it signs is accepted"
            report.warn(settings_file(snapshot), None, message)
    channels = ways.load_channels(code)
    for name, channel in channels.items():
        register_env(unstored, channel.secret_names)
        for secret in channel.required_secrets:
            if not env.get(secret) and secret not in agent.secrets:
                message = f"the secret {secret} is not set, so the channel admits nobody"
                report.warn(f"agent/channels/{name}.py", None, message)
    hooks = ways.load_hooks(code)
    subagents = {
        name: _load_inside(view, slug, env, unstored, host, agent)
        for name, view in find_subagents(code)
    }
    add_task_tool(tools, subagents, snapshot)
    project = Project(
        slug=slug,
        root=snapshot.root,
        generation=snapshot.generation,
        agent=agent,
        model=model,
        instructions=instructions,
        tools=tools,
        skills=setup.skills,
        workspaces=setup.workspaces,
        bash=setup.bash,
        env=env,
        secrets=secrets,
        warnings=[] if parent else report.warnings,
        host=host,
        output=output,
        apis=apis,
        connections=connections,
        host_connections=host_connections,
        channels=channels,
        hooks=hooks,
        schedules=load_schedules(code),
        experiments=experiments.load_experiments(code, setup.instructions),
        telemetry=load_telemetry(code, agent, unstored),
        knowledge=knowledge.load_knowledge(snapshot, confined=bool(host and host.spec.confinement)),
        subagents=subagents,
        subagent="/".join(snapshot.lineage),
    )
    register_env(unstored, project.model_keys)
    check_prices(project, settings_file(snapshot), report)
    return project


def slug_fault(slug: str) -> str | None:
    if not SLUG.fullmatch(slug) or len(slug) > MAX_SLUG_CHARS:
        return (
            f"{slug[:200]!r} cannot be an agent's slug, which has up to {MAX_SLUG_CHARS} "
            "letters, digits, _ and -, starting with a letter or digit"
        )
    if slug.lower() in RESERVED_SLUGS:
        return f"{slug!r} is reserved for the server's routes"
    return None


def _check_layout(snapshot: Snapshot) -> None:
    for name in snapshot.children("agent/"):
        if name in KNOWN:
            continue
        if name == "evals/":
            why = "evals/ belongs beside agent/, not inside it"
        elif match := nearest(name, KNOWN):
            why = f"did you mean {match!r}?"
        else:
            why = "shared code and data belong in lib/"
        snapshot.report.warn(f"agent/{name}", None, f"ignored: {why}")
