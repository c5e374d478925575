"""Makes a webhook's payload out of what the REST API tells, for polling and for `github replay`."""

from dataclasses import dataclass
from typing import Any

from agentserve.sdk.github.client import GitHub

Item = dict[str, Any]

# The user that GitHub shows in place of a deleted account.
GHOST = {"login": "ghost", "type": "User"}
_POSTS = {
    "issue_comment": ("created", "comment"),
    "pull_request_review_comment": ("created", "comment"),
    "pull_request_review": ("submitted", "review"),
}


@dataclass(frozen=True)
class BuiltPayload:
    """`id` is the same whenever, and by whichever node, one change is found."""

    id: str
    event: str
    payload: Item


def results_of(event: str, commit: str) -> tuple[str, Item]:
    if event == "workflow_run":
        return "actions/runs", {"head_sha": commit}
    plural = {"status": "statuses", "check_run": "check-runs", "check_suite": "check-suites"}
    return f"commits/{commit}/{plural[event]}", {}


def outcome_of(event: str, result: Item) -> str:
    """A status's state, or whether a run is `completed`."""
    return str(result["state" if event == "status" else "status"])


def time_of(event: str, item: Item) -> str:
    """When it happened. Empty for a review that is still a draft."""
    names = {"pull_request_review": "submitted_at", "check_run": "completed_at"}
    names |= dict.fromkeys(("check_suite", "workflow_run"), "updated_at")
    return item.get(names.get(event, "created_at")) or ""


def without_token(repository: Item) -> Item:
    """A private repository's record has a token to clone it with."""
    return {name: value for name, value in repository.items() if name != "temp_clone_token"}


class PayloadBuilder:
    """Each thread is read once, so make a new one for each look at a repository."""

    def __init__(self, github: GitHub, repository: Item) -> None:
        self._github, self._repository = github, without_token(repository)
        self._read: dict[str, Item] = {}

    async def thread(
        self, event: str, action: str, number: int, by: Item | None = None, **more: Any
    ) -> Item:
        """A `pull_request` or an `issues` payload. With no `by`, its author is the sender."""
        about = await self._about(number, pull=event == "pull_request")
        (thread,) = about.values()
        return self._payload(by or thread["user"], action=action, number=number, **about, **more)

    async def post(self, event: str, number: int, post: Item) -> Item:
        action, field = _POSTS[event]
        if field == "review":
            post = post | {"state": post["state"].lower()}
        about = await self._about(number, pull=event != "issue_comment")
        return self._payload(post["user"], action=action, **{field: post}, **about)

    async def result(self, event: str, number: int, commit: str, result: Item) -> Item:
        pull = (await self._about(number, pull=True))["pull_request"]
        by = result.get("creator") or result.get("triggering_actor") or pull["user"]
        if event == "status":
            return self._payload(by, **result | {"sha": commit})
        # GitHub leaves out a pull request that comes from a fork.
        brief = {name: pull[name] for name in ("number", "head", "base")}
        return self._payload(by, action="completed", **{event: result | {"pull_requests": [brief]}})

    async def _about(self, number: int, *, pull: bool) -> Item:
        path = f"{'pulls' if pull else 'issues'}/{number}"
        if path not in self._read:
            self._read[path] = await self._github.get(path)
        return {"pull_request" if pull else "issue": self._read[path]}

    def _payload(self, sender: Item | None, /, **fields: Any) -> Item:
        return fields | {"repository": self._repository, "sender": sender or GHOST}
