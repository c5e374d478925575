"""The server's half of a `GitHubChannel`."""

import asyncio
from collections.abc import Callable
from typing import Any

from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.integrations.github import access
from agentserve.integrations.github.errors import GitHubError, NoCredentials
from agentserve.loader import Project
from agentserve.sdk.channels.auth import signature_matches
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.events import Event
from agentserve.sdk.github.channel import BANNER_EVENTS, GitHubChannel
from agentserve.sdk.github.client import GitHub
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import inbox
from channels_app.deliveries.attempt import standalone_context
from channels_app.deliveries.driver import Driver
from channels_app.deliveries.inbox import Incoming, Stored
from channels_app.github import banner, duplicates, inbound, outbound
from channels_app.github.handlers import EventHandler
from channels_app.github.missed_webhooks import missed
from channels_app.github.poller import Poll
from channels_app.listeners import leases
from sessions.log.writer import writer


class GitHubDriver(Driver):
    channel: GitHubChannel

    def __init__(self, project: Project, channel_id: str) -> None:
        super().__init__(project, channel_id)
        self.settings = self.channel.settings
        self._intake = inbound.InboundEvent(project, self.channel, self.store)

    async def admit(self, request: Request) -> str:
        sent = request.headers.get("X-Hub-Signature-256", "")
        if secret := self.channel.webhook_secret(self.project.env):
            if not await in_pool(signature_matches, secret, request.body, sent):
                fault = "does not match the body" if sent else "is missing"
                advice = f"Give the webhook the value of {self.settings.secret} as its secret."
                raise Refusal("unauthenticated", f"X-Hub-Signature-256 {fault}. {advice}")
        elif not request.loopback:
            message = (
                f"{self.settings.secret} is not set, so only direct loopback callers may deliver."
            )
            raise Refusal("unauthenticated", message)
        return "github"

    async def accept(self, request: Request) -> Incoming:
        delivery, name, payload = await in_pool(inbound.read, request)
        live = "X-Agent-Eval" not in request.headers
        try:
            return await self._intake.incoming(delivery, name, payload, live=live)
        except GitHubError as error:
            raise Refusal("unavailable", str(error)) from None

    async def receive(self, incoming: Incoming) -> Stored:
        if not (isinstance(incoming, duplicates.GitHubChange) and (identity := incoming.identity)):
            return await super().receive(incoming)
        row = await in_pool(inbox.row_of, self.project.slug, self.channel_id, incoming)
        return await writer.arun(lambda tx: duplicates.put(row, identity, self.store))

    async def handle(self, ctx: ChannelContext) -> None:
        await EventHandler(self.project, self.channel, self.store, ctx).run()

    async def on_event(self, ctx: ChannelContext, event: Event) -> None:
        if self.settings.banner and event.data.type in BANNER_EVENTS:
            await banner.Banner(self, ctx).queue_update(event)
        try:
            if self.settings.replies:
                await outbound.reply(ctx, event)
        except GitHubError:
            # A thread that is locked must not leave its check running for good.
            await outbound.update_status(ctx, event, self.settings, self.store)
            raise
        await outbound.update_status(ctx, event, self.settings, self.store)

    def deferred(self, name: str) -> Callable[..., Any]:
        return self._update_banner if name == banner.HANDLER else super().deferred(name)

    async def _update_banner(self, ctx: ChannelContext) -> None:
        await banner.Banner(self, ctx).update()

    async def run(self) -> None:
        while True:
            try:
                await self._round()
            except NoCredentials as error:
                self.report("idle", str(error))
            except GitHubError as error:
                self.report("error", str(error))
            await asyncio.sleep(self.settings.poll_interval)

    async def _round(self) -> None:
        env, github = self.project.env, standalone_context(self).github
        _ = github.account  # Raises with no credentials, and sends nothing.
        if inbound.polls(self.project, self.channel):
            await leases.run_with_lease(self, "GitHub poll", self._poll_forever)
        elif not get_config().public_url and self.settings.poll is not False:
            advice = f"Name one in {access.REPOSITORIES} or in `repositories`."
            self.report("idle", f"There is no public URL, and no repository to poll. {advice}")
        elif self.channel.webhook_secret(env):
            url = (
                f"{catalog.origin}{catalog.prefix(self.project.slug)}/v1/channels/{self.channel_id}"
            )
            async for each in missed(github, self.store, url):
                await self._take(each["guid"], each["event"], each["request"]["payload"])
            self.report("ok", f"Taking webhooks at {url}")
        else:
            self.report("idle", f"{self.settings.secret} is not set, so GitHub cannot deliver.")

    async def _take(self, delivery: str, event: str, payload: dict[str, Any]) -> None:
        try:
            incoming: Incoming = await self._intake.incoming(delivery, event, payload)
        except Refusal as refusal:
            if refusal.code != "invalid_request":
                raise
            incoming = Incoming(event, {}, id=delivery, skip=str(refusal))
        await self.receive(incoming)

    async def _poll_forever(self) -> None:
        while inbound.polls(self.project, self.channel):
            await self._poll_all()
            await asyncio.sleep(self.settings.poll_interval)

    async def _poll_all(self) -> None:
        github, names = standalone_context(self).github, self.settings.named(self.project.env)
        faults = []
        for name in names:
            try:
                await self._poll(github.within(name), f"cursor:{name.lower()}")
            except NoCredentials:
                raise
            except GitHubError as error:
                faults.append(f"Cannot poll {name}. {error}")
        polling = f"Polling {', '.join(names)} every {self.settings.poll_interval:g} s."
        self.report("error" if faults else "ok", " ".join(faults) or polling)

    async def _poll(self, github: GitHub, key: str) -> None:
        cursor = await self.store.get(key)
        poll = Poll(github, self.channel.listening, cursor)
        for built in await poll.changes():
            await self._take(duplicates.POLLED + built.id, built.event, built.payload)
        if poll.cursor != cursor:
            # A restored cursor would deliver again what was handled after the backup.
            await self.store.set(key, poll.cursor, restorable=False)
