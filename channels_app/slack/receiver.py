"""Stores each Slack envelope that is for the agent, before it is acknowledged."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from agentserve.integrations.slack.api import SlackError
from agentserve.web.pool import in_pool
from channels_app.deliveries.inbox import Incoming
from channels_app.slack.approvals import dialog
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import REVIEW
from channels_app.slack.filters import EnvelopeFilter
from channels_app.slack.socket import NotStored
from sessions.actions.send import Address

logger = logging.getLogger("agentserve.slack")

# Slack's last retry comes after about five minutes.
_LATE_SECONDS = 3600
# How long a thread's first message may wait in the inbox, and its replies still count.
_CALLED_SECONDS = 86_400


class Receiver:
    def __init__(self, bot: SlackBot, envelopes: EnvelopeFilter) -> None:
        self._driver, self._bot, self._filter = bot.driver, bot, envelopes
        self._about = {"agent": bot.agent}
        self._tasks: set[asyncio.Task[None]] = set()

    async def receive(self, kind: str, payload: dict[str, Any]) -> dict[str, Any] | None:
        """Return what the acknowledgement is to carry."""
        if payload.get("type") == "view_submission":
            return await self._submit(payload)
        await self._take(kind, payload)
        return None

    async def _submit(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        """With no acknowledgement the dialog stays open, and Slack offers to try again."""
        try:
            return await in_pool(dialog.submit, self._bot, payload)
        except Exception as error:
            logger.warning("A dialog from Slack was not acted on: %r", error, extra=self._about)
            raise NotStored from error

    async def _take(self, kind: str, payload: dict[str, Any]) -> None:
        try:
            incoming = self._classify(kind, payload)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            # A malformed envelope would fail again, so it is not retried.
            logger.warning(
                "An envelope from Slack was not understood: %r", error, extra=self._about
            )
            return
        try:
            if incoming:
                await self._store(incoming)
        except Exception as error:
            logger.warning("A message from Slack was not stored: %s", error, extra=self._about)
            raise NotStored from error

    def _classify(self, kind: str, payload: dict[str, Any]) -> Incoming | None:
        if kind == "interactive":
            press = self._filter.press(payload)
            if not (press and press.payload["action"] == REVIEW):
                return press
            self._start(dialog.open_dialog(self._bot, press.payload, payload["trigger_id"]))
            return None
        if payload.get("type") == "app_rate_limited":
            logger.warning("Slack drops this app's events: it has too many.", extra=self._about)
        event = payload.get("event") or {}
        if (event.get("type"), event.get("tab")) == ("app_home_opened", "messages"):
            self._start(self._suggest(event["channel"]))
        return self._filter.event(payload)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _store(self, incoming: Incoming) -> None:
        driver, store = self._driver, self._driver.store
        if incoming.name == "deleted":
            # The message itself may come after this, or come again.
            await store.set(f"deleted:{incoming.id}", True, ttl=_LATE_SECONDS)
            await driver.cancel(incoming.debounce, "The message was deleted.")
            return
        if incoming.debounce and await store.get(f"deleted:{incoming.debounce}"):
            return
        if incoming.name == "reply" and not await self._has_thread(incoming.lane):
            return
        if incoming.name in ("mention", "watched") and self._bot.settings.thread_replies:
            await store.set(f"called:{incoming.lane}", True, ttl=_CALLED_SECONDS)
        await driver.receive(incoming)

    async def _has_thread(self, key: str) -> bool:
        address = Address(self._bot.agent, self._driver.channel_id, key)
        return bool(await self._driver.store.get(f"called:{key}") or await in_pool(address.session))

    async def _suggest(self, channel: str) -> None:
        if prompts := self._bot.settings.suggested_prompts:
            method = "assistant.threads.setSuggestedPrompts"
            with suppress(SlackError):
                await self._bot.api.call(method, patient=False, channel_id=channel, prompts=prompts)
