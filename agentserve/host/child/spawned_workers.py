"""Lets a worker that `multiprocessing` starts afresh, as it does on macOS, import the agent."""

import os
from pathlib import Path

from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot

_VARIABLE = "AGENTSERVE_HOST_FOLDER"


def share_folder(root: Path) -> None:
    os.environ[_VARIABLE] = str(root)


def make_agent_importable() -> None:
    """The package gets the name that it has in the host, since it is the first in both."""
    if root := os.environ.get(_VARIABLE):
        Modules(Snapshot(Path(root), ProblemReport()))
