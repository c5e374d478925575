"""Lets a turn change files only while it has its claim, with no lock that a frozen node could keep.

A node may freeze between checking its claim and changing a file. So each change is a rename out of
or into a folder of drafts, and whoever takes over first removes the folders of those before it.
The filesystem then refuses their renames.
"""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentserve.harness.workspace.safe_open import open_folder
from agentserve.harness.workspace.trees import remove_tree
from agentserve.harness.workspace.writes import real_root

# Another node may be adding to a folder, or removing it, at the same time.
_ATTEMPTS = 20
# A confined tool may put a link in a folder's place, so only what has such a name is removed.
_NAME = re.compile("drafts-[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class Drafts:
    path: Path
    # A folder that was removed and made again has the same path, but not the same descriptor.
    descriptor: int

    def publish(self, name: str, target: Path) -> None:
        """Put a draft in the place of what is at a real path."""
        *parents, last = Path(name).parts
        with ExitStack() as opened:
            source = self.descriptor
            for part in parents:
                source = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=source)
                opened.callback(os.close, source)
            os.lstat(last, dir_fd=source)  # No folder is made for a draft that is gone.
            with open_folder(target.parent, create=True) as folder:
                os.rename(last, target.name, src_dir_fd=source, dst_dir_fd=folder)
                os.fsync(folder)

    def discard(self, target: Path) -> None:
        """Take away what is at a real path. It is removed with the drafts."""
        with open_folder(target.parent) as folder:
            os.rename(target.name, uuid.uuid4().hex, src_dir_fd=folder, dst_dir_fd=self.descriptor)
            os.fsync(folder)


@contextmanager
def take_over(place: Path, require_claim: Callable[[], None]) -> Iterator[Drafts]:
    """Make a folder of drafts in `place`, which must be on the filesystem of their targets."""
    place = real_root(place)
    own = place / f"drafts-{uuid.uuid4().hex}"
    try:
        with ExitStack() as opened:
            descriptor = _make(own, opened)
            # In this order, a later owner finds this folder, and this one finds no later owner's.
            with open_folder(place) as folder:
                earlier = set(os.listdir(folder)) - {own.name}  # noqa: PTH208 (it follows no link)
            require_claim()
            for name in filter(_NAME.fullmatch, earlier):
                revoke(place / name)
            yield Drafts(own, descriptor)
    finally:
        remove_tree(own)
        with suppress(OSError):
            place.rmdir()


def revoke(folder: Path) -> None:
    """Once this returns, nobody who had drafts in the folder can change another file."""
    for _ in range(_ATTEMPTS):
        remove_tree(folder)
        if folder.is_symlink() or not folder.is_dir():
            return
    raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(folder))


def _make(folder: Path, opened: ExitStack) -> int:
    for _ in range(_ATTEMPTS):
        with suppress(FileNotFoundError):
            return opened.enter_context(open_folder(folder, create=True))
    return opened.enter_context(open_folder(folder, create=True))
