"""A session's checkouts: made from the node's cache, and read, pushed and updated for its tools."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from agentserve.cloud import checkout_files
from agentserve.cloud.checkout_files import CheckoutState
from agentserve.cloud.credentials import remote_for
from agentserve.cloud.in_thread import finish_in_thread
from agentserve.cloud.repository_cache import Cache, locked
from agentserve.cloud.scratch_repository import ScratchRepository, write_git_info
from agentserve.config import get_config
from agentserve.harness.git import Git, Remote
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.harness.workspace.trees import remove_tree
from agentserve.harness.workspace.writes import real_path, real_root
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.sdk.cloud import Cloud, Repo
from agentserve.sdk.context import Context
from agentserve.sdk.events import CloudChoice, SessionStarted
from agentserve.sdk.tools.decorator import ToolError
from agentserve.sdk.validation.git_urls import COMMIT, is_ref
from agentserve.text.sanitize import clean
from sessions.lifecycle import subagents
from sessions.log.records import read_records
from sessions.turns.journal import retry_on_outage
from sessions.workspaces.folders import workspace_of

_AUTHOR = re.compile(r"([^<>\x00-\x1f]+) <([^<>\s\x00]+)>")


async def checkouts_of(project: Project, ctx: Context) -> "list[Checkout]":
    """Those that the session was started with, whether or not they are made yet."""
    cloud = project.agent.cloud or Cloud()
    found = await retry_on_outage(_choice, ctx.session.id) if ctx.session.id else None
    if found is None:
        return []
    top_id, choice = found
    chosen = (choice or cloud.choose()).repos
    with _reporting():
        workspace = await asyncio.to_thread(real_root, workspace_of(project.slug, top_id))
    checkouts = []
    for each in chosen:
        if (repo := cloud.listed(each.url)) is None:
            raise ToolError(f"The agent no longer lists {each.url}. Start a new session.")
        repo, folder = repo.model_copy(update={"ref": each.ref}), repo.label * (len(chosen) > 1)
        checkouts.append(Checkout(project, ctx, repo, workspace, folder))
    return checkouts


async def find_checkout(project: Project, ctx: Context, name: str | None) -> "Checkout":
    if not (checkouts := await checkouts_of(project, ctx)):
        raise ToolError('There is no checkout. It takes a session, and runtime="cloud" with repos.')
    if len(fitting := [each for each in checkouts if name in (None, each.name)]) != 1:
        names = ", ".join(each.name for each in checkouts)
        raise ToolError(f"Name one of the session's checkouts: {names}.")
    return fitting[0]


def _choice(session_id: str) -> tuple[str, CloudChoice | None] | None:
    """Return whose workspace it is, and the choice of the nearest session that is no subagent's."""
    if not (line := subagents.lineage(session_id)):
        return None
    own = next(session for session in line if not session.subagent)
    started = next((record.parse() for record in read_records(own.id, 0, 1)), None)
    return own.top_id, started.cloud if isinstance(started, SessionStarted) else None


