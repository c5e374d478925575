"""Finds the folder whose evals a command is about."""

import os
from pathlib import Path

from agentserve.cli.project.scaffold import no_agent
from agentserve.cli.remote.connection import Target
from agentserve.cli.terminal import CliError, UsageError
from agentserve.loader import find_agents


def project_of(target: Target, slug: str | None = None) -> Path:
    """On a server, an agent may have another slug than its folder, or no folder but `evals/`."""
    folder = Path(os.path.abspath(target.folder))  # noqa: PTH100
    found = find_agents(folder)
    if target.is_remote and (found == [folder] or not found):
        return folder
    if not found:
        raise CliError(no_agent(folder))
    chosen = [path for path in found if (slug or target.slug) in (None, path.name)]
    if len(chosen) != 1:
        raise UsageError(f"Choose an agent with --slug: {', '.join(path.name for path in found)}.")
    return chosen[0]
