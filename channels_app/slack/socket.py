"""Keeps a Socket Mode connection open.

slack-sdk's client can get stuck while it reconnects. So each client here serves one connection,
and whatever ends that connection, the next one gets a new client.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import Any

from slack_sdk.socket_mode.aiohttp import SocketModeClient

from agentserve.integrations.slack.api import Api, SlackError

Store = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any] | None]]
Report = Callable[[bool, str], None]

_HELLO_SECONDS = 10
_CHECK_SECONDS = 1
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_STEADY_SECONDS = 30


class _Failed(logging.Handler):
    """The client tells of a failed connection only in its log, and then tries its old URL again."""

    def __init__(self, end: Callable[[str], None]) -> None:
        super().__init__(logging.ERROR)
        self._end = end

    def emit(self, record: logging.LogRecord) -> None:
        # The text would hold the URL, which is a credential.
        cause = record.exc_info and record.exc_info[0]
        self._end(f"The socket failed{f': {cause.__name__}' if cause else ''}.")


class _Connection(SocketModeClient):
    def __init__(self, api: Api, url: str, store: Store, storing: asyncio.Lock) -> None:
        logger = logging.Logger("slack_sdk", logging.ERROR)
        logger.addHandler(_Failed(self.end))
        super().__init__("", logger, api.client, auto_reconnect_enabled=False)
        self.wss_uri = url
        self.greeted = asyncio.Event()
        self.ended = asyncio.Event()
        self.why = ""
        self._store, self._storing = store, storing
        self._watching: asyncio.Task[None] | None = None
        self.on_close_listeners.append(self._on_close)
        self.on_error_listeners.append(self._on_close)

    def end(self, why: str) -> None:
        self.why = self.why or why
        self.ended.set()
        self.greeted.set()

    async def open(self) -> None:
        connecting = asyncio.create_task(self.connect())  # type: ignore[no-untyped-call]
        try:
            async with asyncio.timeout(_HELLO_SECONDS):
                await self.greeted.wait()
        except TimeoutError:
            self.end("Slack sent no hello message on the new connection.")
        finally:
            if self.why or not self.greeted.is_set():
                connecting.cancel()

    async def last(self) -> None:
        while not self.ended.is_set() and await self.is_connected():
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self.ended.wait()
        self.end("The socket closed.")

    def linger(self, report: Report) -> None:
        """Go on serving until the next connection is open, and tell if this one closes first."""

        async def watch() -> None:
            while await self.is_connected():  # noqa: ASYNC110 (the client has no event for it)
                await asyncio.sleep(_CHECK_SECONDS / 10)
            report(False, self.why)

        self._watching = asyncio.create_task(watch())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await super().close()  # type: ignore[no-untyped-call]

    async def run_message_listeners(self, message: dict[str, Any], raw_message: str) -> None:
        if message.get("type") == "hello":
            self.greeted.set()
        elif message.get("type") == "disconnect":
            self.end(f"Slack ended the connection: {message.get('reason')}.")
        elif envelope_id := message.get("envelope_id"):
            # Unless it is stored it is not acknowledged, and Slack sends it again.
            with suppress(NotStored, ConnectionError):
                payload = message.get("payload") or {}
                # A dialog has no place in the order of messages, and its checks may be slow.
                async with nullcontext() if "view" in payload else self._storing:
                    answer = await self._store(message["type"], payload)
                carried = {"payload": answer} if answer else {}
                await self.send_socket_mode_response({"envelope_id": envelope_id, **carried})

    async def _on_close(self, _: object) -> None:
        self.end("The socket closed.")


class NotStored(Exception):
    """What a `Store` raises to have Slack send the envelope again."""


async def stay_connected(api: Api, store: Store, report: Report) -> None:
    """Hand each envelope to `store`, in order, and tell `report` whether a socket is open."""
    storing, failures = asyncio.Lock(), 0
    connections: list[_Connection] = []
    try:
        while True:
            began, wait = time.monotonic(), 0.0
            try:
                url = (await api.call("apps.connections.open", patient=False))["url"]
            except SlackError as error:
                why, wait = str(error), error.retry_after
            else:
                connections.append(connection := _Connection(api, url, store, storing))
                await connection.open()
                if not connection.why:
                    report(True, "")
                    # Slack warns before it closes a socket, which serves until this one is open.
                    await _close(connections, keep=1)
                    await connection.last()
                    connection.linger(report)
                why = connection.why
            failures = 0 if time.monotonic() - began > _STEADY_SECONDS else failures + 1
            if failures > 1 or not (connections and await connections[-1].is_connected()):
                await _close(connections, keep=0)
                report(False, why)
            backoff = min(_FIRST_WAIT_SECONDS * 2 ** min(failures - 2, 10), _LONGEST_WAIT_SECONDS)
            await asyncio.sleep(max(wait, backoff * random.uniform(0.5, 1) * (failures > 1)))
    finally:
        await _close(connections, keep=0)


async def _close(connections: list[_Connection], keep: int) -> None:
    while len(connections) > keep:
        await connections.pop(0).close()
