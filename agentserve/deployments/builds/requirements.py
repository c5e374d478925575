"""Reads what an agent depends on, from pyproject.toml and requirements.txt."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from agentserve.deployments.builds.progress import BuildError
from agentserve.host.sdk_packages import SDK_PACKAGES
from agentserve.text.text_files import NotTextError, decode_text

# The server supplies itself. A registry is never asked for either name.
OWN_NAMES = ("agentserve", "django-agentserve")

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
_THE_PROJECT = re.compile(r"(?:file:)?\./?(?:\[.*\])?")
_RELATIVE_PATH = re.compile(r"(?:(?:-f|--find-links)[\s=]*)?(?=\.\.?/)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")


@dataclass(frozen=True)
class RequirementLine:
    """One line for pip. An option, a path and a bare URL have no `requirement`."""

    text: str
    requirement: Requirement | None = None

    @property
    def name(self) -> str:
        if self.requirement:
            return canonicalize_name(self.requirement.name)
        egg = _EGG.search(self.text)
        return canonicalize_name(egg[1]) if egg else ""

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-")


def declared(root: Path, *folders: Path) -> list[RequirementLine]:
    """What these folders of the source `root` need."""
    lines: list[RequirementLine] = []
    seen: set[Path] = set()
    for folder in folders:
        lines += _from_pyproject(folder)
        if (file := folder / "requirements.txt").is_file() and file not in seen:
            found = _from_requirements(root, file, seen)
            lines += (_seen_from(root, folder, line) for line in found)
    return [line for line in lines if line.name not in OWN_NAMES and _applies(line)]


def _seen_from(root: Path, folder: Path, line: RequirementLine) -> RequirementLine:
    """pip runs in `root`, and the line's relative path starts at `folder`."""
    if folder == root or not (start := _RELATIVE_PATH.match(line.text)):
        return line
    return RequirementLine(f"{start[0]}./{folder.relative_to(root)}/{line.text[start.end() :]}")


def sdk_requirements() -> list[RequirementLine]:
    """All that limits an agent's choice of versions."""
    ours = map(Requirement, metadata.requires("django-agentserve") or ())
    lines = (RequirementLine(str(each), each) for each in ours if not each.marker)
    return [line for line in lines if line.name in SDK_PACKAGES]


def _applies(line: RequirementLine) -> bool:
    marker = line.requirement.marker if line.requirement else None
    return marker is None or marker.evaluate()


def _from_pyproject(root: Path) -> Iterator[RequirementLine]:
    if not (root / "pyproject.toml").is_file():
        return
    try:
        project = tomllib.loads(_read(root / "pyproject.toml")).get("project", {})
    except tomllib.TOMLDecodeError as error:
        raise BuildError(f"pyproject.toml is not valid TOML: {error}.") from None
    entries = project.get("dependencies", []) if isinstance(project, dict) else None
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise BuildError("pyproject.toml: [project] dependencies must be a list of strings.")
    for entry in entries:
        requirement = _parse(" ".join(entry.split()), "pyproject.toml")
        yield RequirementLine(str(requirement), requirement)


def _from_requirements(root: Path, file: Path, seen: set[Path]) -> Iterator[RequirementLine]:
    seen.add(file)
    for written in _read(file).replace("\\\n", "").splitlines():
        text = _EDITABLE.sub("", re.sub(r"(^|\s)#.*", "", written).strip())
        if include := _INCLUDE.fullmatch(text):
            other = (file.parent / include[2].strip("\"'")).resolve()
            if not (other.is_relative_to(root) and other.is_file()):
                raise BuildError(
                    f"{file.name}: {include[2]!r} is not a file of the agent's folder."
                )
            if include[1] in ("-c", "--constraint"):
                yield RequirementLine(f"-c {shlex.quote(str(other))}")
            elif other not in seen:
                yield from _from_requirements(root, other, seen)
        elif not text or _THE_PROJECT.fullmatch(text):
            continue
        elif re.match(r"[-./]|[\w.+-]+[/:]|[^\s@]+\.(whl|zip|tar\.gz)\b", text):
            yield RequirementLine(text)
        else:
            yield RequirementLine(text, _parse(re.split(r"\s--", text)[0], file.name))


def _parse(text: str, file: str) -> Requirement:
    try:
        return Requirement(text.strip())
    except InvalidRequirement as error:
        why = str(error).splitlines()[0]
        raise BuildError(f"{file}: {text[:200]!r} is not a requirement: {why}.") from None


def _read(file: Path) -> str:
    try:
        return decode_text(file.read_bytes())
    except NotTextError as error:
        raise BuildError(error.about(file.name)) from None
