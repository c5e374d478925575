"""Finds and loads the one agent that a command reads from disk."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

from agentserve.cli.terminal import UsageError
from agentserve.loader import Project, find_agents
from agentserve.loader.mounted import examine


def only_agent(folder: Path, slug: str | None) -> Path:
    paths = [path for path in find_agents(folder.resolve()) if slug in (None, path.name)]
    if len(paths) != 1:
        raise UsageError("Run this in the agent's folder, or name the agent with --slug.")
    return paths[0]


def loaded(root: Path, stored: Mapping[str, str] | None = None) -> Project:
    # What an author's module prints as it is imported must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        return examine(root, None, stored)
