"""Starts and stops each channel's background work as its agent comes, changes and goes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from agentserve import logs, node_health
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.harness.calls.execution import CLEANUP_SECONDS, Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.host.calls import ChangeSecrets
from agentserve.host.errors import HostError
from agentserve.host.parent.host import Host
from agentserve.loader import Project
from agentserve.polling import until_next_poll
from agentserve.sdk.channels.channel import Health
from agentserve.text.error_hints import summarise
from agentserve.web.pool import in_pool
from channels_app.deliveries.attempt import standalone_context
from channels_app.deliveries.driver import Driver, driver_for, forget_drivers

logger = logging.getLogger("agentserve.channels")

_POLL_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 60
_STOP_SECONDS = 10
_FOR_EVER = 10**9


class ListenerSupervisor:
    def __init__(self) -> None:
        self._lives: dict[tuple[str, str], _Listener] = {}

    def start(self) -> None:
        self._following = asyncio.create_task(self._follow_forever())

    async def stop(self) -> None:
        self._following.cancel()
        for life in self._lives.values():
            life.over.set()
        await asyncio.gather(*(life.task for life in self._lives.values()))

    async def _follow_forever(self) -> None:
        while True:
            self._follow()
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))

    def _follow(self) -> None:
        listens = get_config().listeners and get_config().requests and not node_health.faults
        mounts = catalog.mounts.values() if listens else ()
        working = {project for mount in mounts if (project := mount.project_for(""))}
        for key, life in list(self._lives.items()):
            if life.project not in working:
                life.over.set()
            if life.task.done():
                del self._lives[key]
        # A new listener starts only after the old one has ended, so two never share a socket.
        for project in working:
            for name in project.channels:
                if (project.slug, name) not in self._lives:
                    self._lives[project.slug, name] = _Listener(project, name)
        forget_drivers(set(catalog.projects().values()))


class _Listener:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.over = project, asyncio.Event()
        self.task = asyncio.create_task(self._live_in_one_host(name))

    async def _live_in_one_host(self, name: str) -> None:
        """`on_stop` must find the state that `on_start` has left."""
        channel = self.project.channels[name]
        with self.project.holding_host() if channel.starters or channel.stoppers else nullcontext():
            await self._live(name)

    async def _live(self, name: str) -> None:
        logs.bind(agent=self.project.slug)
        channel = self.project.channels[name]
        try:
            driver = await in_pool(driver_for, self.project, name)
            assert driver
        except Exception as error:
            logger.exception("The channel %s cannot be served", name)
            channel.health = Health("error", summarise(error))
            await self.over.wait()
            return
        work: list[asyncio.Task[Any]] = []
        if channel.starters and (host := self.project.host):
            work.append(asyncio.create_task(host.keep_started(partial(_start, driver))))
            work.append(asyncio.create_task(_send_changed_secrets(driver, host)))
        if type(driver).run is not Driver.run:
            work.append(asyncio.create_task(_follow_secrets(driver)))
        await self.over.wait()
        await _cancel(*work)
        seconds = max(min(_STOP_SECONDS, get_config().shutdown_grace_seconds), CLEANUP_SECONDS)
        for each in channel.stoppers:
            await _call(driver, each, seconds)
        channel.health = None


async def _start(driver: Driver) -> None:
    """It runs for each of the agent's processes, since a replacement has none of their state."""
    await asyncio.gather(*(_call(driver, each, _FOR_EVER) for each in driver.channel.starters))


async def _call(driver: Driver, function: Callable[..., Any], seconds: float) -> None:
    name = getattr(function, "__name__", "A function")
    try:
        await supervise(AuthorCall(function, standalone_context(driver)), seconds)
    except Raised as raised:
        if isinstance(raised.error, HostError):  # The agent's page and log have its cause.
            return logger.warning("%s of %s did not finish. %s", name, driver, raised.error)
        logger.error("%s of %s raised", name, driver, exc_info=raised.error)
        driver.report("error", f"{name} raised {summarise(raised.error)}")
    except TimedOut:
        driver.report("error", f"{name} timed out after {seconds:g} s")


async def _send_changed_secrets(driver: Driver, host: Host) -> None:
    """Other calls bring their secrets along, but an `on_start` may run for weeks."""
    sent = None
    while True:
        await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        values = {name: driver.secrets.get(name) for name in driver.secrets.declared}
        if values and values != sent and host.process:
            with suppress(HostError):
                await host.process.ask(ChangeSecrets(values))
                sent = values


async def _follow_secrets(driver: Driver) -> None:
    """Begin the driver's work again whenever one of its channel's secrets changes."""

    def values() -> list[str | None]:
        return [driver.secrets.get(name) for name in driver.channel.secret_names]

    while True:
        began_with, task = values(), asyncio.create_task(_run_with_restarts(driver))
        try:
            while values() == began_with:  # noqa: ASYNC110 (another thread changes them)
                await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        finally:
            await _cancel(task)


async def _run_with_restarts(driver: Driver) -> None:
    wait = 0.0
    while True:
        began = time.monotonic()
        try:
            return await driver.run()
        except Exception as error:
            if not wait:
                logger.exception("The background work of %s failed", driver)
            driver.report("error", summarise(error))
        wait = 0 if time.monotonic() - began > _LONGEST_BACKOFF_SECONDS else wait
        wait = min(2 * wait or get_config().delivery_backoff_seconds, _LONGEST_BACKOFF_SECONDS)
        await asyncio.sleep(wait)


async def _cancel(*tasks: asyncio.Task[Any]) -> None:
    if cancelled := [task for task in tasks if task.cancel()]:
        await asyncio.wait(cancelled, timeout=_STOP_SECONDS)
