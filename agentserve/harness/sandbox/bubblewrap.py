"""Builds a command's bubblewrap arguments, and checks that bubblewrap works here."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.harness.processes import MAX_PROCESSES, Launch
from agentserve.harness.workspace.safe_open import open_folder
from agentserve.harness.workspace.visibility import VisibleFiles, is_env_file
from agentserve.sdk.context import Context
from agentserve.sdk.sandbox import Sandbox
from agentserve.sdk.tools.decorator import ToolError

WORKSPACE = Path("/workspace")

# Not all of /usr and /etc, where applications and their keys live too.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SETTINGS = ("alternatives", "ld.so.cache", "os-release", "protocols", "services", "fonts")
_CERTIFICATES = ("ssl/certs", "ssl/cert.pem", "ca-certificates", "pki/tls/certs", "pki/ca-trust")
_SYSTEM = [
    *(Path(top, name) for top in ("/", "/usr", "/usr/local") for name in _PROGRAMS),
    *(Path("/etc", name) for name in (*_SETTINGS, *_CERTIFICATES)),
]
_ETC = Path(__file__).with_name("etc")
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp",
    "USER": "agent",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--die-with-parent"),
)
_OPT_OUT = "set sandbox=False to run commands with all the rights of the server"


@dataclass(frozen=True)
class SandboxSpec:
    """What one agent's commands may see and use."""

    sandbox: Sandbox
    shown: Mapping[Path, Path] = field(default_factory=dict)
    """Real folders to read, by their place in the sandbox."""
    private: Sequence[Path] = ()
    """Folders to keep out even if they lie among the system's."""

    def launch(
        self,
        bash: Sequence[str],
        ctx: Context,
        held: ExitStack,
        *,
        writes: bool,
        env: Mapping[str, str] | None = None,
    ) -> Launch:
        """How to run bash with these arguments. It reads the disk. `held` keeps folders open."""
        mounts = _Mounts(held)
        size = str(self.sandbox.memory_mb * 2**20)
        mounts.add("--proc", "/proc", "--dev", "/dev")
        mounts.add("--size", size, "--tmpfs", "/dev/shm", "--size", size, "--tmpfs", "/tmp")
        mounts.system([*self.private, *ctx.hidden], network=self.sandbox.network)
        for place, folder in self.shown.items():
            with suppress(FileNotFoundError):
                mounts.tree(VisibleFiles(folder, ctx.hidden), place, writes=False)
        mounts.tree(VisibleFiles.of(ctx), WORKSPACE, writes=writes)
        mounts.add("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE)
        # Threads count as processes here. A lower limit that is in force already stays.
        limits = f"ulimit -c 0 -d {self.sandbox.memory_mb * 1024} -u {8 * MAX_PROCESSES}"
        command = [
            shutil.which("bwrap") or "bwrap",
            *_ISOLATION,
            *(["--share-net"] if self.sandbox.network else []),
            *mounts.arguments,
            # Set inside, so that a variable such as LD_PRELOAD has no say in what runs outside.
            *(word for pair in (env or {}).items() for word in ("--setenv", *pair)),
            *("bash", "-c", f'{limits} 2>/dev/null; exec bash "$@"', "bash", *bash),
        ]
        return Launch(command, _ENVIRONMENT, Path("/"), mounts.descriptors)


class _Mounts:
    def __init__(self, held: ExitStack) -> None:
        self.held = held
        self.arguments: list[str] = []
        self.descriptors: list[int] = []

    def add(self, *arguments: str | Path) -> None:
        self.arguments += map(str, arguments)

    def system(self, private: Sequence[Path], *, network: bool) -> None:
        bound = []
        for path in _SYSTEM:
            if path.is_symlink() and path.resolve() in _SYSTEM:
                self.add("--symlink", path.resolve(), path)
            elif path.exists():
                self.add("--ro-bind", path, path)
                bound.append(path)
        for folder in sorted({folder.resolve() for folder in private}, reverse=True):
            for path in bound:
                if path.resolve() in folder.parents and folder.is_dir():
                    self._cover(path / folder.relative_to(path.resolve()), is_folder=True)
        for name in ("passwd", "group", "hosts"):
            self.add("--ro-bind", _ETC / name, f"/etc/{name}")
        for name in ("resolv.conf", "hosts") if network else ():
            self.add("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")

    def tree(self, view: VisibleFiles, place: Path, *, writes: bool) -> None:
        """Mount a folder, less what the file tools may not see of it either."""
        if view.is_private(view.root):
            raise ToolError("The workspace is the server's own data, which commands cannot use.")
        private = {path.relative_to(view.root): is_folder for path, is_folder in _private(view)}
        # A mount cannot be renamed. Otherwise a command could move the state root out from under
        # its known name, and the next one would see it.
        pinned = {folder for path in private for folder in path.parents} if writes else set()
        for folder in sorted(pinned | {Path()}):
            # By descriptor, because another command could put a link in the folder's place.
            self.descriptors.append(self.held.enter_context(open_folder(view.root / folder)))
            kind = "--bind-fd" if writes else "--ro-bind-fd"
            self.add(kind, str(self.descriptors[-1]), place / folder)
        for path in sorted(private, reverse=True):
            self._cover(place / path, is_folder=private[path])

    def _cover(self, place: Path, *, is_folder: bool) -> None:
        if is_folder:
            self.add("--tmpfs", place, "--remount-ro", place)
        else:
            # Devices do not work there, so reading is refused rather than giving nothing.
            self.add("--ro-bind", "/dev/null", place)


def _private(view: VisibleFiles) -> Iterator[tuple[Path, bool]]:
    """What has to be covered under a root, and whether each is a folder."""
    pending = [view.root]
    while pending:
        folder = pending.pop()
        try:
            with open_folder(folder) as descriptor, os.scandir(descriptor) as entries:
                found = [
                    (folder / entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink())
                    for entry in entries
                    if is_env_file(entry.name) or entry.is_dir(follow_symlinks=False)
                ]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            # A command could unlock it, and nobody knows what it holds.
            yield folder, True
            continue
        for path, is_folder, is_link in found:
            if is_link:
                real = Path(os.path.realpath(path))
                if real.is_relative_to(view.root) and os.path.isfile(real):  # noqa: PTH113
                    yield real, False
            elif is_env_file(path.name) or path in view.hidden:
                yield path, is_folder
            else:
                pending.append(path)


def fault(*, sandboxed: bool = True) -> str | None:
    """Why commands cannot run on this machine, with the fix."""
    if sys.platform == "win32":
        return (
            "commands cannot run on Windows. Run the server in WSL 2 or in a Linux container, "
            "or do without shell and script tools"
        )
    if not sandboxed:
        return None if shutil.which("bash") else "bash is not on PATH. Install it"
    if sys.platform != "linux":
        return (
            "the sandbox is bubblewrap, which only Linux has. Run the server in a Linux container "
            f"or virtual machine, do without shell and script tools, or {_OPT_OUT}"
        )
    if not (program := shutil.which("bwrap")):
        return (
            "the sandbox needs bubblewrap, and bwrap is not on PATH. Install it "
            f"(apt install bubblewrap, or dnf install bubblewrap), or {_OPT_OUT}"
        )
    if program not in _working and (said := _try()):
        return (
            f"bubblewrap does not work here ({said}). It must be version 0.10 or later, with bash "
            "installed and user namespaces allowed: see docs/sandbox.md for Docker and Ubuntu. "
            f"Or {_OPT_OUT}"
        )
    _working.add(program)
    return None


# A failure is not remembered, so that the fix needs no restart.
_working: set[str] = set()


def _try() -> str:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as held:
        ctx = Context(workspace=Path(folder))
        launch = SandboxSpec(Sandbox()).launch(["-c", ":"], ctx, held, writes=True)
        try:
            done = subprocess.run(
                launch.command,
                env=launch.env,
                pass_fds=launch.descriptors,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return getattr(error, "strerror", "it did not answer")
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    return (said or f"exit status {done.returncode}") if done.returncode else ""
