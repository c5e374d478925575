"""Where an agent's sessions work, and what a new workspace starts with."""

import os
from dataclasses import dataclass
from pathlib import Path

from agentserve.agent_files.snapshot import Snapshot
from agentserve.loader.declarations.config import settings_file
from agentserve.sdk.agent import Agent

FOLDER, SEED = "agent/sandbox/", "agent/sandbox/workspace/"


@dataclass(frozen=True, slots=True)
class Workspaces:
    """Real folders. With neither `parent` nor `shared`, workspaces are in the state root."""

    seed: Path | None = None
    parent: Path | None = None
    shared: Path | None = None


def load_workspaces(snapshot: Snapshot, agent: Agent) -> Workspaces:
    for name in snapshot.children(FOLDER):
        if snapshot.lineage:
            snapshot.report.warn(FOLDER + name, None, "ignored: a subagent has its parent's files")
        elif FOLDER + name != SEED and name != "README.md":
            why = "the files that a workspace starts with belong in sandbox/workspace/"
            snapshot.report.warn(FOLDER + name, None, f"ignored: {why}")
    seed = snapshot.path(SEED)
    return Workspaces(
        seed=seed.resolve() if seed.is_dir() else None,
        parent=_folder(snapshot, "cwd", agent.cwd),
        shared=_folder(snapshot, "workspace_dir", agent.workspace_dir),
    )


def _folder(snapshot: Snapshot, setting: str, given: Path | None) -> Path | None:
    if given is None:
        return None
    folder = Path(os.path.realpath(snapshot.root / given))
    if snapshot.lineage:  # It is the top agent's setting, and was checked there.
        return folder
    file, report = settings_file(snapshot), snapshot.report
    if folder.is_relative_to((snapshot.root / "agent").resolve()):
        report.error(file, None, f"{setting}: {given} is inside agent/, which holds trusted code")
    elif os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112 (it must not raise)
        report.error(file, None, f"{setting}: {folder} is not a folder")
    elif setting == "workspace_dir" and not os.path.lexists(folder):
        report.warn(file, None, f"{setting}: {folder} does not exist, so it will be made empty")
    return folder
