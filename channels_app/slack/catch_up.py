"""Fetches the messages that were written while no socket was open, which Slack may have dropped.

The app may not list its conversations, so it reads those that it watches or has a session in.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from agentserve.web.pool import in_pool
from channels_app.models import Delivery
from channels_app.slack.bot import SlackBot
from channels_app.slack.receiver import Receiver
from channels_app.slack.threads import ignore_permanent_error, is_thread_key
from sessions.models import Session

logger = logging.getLogger("agentserve.slack")

_MARK = "heard until"
_MARK_SECONDS = 60
_LONGEST_GAP_SECONDS = 86_400
_CONVERSATIONS = 200
_THREADS = 50


class CatchUp:
    def __init__(self, bot: SlackBot, receiver: Receiver, identity: dict[str, Any]) -> None:
        self._store, self._bot, self._receiver = bot.driver.store, bot, receiver
        self._own = {"agent": bot.agent, "channel": bot.driver.channel_id}
        self._identity, self._is_open, self._reopened = identity, False, asyncio.Event()

    def socket_changed(self, is_open: bool) -> None:
        if is_open and not self._is_open:
            self._reopened.set()
        self._is_open = is_open

    async def run(self) -> None:
        """Keep a mark before which nothing is missing. The first start fetches no history."""
        behind = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MARK_SECONDS):
                    await self._reopened.wait()
            behind, now = behind or self._reopened.is_set(), int(time.time())
            self._reopened.clear()
            if not self._is_open:
                continue
            try:
                mark = await self._store.get(_MARK)
                if behind and mark:
                    await self._fetch(max(mark, now - _LONGEST_GAP_SECONDS))
                # A socket can be dead for a while before it is seen to be.
                behind, mark = False, max(mark or now, now - _MARK_SECONDS)
                # After a restore, an old mark would fetch what was answered after the backup.
                await self._store.set(_MARK, mark, restorable=False)
            except Exception as error:  # The socket must go on, and the next round tries again.
                about = {"agent": self._bot.agent}
                logger.warning("Missed Slack messages are not fetched yet: %r", error, extra=about)

    async def _fetch(self, since: int) -> None:
        sessions = Session.objects.filter(**self._own, eval="").order_by("-updated_at")
        rows = await in_pool(lambda: list(sessions.values_list("key", "created_at")[:2000]))
        # What a thread said before its session began was not for the agent.
        threads = {key: max(at.timestamp(), since) for key, at in rows if is_thread_key(key)}
        channels = dict.fromkeys([*self._bot.settings.watch, *(k.split(":")[0] for k in threads)])
        threads, found = dict(list(threads.items())[:_THREADS]), []
        for channel in list(channels)[:_CONVERSATIONS]:
            async for message in self._read(channel, None, since):
                found.append(message)
                if message.get("reply_count"):
                    threads.setdefault(f"{channel}:{message['ts']}", since)
        for key, after in threads.items():
            channel, _, thread = key.partition(":")
            found += [each async for each in self._read(channel, thread, after)] if thread else []
        if not found:
            return
        bot = (await self._bot.api.call("bots.info", bot=self._identity["bot_id"]))["bot"]
        envelope = {"api_app_id": bot["app_id"], "team_id": self._identity["team_id"]}
        # A repeat of a delivery that has failed would be handled again.
        stored = Delivery.objects.filter(
            **self._own, created_at__gte=datetime.fromtimestamp(since - _MARK_SECONDS, UTC)
        ).values_list("external_id", flat=True)
        known = {tuple(each.split(":")[2:]) for each in await in_pool(lambda: list(stored))}
        for message in sorted(found, key=lambda each: each["ts"]):
            if (place := (message["channel"], message["ts"])) not in known:
                known.add(place)
                await self._receiver.receive("events_api", envelope | {"event": message})

    async def _read(
        self, channel: str, thread: str | None, after: float
    ) -> AsyncIterator[dict[str, Any]]:
        """What the app may no longer read, such as a channel that it has left, is passed over."""
        with ignore_permanent_error():
            async for message in self._bot.api.messages(channel, thread, oldest=f"{int(after)}"):
                if float(message["ts"]) >= after:
                    yield message | {"channel": channel}
