"""Finds an agent's models without importing its tools, which may need secrets or a database."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import LoadError, Problem, ProblemReport
from agentserve.agent_files.readers import Declarations, ImportedDeclarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.loader.declarations.config import load_agent, load_env, resolve_model
from agentserve.loader.declarations.experiments import load_experiments
from agentserve.loader.declarations.subagents import find_subagents, inherit
from agentserve.sdk.agent import Agent, Model


def declared_models(root: Path) -> list[Model]:
    """The same as a project's `reachable_models`. Raises LoadError."""
    if not (root / "agent").is_dir():
        raise LoadError([Problem("agent/", None, f"is missing: {root} is not an agent folder")])
    report = ProblemReport()
    code = ImportedDeclarations(Modules(Snapshot(root, report)))
    models = list(_models(code, load_env(root, report), None))
    if report.problems:
        raise LoadError(report.problems, report.warnings)
    return models


def _models(code: Declarations, env: Mapping[str, str], parent: Agent | None) -> Iterator[Model]:
    agent = load_agent(code).agent
    if parent:
        agent = inherit(agent, parent, code.snapshot)
    yield from resolve_model(agent, env, code.snapshot.report).with_fallbacks()
    for experiment in load_experiments(code, str).values():
        for variant in experiment.variants.values():
            yield from variant.model.with_fallbacks() if variant.model else ()
    for _, view in find_subagents(code):
        yield from _models(view, env, agent)
