"""Acts on a stored press of Approve or Deny, on a card in a thread or in a channel."""

from contextlib import suppress
from typing import Literal

from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.text import escape
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import Skip
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.slack.approvals.decisions import decide_as
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import APPROVE, Shown
from channels_app.slack.outbound import refresh_card
from channels_app.slack.threads import thread_key


async def handle_press(bot: SlackBot, ctx: ChannelContext) -> None:
    press = ctx.delivery.payload
    key, shown = thread_key(press["channel"], press["thread"]), Shown.read(press["callId"])
    session = await ctx.find(key) if press["thread"] else None
    if session and not shown.session_id:
        shown = shown._replace(session_id=session.id or "")
    decision: Literal["approve", "deny"] = "approve" if press["action"] == APPROVE else "deny"
    try:
        await in_pool(decide_as, bot, press["user"], shown, decision)
    except Refusal as refusal:
        if refusal.code not in ("already_resolved", "conflict", "not_found", "forbidden"):
            raise
        with suppress(SlackError):
            if session:
                thread = bot.thread(key, session.id)
                await refresh_card(thread, bot.settings, session.url or "", shown.call_id)
        with suppress(SlackError):
            await bot.thread(key).post_ephemeral(press["user"], escape(str(refusal)))
        raise Skip(str(refusal)) from None
