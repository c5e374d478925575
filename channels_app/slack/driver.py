"""The server's half of a `SlackChannel`: envelopes into the inbox, and events into threads."""

import asyncio
from functools import partial
from typing import Any, ClassVar

from agentserve.integrations.slack.api import Api, SlackError
from agentserve.loader import Project
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import Skip
from agentserve.sdk.events import Event
from agentserve.sdk.slack.channel import SlackChannel
from channels_app.deliveries.driver import Driver
from channels_app.deliveries.handler_names import OWN
from channels_app.listeners import leases
from channels_app.slack.approvals.press import handle_press
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import APPROVE, DENY
from channels_app.slack.catch_up import CatchUp
from channels_app.slack.filters import EnvelopeFilter
from channels_app.slack.inbound import InboundHandler
from channels_app.slack.outbound import update_thread
from channels_app.slack.receiver import Receiver
from channels_app.slack.reply_stream import LONGEST_SECONDS, Streams
from channels_app.slack.socket import stay_connected
from channels_app.slack.threads import is_thread_key
from sessions.history.deferred_calls import is_deferred

_BEFORE_A_REPLY = (
    "turn.started",
    "turn.resumed",
    "action.result",
    "message.discarded",
    "file.unreadable",
)
_TOKEN_RETRY_SECONDS = 60
_SHARED_RETRY_SECONDS = 1


class SlackDriver(Driver):
    channel: SlackChannel
    _holders: ClassVar[dict[str, str]] = {}
    """Which channel of this process is connected with each app token."""

    def __init__(self, project: Project, channel_id: str) -> None:
        super().__init__(project, channel_id)
        self.settings = self.channel.settings
        self.bot = SlackBot(self, self.settings)
        self._streams = Streams()

    async def run(self) -> None:
        tokens = self.settings.tokens(self.secrets)
        if faults := self.settings.token_faults(tokens):
            advice = "Store the tokens on the agent's Slack page in the admin, or put them in .env."
            state: Any = "error" if all(tokens) else "idle"
            return self.report(state, f"Not connected to Slack. {' '.join(faults)} {advice}")
        while holder := self._holders.get(tokens.app):
            advice = "Each needs an app of its own, and an `env_prefix` or secrets of its own."
            self.report("error", f"Not connected to Slack: {holder} has the same app. {advice}")
            await asyncio.sleep(_SHARED_RETRY_SECONDS)
        self._holders[tokens.app] = f"{self.project.slug}/{self.channel_id}"
        try:
            async with self.bot.api, Api(tokens.app) as app:
                await leases.run_with_lease(self, "Slack socket", partial(self._listen, app))
        finally:
            del self._holders[tokens.app]

    async def _listen(self, app: Api) -> None:
        identity = await self._identify()
        connected = f"Connected to Slack as @{identity['user']} in {identity['team']}."
        envelopes = EnvelopeFilter(self.settings, identity["user_id"], identity["bot_id"])
        receiver = Receiver(self.bot, envelopes)
        catch_up = CatchUp(self.bot, receiver, identity)

        def report(is_open: bool, why: str) -> None:
            catch_up.socket_changed(is_open)
            if is_open:
                self.report("ok", connected)
            else:
                self.report("error", f"Not connected to Slack, and trying again. {why}")

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(catch_up.run())
            await stay_connected(app, receiver.receive, report)

    async def _identify(self) -> dict[str, Any]:
        """A refused token is no fault of the code, and a new one restarts the channel anyway."""
        wait = 0.5
        while True:
            try:
                return await self.bot.api.call("auth.test")
            except SlackError as error:
                name = self.settings.token_names.bot
                self.report("error", f"Not connected to Slack with {name}. {error}")
                wait = (
                    min(wait * 2, _TOKEN_RETRY_SECONDS) if error.passing else _TOKEN_RETRY_SECONDS
                )
            await asyncio.sleep(wait)

    async def handle(self, ctx: ChannelContext) -> None:
        if ctx.delivery.payload.get("action") in (APPROVE, DENY):
            await handle_press(self.bot, ctx)
        else:
            await InboundHandler(self.bot, ctx).handle()

    async def on_event(self, ctx: ChannelContext, event: Event) -> None:
        if not is_thread_key(key := ctx.session.key or ""):
            raise Skip("The session's key is not CHANNEL:TS, so it has no thread.")
        thread = self.bot.thread(key, event.session_id)
        shaped = self.project.output is not None
        await update_thread(ctx, thread, event, self.settings, shaped)
        reply_follows = event.type in _BEFORE_A_REPLY or is_deferred(event.data)
        if self.settings.stream and not shaped and reply_follows:
            await self._streams.follow(thread, event, ctx.state)

    def timeout(self, handler: str) -> float:
        streams = handler == OWN and self.settings.stream
        return super().timeout(handler) + LONGEST_SECONDS * streams