class Checkout:
    """The server's side of `agentserve.Checkout`."""

    def __init__(
        self, project: Project, ctx: Context, repo: Repo, workspace: Path, folder: str
    ) -> None:
        self.name, self.url, self.ref = repo.label, repo.url, repo.ref
        self.folder, self.path = folder, workspace / folder
        self._workspace, self._slug, self._dry_run = workspace, project.slug, ctx.session.dry_run
        self._remote = partial(remote_for, project, repo, ctx)
        self._cache = Cache(project.slug, repo.url)
        self._is_confined = project.confinement is not None

    def is_made(self) -> bool:
        return checkout_files.read_state(self.path) is not None

    async def make(self) -> None:
        # Beside the workspace, where no command reaches and a rename is enough to move it in.
        stage = self._workspace.with_name(f".{self._workspace.name}.{self.name}")
        if self._is_confined:  # Its host can write beside its workspaces.
            stage = stage.parent.with_name(f".{self._slug}") / stage.name
        draft, ready = stage / "draft", stage / "ready"
        with _reporting():
            async with locked(self._slug, self._workspace.name):
                try:
                    if await asyncio.to_thread(self.is_made):
                        return
                    # One that a crash left half moved is finished, though the ref may have moved.
                    if not await asyncio.to_thread(checkout_files.read_state, ready):
                        await finish_in_thread(remove_tree, stage)
                        await self._draft(stage, draft)
                        await finish_in_thread(draft.rename, ready)
                    await finish_in_thread(checkout_files.move_in, ready, self.path)
                finally:
                    await finish_in_thread(remove_tree, stage)

    async def diff(self) -> str:
        async with self._scratch_repository() as (temp, mark):
            return await temp.patch(mark.commit, await temp.snapshot(mark.commit))

    async def push(
        self,
        message: str,
        *,
        branch: str | None = None,
        author: str | None = None,
        exactly: str | None = None,
    ) -> str | None:
        if self._dry_run:
            raise ToolError("A dry run does not push.")
        if not (message := mask(clean(message)).strip()):
            raise ToolError("The commit's message is empty. Say what changed.")
        identity = _identity(author or f"{self._slug} <{self._slug}@agentserve.invalid>")
        remote = await self._remote(writes=True)
        async with self._scratch_repository() as (temp, mark):
            target = await self._target(temp.git, remote, branch)
            tree = await temp.snapshot(mark.commit)
            if exactly is not None and exactly != await temp.patch(mark.commit, tree):
                raise ToolError("Nothing was pushed: the files do not match the given diff.")
            if tree == await temp.git.line("rev-parse", f"{mark.commit}^{{tree}}"):
                return None
            command = "commit-tree", "--no-gpg-sign", "-p", mark.commit, tree
            commit = (await temp.git(*command, input=f"{message}\n", env=identity)).strip()
            await self._send(temp.git, remote, commit, target, mark.commit if exactly else None)
            await self._move_to(temp, commit, mark)
            return commit

    async def update(self) -> str:
        async with self._scratch_repository() as (temp, mark):
            commit = await self._fetch(self.ref or "HEAD")
            if commit != mark.commit:
                await self._check_is_ahead(temp.git, commit, mark)
                await temp.in_tree("read-tree", mark.commit)
                with suppress(ToolError):  # It fails to say that files have been edited.
                    await temp.in_tree("update-index", "-q", "--ignore-submodules", "--refresh")
                failure = "The checkout is as it was: a file was edited here and upstream too."
                await temp.in_tree("read-tree", "-m", "-u", mark.commit, commit, failure=failure)
                await self._move_to(temp, commit, mark)
            return commit

    async def _fetch(self, ref: str) -> str:
        return await self._cache.fetch(await self._remote(writes=False), ref)

    async def _draft(self, stage: Path, draft: Path) -> None:
        commit = await self._fetch(self.ref or "HEAD")
        mark = CheckoutState(
            commit=commit,
            ignored=await finish_in_thread(checkout_files.ignore_patterns, self.path),
        )
        await finish_in_thread(partial(draft.mkdir, parents=True))
        temp, own = ScratchRepository(stage / "scratch", draft), Git(draft / ".git")
        await temp.open(self._cache)
        await temp.in_tree("read-tree", "--reset", "-u", commit, failure="Cannot write the files.")
        await own.create()
        name, email = self._slug, f"{self._slug}@agentserve.invalid"
        settings = {"core.bare": "false", "user.name": name, "user.email": email}
        for key, value in (settings | {"remote.origin.url": self.url}).items():
            await own("config", key, value)
        await finish_in_thread(write_git_info, own.folder, mark.ignored)
        await temp.export_commit(own.folder, commit, None)
        await finish_in_thread(checkout_files.set_head, draft, own.folder, self._branch, mark)
        await finish_in_thread(checkout_files.write_state, draft, mark)

    @asynccontextmanager
    async def _scratch_repository(self) -> AsyncIterator[tuple[ScratchRepository, CheckoutState]]:
        with _reporting():
            async with locked(self._slug, self._workspace.name):
                if (mark := await asyncio.to_thread(checkout_files.read_state, self.path)) is None:
                    advice = "The session's next turn makes it, and keeps the files."
                    raise ToolError(f"The checkout of {self.name} has no usable .git. {advice}")
                # Another node may have made the checkout, or pushed from it.
                await self._fetch(mark.commit)
                scratch = Path(tempfile.mkdtemp(prefix="agentserve-"))
                try:
                    folder = real_path(scratch / "scratch")
                    temp = ScratchRepository(folder, self.path, self._confinement(folder.parent))
                    await temp.open(self._cache, mark.ignored)
                    yield temp, mark
                finally:
                    await finish_in_thread(remove_tree, scratch)

    def _confinement(self, scratch: Path) -> Confinement | None:
        """Git would follow a link that a confined host puts in the checkout's place."""
        if not self._is_confined:
            return None
        objects, writable = self._cache.git.folder / "objects", (scratch, self._workspace.parent)
        return Confinement((objects,), writable, private=(get_config().state,))

    async def _target(self, git: Git, remote: Remote, branch: str | None) -> str:
        if branch is not None and not is_ref(branch):
            raise ToolError(f"{branch[:200]!r} is not the name of a branch.")
        target = "refs/heads/" + (branch or self.ref or "").removeprefix("refs/heads/")
        if branch:
            return target
        failure = f"Cannot reach {self.url}."
        listed = self.ref and await git(
            "ls-remote", "--", self.url, target, failure=failure, remote=remote
        )
        if target not in (listed or "").split():
            at = self.ref or "the default branch"
            raise ToolError(f"The checkout is of {at}, so push needs a branch= to push to.")
        return target

    async def _send(
        self, git: Git, remote: Remote, commit: str, target: str, parent: str | None
    ) -> None:
        """With the commit's `parent`, the branch must be there: not behind it, and not gone."""
        branch = target.removeprefix("refs/heads/")
        failure = f"Cannot push to {branch} of {self.url}."
        # A lease on the parent forces nothing, since the push is then a fast-forward.
        lease = [f"--force-with-lease={target}:{parent}"] if parent else []
        command = "push", "--porcelain", "--no-verify", *lease, "--", self.url, f"{commit}:{target}"
        try:
            await git(*command, failure=failure, remote=remote)
        except ToolError as error:
            if "[rejected]" not in str(error):
                raise
            if parent:
                raise ToolError(f"{failure} It is not at {parent[:12]} any more.") from None
            moved = "It has commits that the checkout lacks. Update it, or push to another branch."
            raise ToolError(f"{failure} {moved}") from None

    async def _check_is_ahead(self, git: Git, commit: str, mark: CheckoutState) -> None:
        """Moving sideways would take what was pushed to another branch out of the files."""
        if await git.line("rev-list", "--max-count=1", mark.commit, "--not", commit):
            ref, advice = self.ref or "The default branch", "Start a new session."
            raise ToolError(f"{ref} lacks the checkout's commit {mark.commit[:12]}. {advice}")

    async def _move_to(self, temp: ScratchRepository, commit: str, old: CheckoutState) -> None:
        mark = old.model_copy(update={"commit": commit})
        await finish_in_thread(checkout_files.write_state, self.path, mark)
        staged = temp.git.folder / "staged"
        await temp.export_commit(staged, commit, old.commit)
        # This is only for the model's `git status`, and the model may have broken its `.git`.
        with suppress(OSError):
            await finish_in_thread(checkout_files.set_head, self.path, staged, self._branch, mark)

    @property
    def _branch(self) -> str:
        name = (self.ref or "HEAD").removeprefix("refs/heads/")
        is_plain = not (name == "HEAD" or name.startswith("refs/") or COMMIT.fullmatch(name))
        return name if is_plain else "work"


def _identity(author: str) -> dict[str, str]:
    if not (match := _AUTHOR.fullmatch(author)):
        raise ToolError(f"Write the author as Name <email>, not {author[:200]!r}.")
    parts = {"NAME": match[1], "EMAIL": match[2]}
    return {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in parts.items()}


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"The checkout's folder cannot be used: {error.strerror}.") from None
