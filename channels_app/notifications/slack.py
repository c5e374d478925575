"""Keeps a request's card up to date in the Slack channel of a target."""

from typing import TYPE_CHECKING, cast

from agentserve.catalog import catalog
from agentserve.sdk.channels.exceptions import GiveUp, Skip
from agentserve.web.pool import in_pool
from channels_app.deliveries.driver import driver_for
from channels_app.notifications.models import Target
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import channel_card
from channels_app.slack.manifest import slack_channels
from channels_app.slack.threads import thread_key
from sessions.models import Approval

if TYPE_CHECKING:
    from channels_app.slack.driver import SlackDriver


def bot_of(target: Target) -> SlackBot:
    project = catalog.get(target.agent).loaded()
    if target.via not in slack_channels(project):
        raise GiveUp(f"The agent {target.agent} no longer has the Slack channel {target.via}.")
    return cast("SlackDriver", driver_for(project, target.via)).bot


async def post(target: Target, approval: Approval, stage: str) -> None:
    bot = await in_pool(bot_of, target)
    channel = bot.thread(thread_key(target.address, ""), approval.session_id)
    mark = f"notice:{target.pk}:{target.address}:{approval.pk}"
    if stage == "reminder":
        words = ":hourglass_flowing_sand: This request expires soon, and is then denied."
        card = await channel.recall(mark)
        if not (card and card.ts):
            raise Skip("Its card has not been posted.")
        under = bot.thread(thread_key(target.address, card.ts), approval.session_id)
        # A reply notifies only those who follow its thread, unless it is also sent to the channel.
        if not ((said := await under.recall(f"{mark}:reminder")) and said.ts):
            await under.put(f"{mark}:reminder", {"text": words, "reply_broadcast": True})
    elif approval.decision and not await channel.recall(mark):
        raise Skip("The request was settled first.")
    else:
        await channel.put(mark, await in_pool(channel_card, approval, bot.settings))
