"""Prepares another interpreter, such as a Django project's own, to run a host.

It has no agentserve installed. It borrows from the server those of the SDK's requirements that it
lacks, and nothing else: with more on its path, Django might choose the server's database driver.
"""

import json
import shlex
import subprocess
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from agentserve.host.parent.launching.launch import HostSpec, unconfined_environment
from agentserve.host.sdk_packages import SDK_PACKAGES

_BORROWED_VARIABLE = "AGENTSERVE_BORROWED_MODULES"
_OLDEST = [3, 11]
_SECONDS = 30
# Old versions must run this too, to be told that they are too old.
_DESCRIBE = """
import sys
del sys.path[:not getattr(sys.flags, "safe_path", False)]
import json, sysconfig
found = []
if sys.version_info >= (3, 11):
    from importlib import metadata
    found = [[each.metadata["Name"], each.version] for each in metadata.distributions()]
print("\\n" + json.dumps([sys.version_info[:3], sysconfig.get_config_var("EXT_SUFFIX"), found]))
"""


class UnfitInterpreter(Exception):
    pass


@dataclass(frozen=True)
class _Interpreter:
    version: str
    shares_binaries: bool
    packages: dict[str, str]


def spec_for(python: Path) -> HostSpec:
    """Raises UnfitInterpreter, with the cure."""
    env = unconfined_environment()
    other, lacking = _describe(python, env), []
    borrowed: dict[str, str] = {}
    for need in _requirements("django-agentserve", None):
        if canonicalize_name(need.name) in SDK_PACKAGES:
            try:
                borrowed |= dict(_borrow(need, other))
            except LookupError:
                lacking.append(str(need))
    if lacking:
        command = shlex.join([str(python), "-m", "pip", "install", *lacking])
        raise UnfitInterpreter(f"{python} lacks what an agent's process needs; run {command}")
    return HostSpec(python=str(python), env=env | {_BORROWED_VARIABLE: json.dumps(borrowed)})


def _describe(python: Path, env: dict[str, str]) -> _Interpreter:
    advice = "name a Python program, such as ../.venv/bin/python"
    if python.is_dir():
        raise UnfitInterpreter(f"{python} is a folder; {advice}")
    try:
        done = subprocess.run(
            [python, "-c", _DESCRIBE],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
        version, suffix, found = json.loads(done.stdout.splitlines()[-1])
    except OSError as error:
        raise UnfitInterpreter(f"cannot run {python}: {error.strerror}; {advice}") from None
    except (subprocess.TimeoutExpired, ValueError, IndexError, TypeError):
        raise UnfitInterpreter(f"{python} does not answer as Python does; {advice}") from None
    spelt = ".".join(map(str, version))
    if version < _OLDEST:
        raise UnfitInterpreter(f"{python} is Python {spelt}, and an agent needs 3.11 or newer")
    # Where a package is on the path twice, the first is the one that gets imported.
    packages = {str(canonicalize_name(name)): given for name, given in reversed(found) if name}
    return _Interpreter(spelt, suffix == sysconfig.get_config_var("EXT_SUFFIX"), packages)


def _requirements(name: str, version: str | None) -> Iterator[Requirement]:
    about = {"extra": ""}
    if version:
        about |= {"python_version": version.rpartition(".")[0], "python_full_version": version}
    needs = map(Requirement, metadata.requires(name) or ())
    return (need for need in needs if not need.marker or need.marker.evaluate(about))


def _borrow(need: Requirement, other: _Interpreter) -> Iterator[tuple[str, str]]:
    """Each top-level module to borrow, with its folder. Raises LookupError if that will not do."""
    if version := other.packages.get(canonicalize_name(need.name)):
        if not need.specifier.contains(version, prereleases=True):
            raise LookupError(need)
        return
    try:
        ours = metadata.distribution(need.name)
    except metadata.PackageNotFoundError:
        raise LookupError(need) from None
    files, pythons = ours.files or [], SpecifierSet(ours.metadata["Requires-Python"] or "")
    is_binary = any(file.suffix == ".so" for file in files)
    if not files or other.version not in pythons or (is_binary and not other.shares_binaries):
        raise LookupError(need)
    for top in {file.parts[0].partition(".")[0] for file in files if file.suffix in (".py", ".so")}:
        yield top, str(ours.locate_file(""))
    for further in _requirements(need.name, other.version):
        yield from _borrow(further, other)
