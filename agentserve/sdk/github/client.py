"""`ctx.github`: the API, and the usual writes made safe to repeat."""

import inspect
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import quote

from agentserve.integrations.github import diffs, markdown
from agentserve.integrations.github.api import Api
from agentserve.integrations.github.errors import GitHubError, ignore_status
from agentserve.masking.maskers import mask
from agentserve.sdk.sync_bridge import SyncWrapper

Verdict = Literal["COMMENT", "APPROVE", "REQUEST_CHANGES"]
State = Literal["pending", "success", "failure", "error"]
Conclusion = Literal[
    "success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"
]
Reaction = Literal["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"]

MAX_DESCRIPTION_CHARS = 140

# Past 300 files or 20,000 lines, and when it takes GitHub too long to make.
_DIFF_TOO_LARGE = (406, 422)


class GitHub(Api):
    """A write with a `key` is made once, however often it is called: GitHub is asked first."""

    async def diff(self, number: int) -> str:
        """A pull request's diff. One that is not whole says so in its first line."""
        path = f"pulls/{number:d}"
        with ignore_status(*_DIFF_TOO_LARGE):
            return await self.get(path, accept="application/vnd.github.diff") or ""
        files = await self.list(f"{path}/files")
        return diffs.diff_of(files, (await self.get(path))["changed_files"])

    async def can_write(self, login: str) -> bool:
        """Whether this person may push to the repository. One who is not a user may not."""
        try:
            found = await self.get(f"collaborators/{quote(login, safe='')}/permission")
        except GitHubError as error:
            # A repository that the token cannot see is 404 too, and that is no answer.
            if error.status == 404 and await self._sees_repository():
                return False
            raise
        return found["permission"] in ("admin", "write")

    async def comment(
        self,
        number: int,
        text: str,
        *,
        key: str | None = None,
        reply_to: int | None = None,
        mentions: bool = False,
    ) -> list[dict[str, Any]]:
        """Comment on an issue or pull request, or answer the review comment `reply_to`.

        Long text takes several comments. An `@name` notifies nobody, unless `mentions` is set.
        """
        listing = path = f"issues/{number:d}/comments"
        if reply_to:
            listing = f"pulls/{number:d}/comments"
            path = f"{listing}/{reply_to:d}/replies"
        posted = await self.marked_posts(listing) if key else {}
        key, comments = key or uuid.uuid4().hex, []
        for index, part in enumerate(markdown.split(_outgoing(text, mentions))):
            mark = markdown.mark(f"{key}:{index}")
            comments.append(
                posted.get(mark) or await self.post(path, {"body": f"{part}\n\n{mark}"})
            )
        return comments

    async def review(
        self,
        number: int,
        text: str,
        *,
        verdict: Verdict = "COMMENT",
        commit: str | None = None,
        comments: Sequence[Mapping[str, Any]] = (),
        key: str | None = None,
        mentions: bool = False,
    ) -> dict[str, Any]:
        """Review a pull request. Each of `comments` has a `path`, a `line` and a `body`."""
        path, mark = f"pulls/{number:d}/reviews", markdown.mark(key or uuid.uuid4().hex)
        if key and (posted := (await self.marked_posts(path)).get(mark)):
            return posted
        body = {
            "event": verdict,
            "body": f"{_cut(text, mentions)}\n\n{mark}",
            "comments": [
                {**each, "body": f"{_cut(each['body'], mentions)}\n\n{mark}"} for each in comments
            ],
        }
        return dict(await self.post(path, body | ({"commit_id": commit} if commit else {})))

    async def react(self, subject: str, reaction: Reaction) -> None:
        """`subject` is a path such as `issues/7` or `issues/comments/123`."""
        await self.post(f"{subject}/reactions", {"content": reaction})

    async def set_status(
        self, commit: str, state: State, *, name: str, text: str = "", url: str | None = None
    ) -> None:
        # GitHub refuses characters beyond the basic plane here.
        line = " ".join("".join(c for c in mask(text) if c <= "\uffff").split())
        if len(line) > MAX_DESCRIPTION_CHARS:
            line = line[: MAX_DESCRIPTION_CHARS - 1] + "…"
        body = {"state": state, "context": name, "description": line, "target_url": url}
        await self.post(f"statuses/{quote(commit, safe='')}", body)

    async def set_check(
        self,
        commit: str,
        conclusion: Conclusion | None,
        *,
        name: str,
        key: str,
        title: str,
        text: str = "",
        url: str | None = None,
    ) -> dict[str, Any]:
        """Make or update the check run `key`, in progress until it has a conclusion. Apps only."""
        # This limit is in bytes.
        summary = _outgoing(text, mentions=False).encode(errors="replace")
        if len(summary) >= markdown.MAX_CHARS:
            summary = summary[: markdown.MAX_CHARS - 100] + b"\n\n*Cut here.*"
        output = {"title": title, "summary": summary.decode(errors="ignore")}
        body: dict[str, Any] = {"name": name, "external_id": key, "output": output}
        body |= {"conclusion": conclusion} if conclusion else {"status": "in_progress"}
        body |= {"details_url": url} if url else {}
        listing = f"commits/{quote(commit, safe='')}/check-runs"
        for run in await self.list(listing, check_name=name, filter="all"):
            if run["external_id"] == key:
                return dict(await self.patch(f"check-runs/{run['id']}", body))
        return dict(await self.post("check-runs", body | {"head_sha": commit}))

    async def _sees_repository(self) -> bool:
        with ignore_status(404):
            await self.get("")
            return True
        return False

    async def marked_posts(self, listing: str) -> dict[str, dict[str, Any]]:
        """Our own posts by their last line. Anybody can copy a mark, so the author counts too."""
        me = await self.login()
        return {
            (each["body"] or "").rstrip().rpartition("\n")[2]: each
            for each in await self.list(listing)
            if each["user"] and each["user"]["login"] == me
        }


class SyncGitHub(SyncWrapper[GitHub]):
    """The methods of `ctx.github`, blocking."""

    def within(self, repository: str) -> "SyncGitHub":
        return SyncGitHub(self._wrapped.within(repository), self._wait)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._wrapped, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **kwargs: self._wait(lambda: found(*args, **kwargs))


def _outgoing(text: str, mentions: bool) -> str:
    """Masked before it is split, which could part a secret."""
    return mask(text) if mentions else markdown.without_mentions(mask(text))


def _cut(text: str, mentions: bool) -> str:
    return markdown.split(_outgoing(text, mentions), max_parts=1)[0]
