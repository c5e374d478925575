"""What the built-in file tools may see of the disk."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from agentserve.harness.workspace.safe_open import open_file, open_folder
from agentserve.harness.workspace.writes import real_path, real_root
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import ToolError

SEARCH_SECONDS = 10.0
SNIFF_BYTES = 8192


def is_env_file(name: str) -> bool:
    return name.lower().startswith(".env")


class VisibleFiles:
    """One call's view of a real folder: no way out, no `.env*`, no hidden path, and a deadline."""

    def __init__(self, root: Path, hidden: Sequence[Path], noun: str = "workspace") -> None:
        self.root = root
        self.hidden = [real for path in hidden if (real := path.resolve()) not in root.parents]
        self._noun = noun
        # A thread cannot be killed, so long work has to stop by itself.
        self._deadline = time.monotonic() + SEARCH_SECONDS

    @classmethod
    def of(cls, ctx: Context) -> Self:
        return cls(real_root(ctx.workspace), ctx.hidden)

    def seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def locate(self, name: str) -> Path:
        path = real_path(self.root / name)
        if not path.is_relative_to(self.root):
            raise ToolError(f"{name} is outside the {self._noun}. Use a path relative to it.")
        if self.is_private(path) or is_env_file(Path(name).name):
            raise ToolError(f"{name} is private: tools cannot use .env files or the server's data.")
        return path

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def entries(self, folder: Path) -> list[tuple[Path, Path]]:
        """What may be seen in a real folder, in name order: each path and its real path."""
        found = []
        with open_folder(folder) as descriptor, os.scandir(descriptor) as listing:
            for entry in listing:
                path = folder / entry.name
                try:
                    if entry.is_symlink():
                        found.append((path, self.locate(str(path))))
                    elif not self.is_private(path):
                        found.append((path, path))
                except (ToolError, OSError):
                    continue
        return sorted(found)

    def files(self, top: Path, after: Path | None = None) -> Iterator[tuple[Path, Path]]:
        """The regular files under a folder. Links to folders and `.git` are not entered."""
        pending = self.entries(top)[::-1]
        while pending:
            self.seconds_left()
            path, real = pending.pop()
            if after and path <= after and path not in after.parents:
                continue
            try:
                if real.is_file():
                    yield path, real
                elif path == real and path.name != ".git":
                    pending += self.entries(path)[::-1]
            except OSError:
                continue

    def is_private(self, path: Path) -> bool:
        inside = path.parts[len(self.root.parts) :]
        # Some disks ignore case.
        folded = f"{path}/".lower()
        return any(map(is_env_file, inside)) or any(
            folded.startswith(f"{hidden}/".lower()) for hidden in self.hidden
        )


@contextmanager
def reporting(name: str) -> Iterator[None]:
    """Report a disk error with the model's path, so that the host's path stays hidden."""
    try:
        yield
    except TimeoutError:
        raise ToolError(f"Gave up on {name} after {SEARCH_SECONDS:g} s.") from None
    except OSError as error:
        raise ToolError(f"{name}: {error.strerror}.") from None


@contextmanager
def open_regular(path: Path, name: str) -> Iterator[BinaryIO]:
    """Open a text file's bytes. A pipe would block for ever, so it is refused unread."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{name} is a folder. Use ls.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{name} is not a regular file.")
    with open_file(path) as file:
        if b"\0" in file.read(SNIFF_BYTES):
            raise ToolError(f"{name} is a binary file of {path.stat().st_size} bytes.")
        file.seek(0)
        yield file
