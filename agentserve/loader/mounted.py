"""Loads an agent in a folder as a server that mounts it does."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentserve.agent_files.problems import LoadError, Problem, ProblemReport
from agentserve.config import get_config
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.host.parent.temporary import temporary_host
from agentserve.loader.declarations.config import load_env
from agentserve.loader.folder import load
from agentserve.loader.project import Project

PYTHON_VARIABLE = "AGENTSERVE_PYTHON"


def mounted_spec(folder: Path) -> HostSpec:
    """Raises LoadError if the agent's `.env` names an interpreter that cannot run a host."""
    root = folder.resolve()
    if not (python := load_env(root, ProblemReport()).files.get(PYTHON_VARIABLE)):
        return HostSpec()
    from agentserve.host.parent.launching.interpreter import UnfitInterpreter, spec_for

    # Not resolved: a virtual environment's python is a link to the system's.
    path = Path(os.path.normpath(root / os.path.expanduser(python)))  # noqa: PTH111
    try:
        return spec_for(path)
    except UnfitInterpreter as error:
        raise LoadError([Problem(".env", None, f"{PYTHON_VARIABLE}: {error}")]) from None


def examine(
    folder: Path, slug: str | None = None, stored: Mapping[str, str] | None = None
) -> Project:
    """Load an agent through a host that then ends, so the project describes and cannot run."""
    spec, seconds = replace(mounted_spec(folder), may_fork=False), get_config().import_seconds
    with temporary_host(slug or folder.resolve().name, spec, seconds) as host:
        return load(folder, slug, stored, host)
