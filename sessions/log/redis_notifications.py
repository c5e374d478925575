"""Tells the other nodes at once, through Redis, what they would find at their next poll.

A hint holds ids and indexes, never an event, and any of them may be lost.
"""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from agentserve import state
from agentserve.config import StartError, get_config
from sessions import nodes

logger = logging.getLogger("agentserve.hints")

_GROUP = "hints"
_KEPT = 1000
_BEAT_SECONDS = 2
_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 1

# By topic. Each is called on the event loop, with what another process has sent.
listeners: dict[str, Callable[[Any], object]] = {}

_link: "_RedisConnection | None" = None


def is_connected() -> bool:
    return _link is not None and _link.up


def send(topic: str, payload: Any = None) -> None:
    """Any thread may call this. With no Redis it does nothing."""
    if (link := _link) and link.up:
        link.loop.call_soon_threadsafe(link.add, topic, payload)


@asynccontextmanager
async def connected() -> AsyncIterator[None]:
    global _link
    config = get_config()
    if not (config.redis_url and config.database_url):
        yield
        return
    _link = _RedisConnection(config.redis_url.get_secret_value())
    keeping = asyncio.create_task(_link.keep())
    try:
        yield
    finally:
        link, _link = _link, None
        await asyncio.sleep(0)  # The last commits' hints are still on their way to the loop.
        link.close()
        await asyncio.wait([keeping], timeout=_RETRY_SECONDS)
        keeping.cancel()


class _RedisConnection:
    def __init__(self, url: str) -> None:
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
        self._name = secrets.token_hex(8)
        self._unsent: list[tuple[str, Any]] = []
        self._due = asyncio.Event()
        self._closed = False
        self.loop = asyncio.get_running_loop()
        self.up = True

    def add(self, topic: str, payload: Any) -> None:
        if len(self._unsent) < _KEPT:
            self._unsent.append((topic, payload))
            self._due.set()

    def close(self) -> None:
        self._closed = True
        self._due.set()

    async def keep(self) -> None:
        while not self._closed:
            self._layer = self._new_layer()
            try:
                async with asyncio.TaskGroup() as tasks:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        channel = await self._layer.new_channel()
                        await self._layer.group_add(_GROUP, channel)
                    hearing = tasks.create_task(self._hear(channel))
                    await self._speak()
                    hearing.cancel()
            except* Exception as errors:
                self._report(str(errors.exceptions[0]) or "no answer")
            with suppress(Exception):
                await asyncio.wait_for(self._layer.flush(), _PATIENCE_SECONDS)
            await asyncio.sleep(0 if self._closed else _RETRY_SECONDS)

    async def _speak(self) -> None:
        """A message goes out even with no hints, so that its echo proves the subscription."""
        while self._unsent or not self._closed:
            hints, self._unsent = self._unsent, []
            self._due.clear()
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._layer.group_send(_GROUP, {"from": self._name, "hints": hints})
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._closed else _BEAT_SECONDS):
                    await self._due.wait()

    async def _hear(self, channel: str) -> None:
        while True:
            async with asyncio.timeout(_BEAT_SECONDS + _PATIENCE_SECONDS):
                message = await self._layer.receive(channel)
            self._report("")
            for topic, payload in message["hints"] if message["from"] != self._name else ():
                if listener := listeners.get(topic):
                    listener(payload)

    def _report(self, fault: str) -> None:
        if fault and self.up:
            nodes.problems["redis"] = "Redis cannot be reached, so streams follow the database."
            logger.warning("%s %s", nodes.problems["redis"], fault)
        elif not (fault or self.up):
            del nodes.problems["redis"]
            logger.info("Redis is back")
        self.up = not fault
