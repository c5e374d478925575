"""The built-in `skill`, and what the prompt says of an agent's skills."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentserve.harness.tools.files import Position, read_page
from agentserve.harness.workspace.visibility import VisibleFiles, reporting
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions
from agentserve.text.error_hints import hint

MAIN_FILE = "SKILL.md"
_LISTED_FILES = 100


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    source: str
    """Its Markdown file, as the author would name it."""
    folder: Path | None = None
    """The real folder of a skill that has one to itself."""
    inherited: bool = False

    @property
    def place(self) -> Path:
        """Where the sandbox has its folder."""
        return Path("/skills", self.name)

    def describe(self) -> dict[str, object]:
        shown = ("name", "description", "source", "inherited")
        return {name: getattr(self, name) for name in shown}


def catalogue(skills: Mapping[str, Skill]) -> str:
    """The part of the instructions that names the skills."""
    if not skills:
        return ""
    listed = "\n".join(f"- {skill.name}: {skill.description}" for skill in skills.values())
    return (
        "# Skills\n\nWhen a task fits one of these skills, load it with the `skill` tool "
        f"before you start, and follow it.\n\n{listed}"
    )


def skill_tool(skills: Mapping[str, Skill], places: Mapping[str, Path]) -> Tool:
    """`places` says where `shell` finds each skill's folder, if the agent has a shell."""

    def skill(
        ctx: Context,
        name: str,
        file: Annotated[str, "One of the skill's files, to read instead."] = "",
        offset: Annotated[Position, "The file's first line."] = 1,
        column: Annotated[Position, "Where to start in a very long first line."] = 1,
    ) -> str:
        """Load a skill's instructions, or read a file that comes with it."""
        if not (found := skills.get(name)):
            raise ToolError(f"There is no skill {name[:100]!r}; {hint(name, skills)}")
        if found.folder is None:
            if file not in ("", MAIN_FILE):
                raise ToolError(f"The skill {name} has no files. Leave file out.")
            return found.body
        view = VisibleFiles(found.folder, ctx.hidden, "skill's folder")
        with reporting(file or name):
            if file:
                return read_page(view, file, offset, column=column)
            return found.body + _files(view, places.get(name))

    def without_files(
        ctx: Context, name: Annotated[str, Field(json_schema_extra={"enum": [*skills]})]
    ) -> str:
        """Load a skill's instructions."""
        return skill(ctx, name)

    # Offered a file and a position in it, a small model makes them up.
    has_files = any(each.folder for each in skills.values())
    function = skill if has_files else without_files
    return Tool(function, ToolOptions(effect="read"), name="skill", builtin=True)


def _files(view: VisibleFiles, place: Path | None) -> str:
    every = (view.name(path) for path, _ in view.files(view.root))
    wanted = (name for name in every if name != MAIN_FILE and "__pycache__/" not in name)
    names = list(islice(wanted, _LISTED_FILES + 1))
    if not names:
        return ""
    names[_LISTED_FILES:] = ["and more"] if names[_LISTED_FILES:] else []
    for_shell = f" In the shell they are under {place}/." if place else ""
    heading = f"[The skill's files. To read one, call skill with it as file.{for_shell}]"
    return "\n".join(["\n", heading, *names])
