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

from agentserve.harness.processes import Launch
from agentserve.harness.sandbox.mounts import ENVIRONMENT, ISOLATION, Mounts
from agentserve.harness.workspace.disk_usage import WorkspaceGrowth
from agentserve.harness.workspace.safe_open import open_folder
from agentserve.harness.workspace.visibility import VisibleFiles, is_env_file
from agentserve.sdk.context import Context
from agentserve.sdk.sandbox import Sandbox
from agentserve.sdk.tools.decorator import ToolError

WORKSPACE = Path("/workspace")

# bubblewrap has one process outside the sandbox and one inside.
_WRAPPERS = 2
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
        mounts.devices(self.sandbox.memory_mb)
        mounts.system()
        mounts.host_names(network=self.sandbox.network)
        for place in mounts.places_of([*self.private, *ctx.hidden]):
            mounts.cover(place, is_folder=True)
        for place, folder in self.shown.items():
            with suppress(FileNotFoundError):
                mounts.tree(VisibleFiles(folder, ctx.hidden), place, writes=False)
        mounts.tree(VisibleFiles.of(ctx), WORKSPACE, writes=writes)
        mounts.add("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE)
        growth = WorkspaceGrowth(VisibleFiles.of(ctx), self.sandbox.disk_mb) if writes else None
        limits = _kernel_limits(self.sandbox, growth)
        command = [
            shutil.which("bwrap") or "bwrap",
            *ISOLATION,
            *(["--share-net"] if self.sandbox.network else []),
            *mounts.arguments,
            # Set inside, so that a variable such as LD_PRELOAD has no say in what runs outside.
            *(word for pair in (env or {}).items() for word in ("--setenv", *pair)),
            *("bash", "-c", f'{limits} exec bash "$@"', "bash", *bash),
        ]
        return Launch(command, ENVIRONMENT, Path("/"), mounts.descriptors, _WRAPPERS, growth)


def _kernel_limits(sandbox: Sandbox, growth: WorkspaceGrowth | None) -> str:
    # Threads count as processes here.
    limits = {"c": 0, "d": sandbox.memory_mb * 1024, "u": max(8 * sandbox.processes, 1024)}
    if growth:
        limits["f"] = growth.longest_file_allowed // 1024
    # One command each, because raising a lower limit that is in force already fails.
    return " ".join(f"ulimit -{flag} {value} 2>/dev/null;" for flag, value in limits.items())


class _Mounts(Mounts):
    def __init__(self, held: ExitStack) -> None:
        super().__init__()
        self.held = held
        self.descriptors: list[int] = []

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
            self.cover(place / path, is_folder=private[path])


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
    if not shutil.which("bwrap"):
        return (
            "the sandbox needs bubblewrap, and bwrap is not on PATH. Install it "
            f"(apt install bubblewrap, or dnf install bubblewrap), or {_OPT_OUT}"
        )
    if said := failure():
        return (
            f"bubblewrap does not work here ({said}). It must be version 0.10 or later, with bash "
            "installed and user namespaces allowed: see `agentserve docs sandbox` for Docker and "
            f"Ubuntu. Or {_OPT_OUT}"
        )
    return None


def failure() -> str:
    """What goes wrong when bubblewrap is run here, in a few words; nothing if it works."""
    if sys.platform != "linux":
        return "only Linux has it"
    if not (program := shutil.which("bwrap")):
        return "bwrap is not on PATH"
    if program not in _working and (said := _try()):
        return said
    _working.add(program)
    return ""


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
