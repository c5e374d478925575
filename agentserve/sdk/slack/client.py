"""`ctx.slack`: lets a tool, schedule or hook post in Slack through the agent's channel."""

from collections.abc import Awaitable
from typing import Protocol

from agentserve.sdk.sync_bridge import SyncWrapper, blocking
from agentserve.tool_errors import ToolError


class Poster(Protocol):
    """The server's side. `via` is the id of a `SlackChannel`, where an agent has several."""

    def post(
        self, channel: str, text: str, thread: str | None, via: str | None
    ) -> Awaitable[str | None]: ...
    def start(
        self, channel: str, heading: str, message: str, via: str | None
    ) -> Awaitable[str | None]: ...


class Slack:
    """In a dry run or an eval nothing is posted, and each method returns None."""

    def __init__(self, poster: Poster | None) -> None:
        self._given = poster

    @property
    def _poster(self) -> Poster:
        if self._given is None:
            raise ToolError("ctx.slack needs a server. In a test, set ctx.slack to a mock.")
        return self._given

    async def post(
        self, channel: str, text: str, *, thread: str | None = None, via: str | None = None
    ) -> str | None:
        """Post Markdown to a channel or one of its threads. Return the message's `ts`."""
        return await self._poster.post(channel, text, thread, via)

    async def start(
        self, channel: str, heading: str, message: str, *, via: str | None = None
    ) -> str | None:
        """Post `heading`, and have the agent answer `message` under it. Return the session's id."""
        return await self._poster.start(channel, heading, message, via)


class SyncSlack(SyncWrapper[Slack]):
    """The methods of `ctx.slack`, blocking."""

    post = blocking(Slack.post)
    start = blocking(Slack.start)
