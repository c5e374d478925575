"""The server's side of `ctx.slack`."""

import itertools
from typing import TYPE_CHECKING, cast

from agentserve.catalog import catalog
from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.text import split
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.context import Context
from agentserve.tool_errors import OutcomeUnknown, ToolError
from channels_app.deliveries.attempt import attempt_of, standalone_context
from channels_app.deliveries.driver import driver_for
from channels_app.slack.manifest import slack_channels
from channels_app.slack.threads import CONVERSATION, is_thread_key, thread_key

if TYPE_CHECKING:
    from channels_app.slack.driver import SlackDriver


class SlackPoster:
    """A call's posts are numbered, so that its next attempt finds them and posts none again."""

    def __init__(self, project: Project, ctx: Context) -> None:
        self._slug, self._ctx = project.slug, ctx
        self._numbers = itertools.count()

    async def post(
        self, channel: str, text: str, thread: str | None, via: str | None
    ) -> str | None:
        driver, pieces = self._driver(via), split(mask(text))
        # With a name or a member's ID, Slack would post where this could not find it again.
        if not CONVERSATION.fullmatch(channel):
            raise ToolError(f"{channel[:50]!r} is not a channel's ID, such as C0123ABCD.")
        if not (thread is None or is_thread_key(thread_key(channel, thread))):
            raise ToolError("A thread goes by its first message's ts, such as 1700000000.000100.")
        if not pieces:
            raise ToolError("A message to Slack needs some text.")
        if self._ctx.session.dry_run or self._ctx.session.eval:
            return None
        key, first = thread_key(channel, thread or ""), None
        mark = f"{self._ctx.call_id}:{next(self._numbers)}:{key}"
        try:
            for number, piece in enumerate(pieces):
                ts = await driver.bot.thread(key).say(f"{mark}:{number}", piece)
                # What does not fit one message goes under it.
                first, key = first or ts, thread_key(channel, thread or first or ts)
        except SlackError as error:
            if error.uncertain:
                raise _Uncertain(str(error)) from None
            raise
        return first

    async def start(self, channel: str, heading: str, message: str, via: str | None) -> str | None:
        if (ts := await self.post(channel, heading, None, via)) is None:
            return None
        key = thread_key(channel, ts)
        own = self._ctx.session
        sent = await standalone_context(self._driver(via), own.sender, own.user).send(
            message,
            key=key,
            state={"channel": channel, "thread": ts},
            title=heading[:200],
            idempotency_key=key,
        )
        if isinstance(self._ctx, ChannelContext):
            await attempt_of(self._ctx).reached(sent.session_id)
        return sent.session_id

    def _driver(self, via: str | None) -> "SlackDriver":
        # A subagent's tool posts through the top agent's channel.
        project = catalog.get(self._slug).loaded()
        found = list(slack_channels(project))
        if not found:
            raise ToolError("ctx.slack needs a SlackChannel. Add one with `agentserve slack init`.")
        if len(chosen := [name for name in found if via in (None, name)]) != 1:
            raise ToolError(f"Name the agent's Slack channel with via=, out of {', '.join(found)}.")
        return cast("SlackDriver", driver_for(project, chosen[0]))


class _Uncertain(OutcomeUnknown):
    """A tool's call ends as `unknown`. A handler is tried again, and then finds its post."""

    passing = True
