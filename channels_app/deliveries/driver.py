"""`Driver`, the server's half of a channel. GitHub, Slack and schedules subclass it."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from django.utils.module_loading import import_string

from agentserve.deployments import setup_notices
from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.host.errors import HostError
from agentserve.host.manifest import deferred_function
from agentserve.host.parent.stand_ins.functions import HostedFunction
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.sdk.channels.auth import Auth
from agentserve.sdk.channels.channel import Channel, Health
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.events import Event
from agentserve.text.error_hints import summarise
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import inbox
from channels_app.deliveries.driver_store import DriverStore
from channels_app.deliveries.inbox import Incoming, Stored
from sessions.log.writer import writer

logger = logging.getLogger("agentserve.channels")

_AUTH_SECONDS = 30


class Driver:
    """As it is, it serves an authored channel, or a hook."""

    context_class: ClassVar[type[ChannelContext]] = ChannelContext

    def __init__(self, project: Project, channel_id: str) -> None:
        self.project, self.channel_id = project, channel_id
        self.channel = project.channels.get(channel_id) or Channel()
        self.store = DriverStore(project.slug, channel_id)
        self.secrets = Secrets([*project.agent.secrets, *self.channel.secret_names], project.env)

    async def run(self) -> None:
        """Work in the background, on each node that listens. `run_with_lease` picks one of them."""

    @property
    def has_own_auth(self) -> bool:
        """Whether `admit` decides who may call, in place of the server's policy."""
        return self.channel.auth is not None or type(self).admit is not Driver.admit

    async def admit(self, request: Request) -> str | None:
        """Return the caller's principal, or None to leave it to the server's own policy."""
        auth, own = self.channel.auth, f"channel:{self.channel_id}"
        if auth is None:
            return None
        if not isinstance(auth, Auth):
            try:
                named = await supervise(AuthorCall(auth, request), _AUTH_SECONDS)
            except (Raised, TimedOut) as error:
                named, cause = None, getattr(error, "error", error)
                logger.warning("The auth of %s raised %s", self, summarise(cause))
                if isinstance(cause, HostError):
                    raise Refusal("unavailable", "The channel's auth did not answer.") from None
            if named is True or (named and isinstance(named, str)):
                return own if named is True else str(named)
            raise Refusal("unauthenticated", "The channel does not admit this request.")
        if auth.secret and not self.secrets.get(auth.secret, "").strip():
            raise Refusal("unavailable", f"The channel's secret {auth.secret} is not set.")
        if await in_pool(auth.admits, request, self.secrets):
            return auth.principal or own
        raise Refusal("unauthenticated", f"{auth.header}: It is missing or wrong.")

    async def accept(self, request: Request) -> Incoming:
        """Say what a request to a `driver_route` delivers."""
        raise NotImplementedError

    async def handle(self, ctx: ChannelContext) -> None:
        """Act on a stored `Incoming`."""
        raise NotImplementedError

    async def on_event(self, ctx: ChannelContext, event: Event) -> None:
        """Act on an event of one of the channel's `driver_events`."""
        raise NotImplementedError

    def deferred(self, name: str) -> Callable[..., Any]:
        """The function that a row of deferred work names."""
        assert self.project.host
        return HostedFunction(self.project.host, deferred_function(name))

    def timeout(self, handler: str) -> float:
        return self.channel.timeout

    async def receive(self, incoming: Incoming) -> Stored:
        row = await in_pool(inbox.row_of, self.project.slug, self.channel_id, incoming)
        return await writer.arun(lambda tx: inbox.put(row, amends=incoming.amends))

    async def cancel(self, debounce: str, reason: str) -> bool:
        own = self.project.slug, self.channel_id
        return await writer.arun(lambda tx: inbox.cancel(*own, debounce, reason))

    def report(self, state: Literal["ok", "idle", "error"], text: str) -> None:
        health = Health(state, mask(text))
        if health != self.channel.health:
            self.channel.health = health
            level = logging.WARNING if state == "error" else logging.INFO
            log = setup_notices.logger if state == "idle" else logger
            log.log(level, "%s: %s", self, text, extra={"agent": self.project.slug})

    def __str__(self) -> str:
        return f"{self.project.slug}'s channel {self.channel_id}"


_drivers: dict[tuple[Project, str], Driver] = {}


def driver_for(project: Project, name: str, built_in: type[Driver] | None = None) -> Driver | None:
    if driver := _drivers.get((project, name)):
        return driver
    if channel := project.channels.get(name):
        kind = import_string(channel.driver)
    elif not (kind := built_in or (Driver if name in project.hooks else None)):
        return None
    return _drivers.setdefault((project, name), kind(project, name))


def forget_drivers(kept: set[Project]) -> None:
    for key in [key for key in list(_drivers) if key[0] not in kept]:
        del _drivers[key]
