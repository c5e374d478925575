"""The repositories that a node has fetched for its cloud turns."""

import hashlib
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from agentserve.cloud.in_thread import finish_in_thread
from agentserve.config import get_config
from agentserve.harness.git import Git, Remote
from agentserve.harness.workspace.file_lock import file_lock
from agentserve.sdk.tools.decorator import ToolError
from agentserve.sdk.validation.git_urls import COMMIT, SHORT_COMMIT


class Cache:
    """All that this state root has fetched of a repository for one agent. Nothing is pruned.

    Agents share none, since one that has no credential could read what another's has fetched.
    """

    def __init__(self, slug: str, url: str) -> None:
        self._slug, self.git = slug, Git(_folder_of(slug) / _digest(url))

    async def fetch(self, remote: Remote, ref: str) -> str:
        """Bring what is new of a ref, and return its commit."""
        async with locked(self._slug, self.git.folder.name):
            await finish_in_thread(self._remove_leftovers)
            await self.git.create()
            if COMMIT.fullmatch(ref) and (known := await self._is_complete(ref)):
                return known
            name = f"refs/cached/{_digest(ref)}"
            try:
                await self._fetch(remote, ref, f"+{ref}:{name}")
            except ToolError:
                if not SHORT_COMMIT.fullmatch(ref):
                    raise
                await self._fetch(remote, ref, "+refs/heads/*:refs/all/*", "--prune")
                name = ref
            if commit := await self.git.commit_of(name):
                return commit
        raise ToolError(f"{remote.url} has no commit {ref}.")

    async def _is_complete(self, commit: str) -> str | None:
        """A fetch that was cut off may have left a commit without its files."""
        with suppress(ToolError):
            await self.git("rev-list", "--quiet", "--objects", commit, "--not", "--all")
            return await self.git.commit_of(commit)
        return None

    async def _fetch(self, remote: Remote, ref: str, refspec: str, *options: str) -> None:
        failure = f"Cannot fetch {ref} from {remote.url}."
        command = "fetch", "--quiet", "--no-tags", *options, "--", remote.url, refspec
        await self.git(*command, failure=failure, remote=remote)

    def _remove_leftovers(self) -> None:
        """Remove what a killed Git left behind. Under the lock, no other is writing."""
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
            for left in self.git.folder.glob(pattern):
                left.unlink(missing_ok=True)


def locked(slug: str, name: str) -> AbstractAsyncContextManager[None]:
    return file_lock(_folder_of(slug) / f"{name}.lock")


def _folder_of(slug: str) -> Path:
    return get_config().state.joinpath("cache", "repos", slug)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
