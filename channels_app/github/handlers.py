"""Runs an author's handlers on a stored event, and starts the turns that they ask for."""

import time
from types import MappingProxyType
from typing import Any

from agentserve.integrations.github import saved_answers
from agentserve.integrations.github.errors import GitHubError, NoCredentials, ignore_status
from agentserve.integrations.github.payloads import CommentEvent, GitHubEvent, PullRequestEvent
from agentserve.loader import Project
from agentserve.sdk.channels.context import ChannelContext, SendOptions, TurnHandle
from agentserve.sdk.channels.exceptions import Skip
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.sdk.github.client import GitHub
from agentserve.sdk.github.context import GitHubContext
from channels_app.deliveries.attempt import attempt_of
from channels_app.deliveries.driver_store import DriverStore
from channels_app.github import filters
from channels_app.github.inbound import parsed, place_of

_HOUR = 3600
_MAX_TITLE_CHARS = 200


class EventHandler:
    def __init__(
        self, project: Project, channel: GitHubChannel, store: DriverStore, ctx: ChannelContext
    ) -> None:
        self._project, self._channel, self._store = project, channel, store
        self._ctx, self._settings = ctx, channel.settings
        self._event = event = parsed(ctx.delivery.payload["event"], ctx.delivery.payload["payload"])
        self._key, self._state = place_of(event), _state_of(event)
        if ctx.session.eval and (answers := saved_answers.answers_of(event)):
            self._state[saved_answers.STATE_KEY] = answers
        # This gives `ctx.github` its repository: here, in `call_tool` and in deferred work.
        attempt_of(ctx).state = self._state
        ctx.state = MappingProxyType(self._state)

    async def run(self) -> None:
        channel, event = self._channel, self._event
        # Again, because Retry and Replay come straight here, and the channel may have changed.
        offline = saved_answers.STATE_KEY in self._state
        filters.check_payload(channel, self._project.env, event, offline=offline)
        await filters.check_with_api(self._settings, self._ctx.github, event)
        if "@" in self._key:
            await self._find_pull_request()
        ctx, skips = GitHubContext(self._ctx, event, self._send), []
        listeners = channel.listening(event.event, event.verb)
        for listener in listeners:
            try:
                await attempt_of(self._ctx).call(listener.function, ctx, event)
            except Skip as skip:
                skips.append(str(skip))
        if len(skips) == len(listeners):
            raise Skip(" ".join(skips))

    async def _find_pull_request(self) -> None:
        """A status names only a commit, and so does a check on a fork's pull request."""
        try:
            number = await _pull_request_at(self._ctx.github, self._state["commit"])
        except NoCredentials:
            return
        if number:
            self._state["number"] = number
            self._key = f"{self._key.partition('@')[0]}#{number}"

    async def _send(self, text: str, given: SendOptions) -> TurnHandle:
        ctx, event, thread = self._ctx, self._event, self._event.thread
        title = f"{self._key or event.topic} {thread.title if thread else ''}".strip()
        state = dict(self._state)
        if isinstance(event, PullRequestEvent):
            state["judging"] = {"commit": event.head_sha, "delivery": ctx.delivery.id}
        options: SendOptions = {
            "key": self._key or None,
            "title": title[:_MAX_TITLE_CHARS],
            "answers": isinstance(event, CommentEvent),
            **given,
            "state": state | dict(given.get("state") or {}),
        }
        if ctx.session.eval or ctx.session.dry_run:
            return await ctx.send(text, **options)
        await self._count_turn()
        sent = await ctx.send(text, **options)
        await self._acknowledge(sent)
        return sent

    async def _count_turn(self) -> None:
        """The last guard against two programs that answer each other."""
        limit, delivery = self._settings.max_turns_per_hour, self._ctx.delivery.id
        if not (limit and self._key):
            return
        store, name, now = self._store, f"turns:{self._key}", time.time()
        recent = {k: at for k, at in (await store.get(name, {})).items() if at > now - _HOUR}
        if delivery not in recent and len(recent) >= limit:
            raise Skip(f"{self._key} has had its {limit} turns for this hour (max_turns_per_hour).")
        await store.set(name, {delivery: now} | recent, ttl=_HOUR)

    async def _acknowledge(self, sent: TurnHandle) -> None:
        ctx, event, number = self._ctx, self._event, self._state["number"]
        if self._settings.reactions and (subject := _subject_of(event)):
            try:
                await ctx.github.react(subject, "eyes")
            except GitHubError as error:
                # Not worth holding the thread's later deliveries back for.
                await ctx.note("reaction", f"Not added: {error}")
        if self._settings.replies and isinstance(event, CommentEvent) and number and sent.notice:
            key, to = f"{ctx.delivery.id}:notice", self._state["replyTo"]
            await ctx.github.comment(number, sent.notice, key=key, reply_to=to)


async def _pull_request_at(github: GitHub, commit: str) -> int | None:

    def among(pulls: list[dict[str, Any]]) -> int | None:
        heads = (p["number"] for p in pulls if p["state"] == "open" and p["head"]["sha"] == commit)
        return next(heads, None)

    with ignore_status(404, 422):
        tied = await github.list(f"commits/{commit}/pulls")
        if among(tied) or any(pull.get("merge_commit_sha") == commit for pull in tied):
            return among(tied)
    # GitHub ties no pull request to a commit that is only in a fork, but it does list their heads.
    with ignore_status(404, 422):
        # In any other order, one that changes meanwhile could move to a page that has been read.
        async for page in github.pages("pulls", state="open", sort="created", direction="desc"):
            if number := among(page.data):
                return number
    return None


def _state_of(event: GitHubEvent) -> dict[str, Any]:
    """An event that names no commit leaves the session's as it is."""
    thread, on_line = event.thread, event.event == "pull_request_review_comment"
    state: dict[str, Any] = {
        "repository": event.repository and event.repository.full_name,
        "number": thread and thread.number,
        "sender": event.sender and event.sender.login,
        "event": event.topic,
        "replyTo": None,
    }
    if on_line and isinstance(event, CommentEvent):
        # GitHub takes replies to the first comment of a line's thread only.
        state["replyTo"] = event.comment.in_reply_to_id or event.comment.id
    return state | ({"commit": event.head_sha} if event.head_sha else {})


def _subject_of(event: GitHubEvent) -> str | None:
    """What a reaction goes on. GitHub's REST API has none for a review."""
    if isinstance(event, CommentEvent):
        kinds = {"issue_comment": "issues", "pull_request_review_comment": "pulls"}
        kind = kinds.get(event.event)
        return kind and f"{kind}/comments/{event.comment.id}"
    if event.event in ("pull_request", "issues") and event.thread:
        return f"issues/{event.thread.number}"
    return None
