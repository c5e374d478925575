"""Reads the instructions and skills of the repository that an agent works in."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import decode
from agentserve.harness.workspace.visibility import is_env_file, open_regular
from agentserve.loader.coding_assistant_files import (
    AGENTS_SKILLS,
    CLAUDE_SKILLS,
    GUIDE,
    for_the_agent,
)
from agentserve.loader.declarations.workspaces import Workspaces
from agentserve.sdk.tools.decorator import ToolError

MAX_FILE_BYTES = 256 * 1024


class WorkingRepository:
    """A model may have written these files, so no link leads out and a fault only warns."""

    def __init__(self, workspaces: Workspaces, report: ProblemReport) -> None:
        start = workspaces.shared or workspaces.parent
        way = [start, *start.parents] if start else []
        top = next((n for n, folder in enumerate(way) if os.path.lexists(folder / ".git")), 0)
        # From the repository's top down, so that the nearest has the last word.
        self.folders = way[: top + 1][::-1]
        self.report = _Lenient(report.problems, report.warnings)

    def guides(self) -> str:
        paths = (folder / GUIDE for folder in self.folders)
        return "\n\n".join(
            f"# From the repository's {path.relative_to(self.folders[0])}\n\n{text}"
            for path in paths
            if os.path.lexists(path) and (text := for_the_agent(self.text(path) or ""))
        )

    def skill_files(self) -> Iterator[Path]:
        for folder in self.folders:
            for name in (CLAUDE_SKILLS, AGENTS_SKILLS):
                yield from sorted((folder / name).glob("[!._]*/SKILL.md"))

    def real(self, path: Path) -> Path | None:
        real, top = Path(os.path.realpath(path)), self.folders[0]
        if real.is_relative_to(top) and not any(map(is_env_file, real.relative_to(top).parts)):
            return real
        self.report.error(str(path), None, "is a link out of the repository, or to a .env file")
        return None

    def text(self, path: Path) -> str | None:
        if (real := self.real(path)) is None:
            return None
        try:
            if real.suffix != ".md":
                raise ToolError("it is a link to a file that is not Markdown")
            with open_regular(real, "it") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise ToolError(f"it is over {MAX_FILE_BYTES:,} bytes")
        except (OSError, ToolError) as error:
            self.report.error(str(path), None, str(getattr(error, "strerror", error)))
            return None
        return decode(content, str(path), self.report)


class _Lenient(ProblemReport):
    def error(self, file: str, line: int | None, message: str) -> None:
        self.warn(file, line, f"not inherited: {message}")
