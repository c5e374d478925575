"""Tells the other nodes at once, through Redis, what they would find at their next poll.

A notification holds ids and indexes, never an event, and any of them may be lost. While there is no
Redis, the workers of one supervisor still tell each other through that.
"""

import asyncio
import hashlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from agentserve import state
from agentserve.config import StartError, get_config
from sessions import nodes

logger = logging.getLogger("agentserve.hints")

_GROUP = "hints"
_MAX_UNSENT = 1000
_HEARTBEAT_SECONDS = 2
_TIMEOUT_SECONDS = 5
_RETRY_SECONDS = 1

# By topic. Each is called on the event loop, with what another process has sent.
Listeners = Mapping[str, Callable[[Any], object]]
Send = Callable[[str, Any], None]

_connection: "_RedisConnection | None" = None
_fallback: Send | None = None


def is_connected() -> bool:
    """Whether there is anybody to tell."""
    if (connection := _connection) and connection.up:
        return connection.has_listeners
    return _fallback is not None


def send(topic: str, payload: Any = None) -> None:
    """Any thread may call this. With nobody to tell, it does nothing."""
    if (connection := _connection) and connection.up:
        if connection.has_listeners:
            connection.loop.call_soon_threadsafe(connection.add, topic, payload)
    elif fallback := _fallback:
        fallback(topic, payload)


@asynccontextmanager
async def connected(listeners: Listeners, fallback: Send | None = None) -> AsyncIterator[None]:
    """`fallback` carries the notifications while there is no Redis."""
    global _fallback
    _fallback = fallback
    try:
        async with _connected_to_redis(listeners):
            yield
    finally:
        _fallback = None


@asynccontextmanager
async def _connected_to_redis(listeners: Listeners) -> AsyncIterator[None]:
    global _connection
    config = get_config()
    if not (config.redis_url and config.database_url):
        yield
        return
    _connection = _RedisConnection(config.redis_url.get_secret_value(), listeners)
    task = asyncio.create_task(_connection.run())
    try:
        yield
    finally:
        connection, _connection = _connection, None
        await asyncio.sleep(0)  # The last notifications are still on their way to the loop.
        connection.close()
        await asyncio.wait([task], timeout=_RETRY_SECONDS)
        task.cancel()


class _RedisConnection:
    def __init__(self, url: str, listeners: Listeners) -> None:
        try:
            from channels_redis.pubsub import RedisPubSubChannelLayer, RedisPubSubLoopLayer
            from redis.asyncio.connection import parse_url

            parse_url(url)
        except ImportError:
            raise StartError("REDIS_URL needs agentserve's `postgres` extra.") from None
        except ValueError:
            raise StartError("REDIS_URL must look like redis://host:6379/0.") from None
        # Its receiver logs a traceback for each second of an outage.
        logging.getLogger("channels_redis").setLevel(logging.CRITICAL)
        # Pub/sub ignores the URL's database number, and clusters may share a Redis.
        prefix = "agentserve." + hashlib.sha256(b"hints" + state.secret_key().encode()).hexdigest()
        # A layer whose receiver has died cannot be flushed, so each attempt has a new one.
        self._new_layer = partial(
            RedisPubSubLoopLayer, [url], prefix[:32], channel_layer=RedisPubSubChannelLayer()
        )
        self._listeners = listeners
        self._name = secrets.token_hex(8)
        self._unsent: list[tuple[str, Any]] = []
        self._due = asyncio.Event()
        self._closed = False
        self.loop = asyncio.get_running_loop()
        self.up = True
        self._heard_at = time.monotonic()

    @property
    def has_listeners(self) -> bool:
        """Every node sends a heartbeat. One that has just connected has yet to hear the others'."""
        return time.monotonic() - self._heard_at < _HEARTBEAT_SECONDS + _TIMEOUT_SECONDS

    def add(self, topic: str, payload: Any) -> None:
        if len(self._unsent) < _MAX_UNSENT:
            self._unsent.append((topic, payload))
            self._due.set()

    def close(self) -> None:
        self._closed = True
        self._due.set()

    async def run(self) -> None:
        while not self._closed:
            self._layer = self._new_layer()
            try:
                async with asyncio.TaskGroup() as tasks:
                    async with asyncio.timeout(_TIMEOUT_SECONDS):
                        channel = await self._layer.new_channel()
                        await self._layer.group_add(_GROUP, channel)
                    receiving = tasks.create_task(self._receive_loop(channel))
                    await self._send_loop()
                    receiving.cancel()
            except* Exception as errors:
                self._report(str(errors.exceptions[0]) or "no answer")
            with suppress(Exception):
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await self._layer.flush()
            await asyncio.sleep(0 if self._closed else _RETRY_SECONDS)

    async def _send_loop(self) -> None:
        """An empty batch is sent too, so that its echo proves the subscription."""
        while self._unsent or not self._closed:
            batch, self._unsent = self._unsent, []
            self._due.clear()
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._layer.group_send(_GROUP, {"from": self._name, "hints": batch})
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._closed else _HEARTBEAT_SECONDS):
                    await self._due.wait()

    async def _receive_loop(self, channel: str) -> None:
        while True:
            async with asyncio.timeout(_HEARTBEAT_SECONDS + _TIMEOUT_SECONDS):
                message = await self._layer.receive(channel)
            self._report("")
            if message["from"] == self._name:
                continue
            self._heard_at = time.monotonic()
            for topic, payload in message["hints"]:
                if listener := self._listeners.get(topic):
                    listener(payload)

    def _report(self, fault: str) -> None:
        if fault and self.up:
            nodes.problems["redis"] = "Redis cannot be reached, so streams follow the database."
            logger.warning("%s %s", nodes.problems["redis"], fault)
        elif not (fault or self.up):
            del nodes.problems["redis"]
            logger.info("Redis is back")
            self._heard_at = time.monotonic()
        self.up = not fault
