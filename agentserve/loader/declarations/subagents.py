"""Finds an agent's subagents. Each has the same layout as `agent/`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from agentserve.agent_files.readers import Declarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.tools.task import TaskTool, task
from agentserve.loader.declarations.config import settings_file
from agentserve.loader.project import Project
from agentserve.sdk.agent import Agent
from agentserve.sdk.tools.decorator import Tool
from agentserve.sdk.validation.names import NAME, NAME_RULE

FOLDER = "agent/subagents/"
MAX_DEPTH = 3

# What a subagent takes from its parent unless it says otherwise.
_INHERITED = ("model", "egress_domains", "sandbox")
# What belongs to the agent as a whole.
_TOP_ONLY = ("max_running_turns", "cwd", "workspace_dir", "runtime", "cloud", "django")
_WAYS_IN = ("users", "origins")
_OWN_LIMITS = ("steps", "seconds", "usd_per_session")


def find_subagents(code: Declarations) -> Iterator[tuple[str, Declarations]]:
    """Each subagent's name, with a view in which its folder is `agent/`."""
    snapshot = code.snapshot
    for entry in snapshot.children(FOLDER):
        name, folder = entry.removesuffix("/"), FOLDER + entry
        if name == entry:
            if name.lower() != "readme.md":
                why = "a subagent is a folder, with instructions.md and agent.toml in it"
                snapshot.report.warn(folder, None, f"ignored: {why}")
        elif not NAME.fullmatch(name):
            snapshot.report.error(folder, None, f"the folder's name is the subagent's: {NAME_RULE}")
        elif len(snapshot.lineage) >= MAX_DEPTH:
            message = f"subagents nest at most {MAX_DEPTH} deep; move this one up"
            snapshot.report.error(folder, None, message)
        else:
            yield name, code.within(folder)


def inherit(agent: Agent, parent: Agent, snapshot: Snapshot) -> Agent:
    """Check a subagent's settings, and fill in those that it leaves to its parent."""
    file, given = settings_file(snapshot), agent.model_fields_set
    # Defaults stand in for settings that did not load, which may well have a description.
    broken = any(problem.file == snapshot.real(file) for problem in snapshot.report.problems)
    if not (broken or (agent.description or "").strip()):
        message = 'a subagent needs description = "...", which tells the model when to use it'
        snapshot.report.error(file, None, message)
    limits = agent.limits.model_fields_set.difference(_OWN_LIMITS)
    for name in [
        *given.intersection(_TOP_ONLY + _WAYS_IN),
        *(f"limits.{each}" for each in sorted(limits)),
    ]:
        snapshot.report.warn(file, None, f"{name} is ignored: only the top agent's counts")
    taken = {name: getattr(parent, name) for name in {*_INHERITED} - given | {*_TOP_ONLY}}
    return agent.model_copy(update=taken)


def add_task_tool(tools: dict[str, Tool], subagents: Mapping[str, Project], at: Snapshot) -> None:
    plain = tools.get("task")
    if plain is None or plain.function is not task:
        if subagents:
            message = "no subagent can be used: the built-in task is not among the agent's tools"
            at.report.warn(settings_file(at), None, message)
    elif subagents:
        descriptions = {name: each.agent.description or "" for name, each in subagents.items()}
        tools["task"] = TaskTool(plain.options, descriptions)
    else:
        del tools["task"]


def as_generation(project: Project, generation: str) -> Project:
    """Name a deployed agent's generation throughout, since a subagent's turn is pinned by it."""
    below = {name: as_generation(each, generation) for name, each in project.subagents.items()}
    return replace(project, generation=generation, subagents=below)
