"""Chooses an agent's third-party packages with pip, and installs those that the server lacks.

They come before the server's on the import path of the agent's host, so any version may differ.
"""

import json
import re
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from agentserve import __version__
from agentserve.deployments import confinement
from agentserve.deployments.builds import children, pip_settings
from agentserve.deployments.builds.progress import BuildError, BuildProgress
from agentserve.deployments.builds.requirements import OWN_NAMES, RequirementLine, sdk_requirements
from agentserve.harness.workspace.safe_open import open_file

_BLAMED_PIN = re.compile(r"\(constraint\) ([\w.-]+)==")
# pip prints one for each of the server's packages, which would bury the rest of the build's log.
_SATISFIED = re.compile(r"^Requirement already satisfied: .*\n", re.MULTILINE)
_NEED = re.compile(r"^\s+(?:The user requested|(\S+ \S+) depends on) (\w.*)$", re.MULTILINE)


@dataclass(frozen=True)
class InstallPlan:
    """What the server lacks, and the lines that make pip install just that."""

    versions: dict[str, str]
    lines: list[str]


def resolve(
    progress: BuildProgress, root: Path, lines: list[RequirementLine], present: Mapping[str, str]
) -> InstallPlan:
    """Keep the agent's `present` versions wherever they fit, so that a deploy changes no more."""
    wanted = [line for line in lines if not line.is_option]
    if not wanted:
        return InstallPlan({}, [])
    progress.say("Resolving dependencies")
    unfit = {line.name for line in wanted if _excludes(line, present.get(line.name))}
    # The SDK's requirements would otherwise keep a version that the agent no longer asks for.
    unfit |= _server_packages() - {line.name for line in wanted}
    preferred = {name: present[name] for name in present.keys() - unfit}
    fixed = _stub_wheels(root.parent, __version__)
    asked = [line.text for line in (*lines, *sdk_requirements())]
    report = _output_folder(root) / "report.json"
    while True:
        pins = _write(
            root.with_name("pins.txt"), fixed + [f"{n}=={v}" for n, v in preferred.items()]
        )
        options = ["--dry-run", "--report", str(report), "--constraint", pins]
        outcome = _pip(progress, root, asked, options)
        if outcome.status == 0:
            with open_file(report) as file:  # A build script may have left a link there.
                chosen = json.load(file)["install"]
            return _plan([item for item in chosen if _name(item) not in OWN_NAMES], lines)
        blamed: set[str] = {canonicalize_name(name) for name in _BLAMED_PIN.findall(outcome.output)}
        if not preferred:
            raise BuildError(_clash(outcome.output) or _error(outcome))
        released = blamed & preferred.keys() or set(preferred)
        progress.say(f"Trying other versions of {', '.join(sorted(released))}")
        preferred = {name: preferred[name] for name in preferred.keys() - released}


def install(progress: BuildProgress, root: Path, plan: InstallPlan, target: Path) -> None:
    progress.say("Installing " + ", ".join(f"{n} {v}" for n, v in plan.versions.items()))
    target.mkdir()
    options = ["--no-deps", "--target", str(target)]
    outcome = _pip(progress, root, plan.lines, options, target)
    if outcome.status:
        raise BuildError(_error(outcome))


def _server_packages() -> set[str]:
    found = (each.metadata for each in metadata.distributions())
    return {canonicalize_name(each["Name"]) for each in found if "Name" in each}


def _excludes(line: RequirementLine, version: str | None) -> bool:
    if not (line.requirement and version):
        return False
    return not line.requirement.specifier.contains(version, prereleases=True)


def _clash(output: str) -> str:
    """Reword pip's account of a conflict, which says the user asked for the SDK's requirements."""
    ours = {line.text for line in sdk_requirements()}
    needs = [
        f"{who or ('agentserve' if need in ours else 'the agent')} needs {need}"
        for who, need in _NEED.findall(output.partition("The conflict is caused by:")[2])
    ]
    return f"The dependencies conflict: {'; '.join(dict.fromkeys(needs))}." if needs else ""


def _stub_wheels(folder: Path, version: str) -> list[str]:
    """Pin our own names to empty wheels, so that a dependency on one asks no registry either."""
    pins = []
    for name in OWN_NAMES:
        stem = f"{name.replace('-', '_')}-{version}"
        path = folder / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", about)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        pins.append(f"{name} @ {path.as_uri()}")
    return pins


def _plan(chosen: list[dict[str, Any]], lines: list[RequirementLine]) -> InstallPlan:
    # A line with a hash or a login says more than pip's report does.
    exact = {n.name: n.text for n in lines if n.name and ("--hash" in n.text or "://" in n.text)}
    return InstallPlan(
        {_name(item): item["metadata"]["version"] for item in sorted(chosen, key=_name)},
        [line.text for line in lines if line.is_option]
        + [exact.get(_name(item)) or _pin(item) for item in chosen],
    )


def _name(item: dict[str, Any]) -> str:
    return canonicalize_name(item["metadata"]["name"])


def _pin(item: dict[str, Any]) -> str:
    if not item["is_direct"]:
        return f"{_name(item)}=={item['metadata']['version']}"
    origin = item["download_info"]
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    inside = origin.get("subdirectory")
    return f"{_name(item)} @ {url}" + (f"#subdirectory={inside}" if inside else "")


def _pip(
    progress: BuildProgress, root: Path, lines: list[str], options: list[str], *written: Path
) -> children.Outcome:
    def show(text: str) -> None:
        if news := _SATISFIED.sub("", text):
            progress.show(news)

    quiet = ["--no-input", "--no-color", "--disable-pip-version-check", "--progress-bar=off"]
    command = [sys.executable, "-P", "-u", "-m", "pip", "install", *quiet, *options]
    command += ["--root-user-action=ignore", "-r", _write(root.with_name("wanted.txt"), lines)]
    if not progress.confined:
        return children.run(progress, command, root, show=show)
    output = _output_folder(root)
    env = pip_settings.variables() | {"TMPDIR": str(output)}
    # The rest of the build's folder is read-only, because the server reads and writes there later.
    seen = confinement.showing(root.parent, *pip_settings.paths(env))
    allowed = replace(seen, writable=(root, output, *written))
    return children.run(progress, command, root, env=env, show=show, confinement=allowed)


def _output_folder(root: Path) -> Path:
    """For pip's report and temporary files, which may be too large for memory."""
    (folder := root.with_name("pip")).mkdir(exist_ok=True)
    return folder


def _write(path: Path, lines: list[str]) -> str:
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return str(path)


def _error(outcome: children.Outcome) -> str:
    errors = re.findall(r"^(?:ERROR|error): (?!ResolutionImpossible)(.+)", outcome.output, re.M)
    said = " ".join(error.rstrip(".") + "." for error in errors)
    return f"The dependencies cannot be installed. {said or 'The build log has the cause.'}"
