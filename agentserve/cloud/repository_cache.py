"""Runs Git in a repository that only the server writes: a node's cache, or a scratch one."""

import asyncio
import hashlib
import shutil
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.config import get_config
from agentserve.harness import processes
from agentserve.harness.git import cause, environment
from agentserve.harness.workspace.file_lock import file_lock
from agentserve.masking.maskers import mask
from agentserve.sdk.git_urls import COMMIT, SHORT_COMMIT
from agentserve.sdk.sandbox import Sandbox
from agentserve.sdk.tools.decorator import ToolError

# The turn's time limit, or the tool's, is the one that counts.
_LIMITS = Sandbox.model_construct(memory_mb=2**30, output_mb=100)
_MOST_CAUSE_CHARS = 2000


@dataclass(frozen=True)
class Remote:
    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    note: str = ""
    """Why there is no login, to follow Git's own words if it needed one."""


@dataclass(frozen=True)
class Git:
    folder: Path

    async def __call__(
        self,
        *arguments: str,
        failure: str = "Git failed.",
        remote: Remote | None = None,
        input: str = "",
        env: dict[str, str] | None = None,
    ) -> str:
        """Return the command's output. If it fails, raise ToolError with `failure` and why."""
        if not shutil.which("git"):
            raise ToolError(f"{failure} This node has no `git` program. Install it.")
        base = environment(remote.url, remote.login) if remote else environment()
        base |= {"GIT_DIR": str(self.folder), **(env or {})}
        launch = processes.Launch(["git", *arguments], base, Path(base.get("GIT_WORK_TREE", "/")))
        done = await processes.run(launch, _LIMITS, seconds=None, input=input.encode())
        if done.passed:
            raise ToolError(f"{failure} Git passed its limit of {done.passed}.")
        if done.status:
            said = mask(f"{done.errors}{done.output}")
            if remote and remote.login:
                said = said.replace(remote.login[1] or remote.login[0], "[credential]")
            note = f" {remote.note}" if remote and remote.note else ""
            raise ToolError(f"{failure}{cause(said)[:_MOST_CAUSE_CHARS]}{note}")
        return done.output

    async def line(self, *arguments: str) -> str:
        return (await self(*arguments)).strip()

    async def create(self) -> None:
        await self("init", "--quiet", "--bare", "--template=", failure="Git cannot start.")

    async def commit_of(self, name: str) -> str | None:
        with suppress(ToolError):
            return await self.line("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        return None


class Cache:
    """All that this state root has fetched of a repository for one agent. Nothing is pruned.

    Agents share none, since one that has no credential could read what another's has fetched.
    """

    def __init__(self, slug: str, url: str) -> None:
        self._slug, self.git = slug, Git(_folder_of(slug) / _digest(url))

    async def fetch(self, remote: Remote, ref: str) -> str:
        """Bring what is new of a ref, and return its commit."""
        async with locked(self._slug, self.git.folder.name):
            await asyncio.to_thread(self._sweep)
            await self.git.create()
            if COMMIT.fullmatch(ref) and (known := await self._whole(ref)):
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

    async def _whole(self, commit: str) -> str | None:
        """A fetch that was cut off may have left a commit without its files."""
        with suppress(ToolError):
            await self.git("rev-list", "--quiet", "--objects", commit, "--not", "--all")
            return await self.git.commit_of(commit)
        return None

    async def _fetch(self, remote: Remote, ref: str, refspec: str, *options: str) -> None:
        failure = f"Cannot fetch {ref} from {remote.url}."
        command = "fetch", "--quiet", "--no-tags", *options, "--", remote.url, refspec
        await self.git(*command, failure=failure, remote=remote)

    def _sweep(self) -> None:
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
