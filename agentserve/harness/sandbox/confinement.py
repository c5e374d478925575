"""Wraps a command in bubblewrap, so that it sees one agent's files and little else."""

import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentserve.harness.processes import Launch
from agentserve.harness.sandbox.egress_network import module_command, proxy_address
from agentserve.harness.sandbox.mounts import ENVIRONMENT, ISOLATION, PROGRAMS, SYSTEM, Mounts

DATA_VARIABLE, CONFINED_VARIABLE = "AGENTSERVE_DATA_DIR", "AGENTSERVE_CONFINED"
PACKAGE = Path(__file__).parents[2]

_TEMPORARY_MB = 1024
_SETTINGS = (Path("/etc/localtime"), Path("/etc/mime.types"))
# The variables are set inside, so that one such as LD_PRELOAD has no say in what runs outside.
# They are not arguments, which every user of the machine can read.
_SET_VARIABLES = 'eval "unset VARIABLES; export $VARIABLES"; exec "$@"'


@dataclass(frozen=True)
class Confinement:
    """What a process gets beside the system and Python. Paths are the same inside and outside."""

    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()
    """Folders to keep out even if they lie among the system's or Python's."""
    data: Path | None = None
    """The folder that lasts, which is also `HOME`."""
    scratch: Path | None = None
    """Where the server makes the temporary folders that it shares with the process."""
    egress_domains: tuple[str, ...] | None = None
    """With None, the process shares the machine's network."""

    def launch(
        self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None
    ) -> Launch:
        """How to run a command with no variables but `env` and a few such as `PATH`.

        It keeps the descriptors that it inherits. It is killed, with all that it has started, when
        the *thread* that started it ends, so start it from one that lasts for long enough.
        """
        words = [
            shutil.which("bwrap") or "bwrap",
            *ISOLATION,
            # With egress_domains, the network to share is the one that the proxy has prepared.
            *("--share-net", "--new-session", *self._mounts(), "--chdir", str(cwd)),
            *("bash", "--norc", "-c", _SET_VARIABLES, "bash", *map(str, command)),
        ]
        variables = (f"{name}={value}" for name, value in self._variables(env or {}).items())
        outside = ENVIRONMENT | {"VARIABLES": shlex.join(variables)}
        if self.egress_domains is not None:
            words = [*module_command("egress_proxy"), " ".join(self.egress_domains), *words]
        return Launch(words, outside, Path("/"))

    def _variables(self, given: Mapping[str, str]) -> dict[str, str]:
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}",
            CONFINED_VARIABLE: "1",
        }
        if site.ENABLE_USER_SITE:  # It is found through HOME, which changes.
            variables["PYTHONUSERBASE"] = site.getuserbase()
        if self.data:
            variables |= dict.fromkeys(("HOME", DATA_VARIABLE), str(self.data))
        if self.egress_domains is not None:
            url = "http://{}:{}".format(*proxy_address(self.egress_domains))
            names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
            variables |= dict.fromkeys(names, url)
        return variables | dict(given)

    def _mounts(self) -> list[str]:
        mounts = Mounts()
        mounts.devices(_TEMPORARY_MB)
        mounts.system()
        if self.egress_domains is None:
            mounts.host_names(network=True)
        readable = [*_SETTINGS, *_python_files(), *self.readable]
        for path in _outermost(readable, SYSTEM):
            mounts.show(path)
        for link in _outermost(list(_interpreter_links()), [*SYSTEM, *readable]):
            mounts.add("--symlink", link.resolve(), link)
        covered = _outermost(mounts.places_of(self.private), [])
        for place in covered:
            mounts.add("--tmpfs", place)
        # The state root holds the agent's code, and the served folder may hold Python.
        for path in _outermost([path for path in readable if _is_inside(path.parent, covered)], []):
            mounts.show(path)
        for path in (*self.writable, *filter(None, [self.data, self.scratch])):
            mounts.show(path, writes=True)
        for place in (*covered, Path("/dev"), Path("/")):
            mounts.add("--remount-ro", place)
        return mounts.arguments


def _python_files() -> Iterator[Path]:
    """Not a whole prefix or a whole checkout, either of which may also hold agents and keys."""
    for prefix in (sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)):
        yield from (Path(prefix, name) for name in (*PROGRAMS, "pyvenv.cfg", "ssl/cert.pem"))
    yield from map(Path, site.getsitepackages())
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())
    yield PACKAGE


def _interpreter_links() -> Iterator[Path]:
    path = Path(sys.executable)
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))
    if path != path.resolve():
        yield path


def _is_inside(path: Path, folders: Sequence[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(folders)


def _outermost(paths: Sequence[Path], shown: Sequence[Path]) -> list[Path]:
    """Those that exist, and are neither in `shown` nor inside one another."""
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not _is_inside(path, [*shown, *kept]) and os.path.exists(path):  # noqa: PTH110
            kept.append(path)
    return kept
