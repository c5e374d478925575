"""Streams the reply that follows an event, as part of that event's delivery.

It so runs on one node and in the session's order. It ends at the next event that has a delivery
of its own, and that delivery finishes whatever was left undone here.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentserve import node_health
from agentserve.integrations.slack.api import SlackError
from agentserve.sdk.events import Event, MessageAppended, MessageCompleted
from agentserve.sdk.slack.channel import DRAWN_EVENTS
from agentserve.web.pool import in_pool
from channels_app.deliveries.context_send import head_of
from channels_app.slack.replies import SlackReply
from channels_app.slack.threads import Thread
from sessions.log.fanout import Follower, fanout
from sessions.log.records import Record

logger = logging.getLogger("agentserve.slack")

LONGEST_SECONDS = 1800
# Slack takes about 100 appends a minute from an app, so more streams than this would only stutter.
_MOST_AT_ONCE = 8
_APPEND_SECONDS = 0.7
_IDLE_SECONDS = 0.5


class Streams:
    """The streams of one app, which share its rate limit."""

    def __init__(self) -> None:
        self._open = 0

    async def follow(self, thread: Thread, event: Event, state: Mapping[str, Any]) -> None:
        user, team = state.get("user"), state.get("team")
        # In a channel, Slack streams only in answer to a person.
        if self._open >= _MOST_AT_ONCE or not (user and team):
            return
        self._open += 1
        try:
            with fanout.follow(event.session_id, event.index + 1) as follower:
                follower.notify(await in_pool(head_of, event.session_id))
                with suppress(TimeoutError):
                    async with asyncio.timeout(LONGEST_SECONDS):
                        await self._relay(follower, thread, event, user, team)
        except SlackError as error:
            logger.info("The reply will be posted whole. %s", error)
        finally:
            self._open -= 1

    async def _relay(
        self, follower: Follower, thread: Thread, event: Event, user: str, team: str
    ) -> None:
        clock = asyncio.get_running_loop().time
        reply, text, due, stale = None, "", 0.0, False
        while not (follower.ended or follower.at_rest or node_health.stopping.is_set()):
            for record in await follower.next(max(due - clock(), 0) if stale else _IDLE_SECONDS):
                if _ends_it(record, event):
                    if reply and isinstance(done := record.parse(), MessageCompleted):
                        await reply.finish(done.text)
                    return
                own = record.turn_id == event.turn_id
                if own and isinstance(appended := record.parse(), MessageAppended):
                    reply = reply or SlackReply(thread, appended.message_id)
                    text, stale = text + appended.delta, True
            if reply and stale and clock() >= due and follower.position >= follower.head.next_index:
                await reply.grow(text, user, team)
                due, stale = clock() + _APPEND_SECONDS * self._open, False


def _ends_it(record: Record, event: Event) -> bool:
    # A direct tool call is logged under a turn id of its own, and may fall in mid-reply.
    is_direct = record.type in ("action.result", "file.created") and record.turn_id != event.turn_id
    return record.type in DRAWN_EVENTS and not is_direct
