"""Finds what must be deployed with an agent's folder: the Django project that it names.

It reads the agent's settings without running them, since their packages are not installed yet.
"""

import ast
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Generic, TypeVar

from agentserve.loader.declarations.config import PYTHON, TOML
from agentserve.sdk.django_project import Django

P = TypeVar("P", bound=PurePath)

OUTSIDE_THE_SOURCE = (
    "The source does not hold the Django project at {path!r}. Deploy the project's repository with "
    "the agent's folder as the subfolder, or run `agentserve deploy` inside the project."
)


@dataclass(frozen=True)
class SourceLayout(Generic[P]):
    """`top` is the highest folder that the way from `agent` to `project` passes."""

    top: P
    agent: P
    project: P

    @property
    def agent_folder(self) -> str:
        """The agent's folder as seen from `top`. It is empty if they are the same."""
        return "/".join(self.agent.relative_to(self.top).parts)

    @property
    def folders(self) -> list[P]:
        """The folders to deploy. Nothing else under `top` is."""
        if self.project.is_relative_to(self.agent):
            return [self.agent]
        inside = self.agent.is_relative_to(self.project)
        return [self.project] if inside else [self.project, self.agent]


def layout_of(agent: P, django: Django | None) -> SourceLayout[P] | None:
    """None means that the project lies above the start of the path `agent`."""
    parts = PurePath(django.path if django else ".").parts
    above, steps = (agent, *agent.parents), parts.count("..")
    if steps >= len(above):
        return None
    return SourceLayout(above[steps], agent, above[steps].joinpath(*parts[steps:]))


def written_django(root: Path) -> Django | None:
    """The project as the agent's settings spell it out. Loading reports whatever is wrong there."""
    with suppress(OSError, ValueError, SyntaxError, RecursionError, MemoryError):
        given: Any
        if (root / PYTHON).is_file():
            given = _constant_arguments((root / PYTHON).read_bytes())
        else:
            given = tomllib.loads((root / TOML).read_text("utf-8-sig")).get("django")
        if isinstance(given, dict) and "path" in given:
            return Django(settings=given.get("settings", "settings"), path=given["path"])
    return None


def _constant_arguments(source: bytes) -> dict[str | None, Any]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Name("Django") | ast.Attribute(attr="Django"), _, keywords):
                return {k.arg: k.value.value for k in keywords if isinstance(k.value, ast.Constant)}
    return {}
