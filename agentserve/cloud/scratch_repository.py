"""A scratch repository through which the server reads and writes a checkout's files.

The model's commands can put any hook or setting in a checkout's own `.git`. So the server never
points Git at that: it borrows the cache's objects, and takes the checkout for a bare work tree.
"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agentserve.cloud.in_thread import finish_in_thread
from agentserve.cloud.repository_cache import Cache
from agentserve.harness.git import ATTRIBUTES, Git
from agentserve.harness.sandbox.confinement import Confinement

_SUBMODULE = "160000 "
_NO_OBJECT = "0" * 40


class ScratchRepository:
    def __init__(self, folder: Path, tree: Path, confinement: Confinement | None = None) -> None:
        self.git, self._tree = Git(folder), {"GIT_WORK_TREE": str(tree)}
        self._tree_git = Git(folder, confinement)

    async def open(self, cache: Cache, ignored: Sequence[str] = ()) -> None:
        """`ignored` are patterns of untracked files that are no part of the work."""
        await self.git.create()
        alternates = self.git.folder / "objects/info/alternates"
        await finish_in_thread(alternates.write_bytes, bytes(cache.git.folder / "objects") + b"\n")
        await finish_in_thread(write_git_info, self.git.folder, ignored)

    async def in_tree(self, *arguments: str, failure: str = "Git failed.", input: str = "") -> str:
        return await self._tree_git(*arguments, failure=failure, input=input, env=self._tree)

    async def snapshot(self, base: str) -> str:
        """Return the tree of the files as they are now. Submodules stay as `base` has them."""
        await self.in_tree("read-tree", base)
        # Git would ask a submodule whether it has changed, by running in its `.git`.
        submodules = await self._drop_submodules()
        await self.in_tree("add", "--all", failure="The checkout's files cannot be read.")
        await self._drop_submodules()
        await self._update_index(submodules)
        return (await self.in_tree("write-tree")).strip()

    async def patch(self, base: str, tree: str) -> str:
        options = "--patch", "--find-renames", "--no-ext-diff", "--no-textconv"
        return await self.git("diff-tree", *options, base, tree)

    async def export_commit(self, folder: Path, commit: str, since: str | None) -> None:
        """Write the objects and the index that a `.git` needs to be at `commit`."""
        packs = folder / "objects/pack"
        await finish_in_thread(partial(packs.mkdir, parents=True, exist_ok=True))
        wanted = f"{commit}\n" + (f"^{since}\n" if since else "")
        await self.git("pack-objects", "--quiet", "--revs", str(packs / "pack"), input=wanted)
        env = self._tree | {"GIT_INDEX_FILE": str(folder / "index")}
        await self._tree_git("read-tree", commit, env=env)

    async def _drop_submodules(self) -> list[str]:
        entries = (await self.in_tree("ls-files", "--stage", "-z")).split("\0")
        found = [entry for entry in entries if entry.startswith(_SUBMODULE)]
        paths = (entry.partition("\t")[2] for entry in found)
        await self._update_index([f"0 {_NO_OBJECT}\t{path}" for path in paths])
        return found

    async def _update_index(self, entries: list[str]) -> None:
        if entries:
            await self.in_tree(
                "update-index", "-z", "--index-info", input="\0".join(entries) + "\0"
            )


def write_git_info(folder: Path, ignored: Sequence[str]) -> None:
    """Give a new `.git` the same attributes and excludes, so `git status` agrees with a push."""
    (folder / "info").mkdir(exist_ok=True)
    (folder / "info/attributes").write_text(ATTRIBUTES)
    (folder / "info/exclude").write_bytes(os.fsencode("".join(f"{p}\n" for p in ignored)))
