"""Does the work of a run or of a due reminder, once the inbox has it."""

import logging
from collections.abc import Callable
from typing import Any

from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.host.errors import HostError
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater, Skip
from agentserve.sdk.context_parts.reminders import stamp
from agentserve.sdk.principals import user_of
from agentserve.sdk.schedules import LONGEST_SECONDS, ScheduleContext
from agentserve.text.error_hints import summarise
from agentserve.web.errors import DATABASE_DOWN, Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import outcomes
from channels_app.deliveries.attempt import attempt_of
from channels_app.deliveries.driver import Driver
from channels_app.deliveries.handler_names import OWN
from channels_app.schedules.models import Reminder

logger = logging.getLogger("agentserve.schedules")

# These may be no fault of the function, so it runs again.
_OUTAGES = (HostError, *DATABASE_DOWN)


class ScheduleDriver(Driver):
    context_class = ScheduleContext

    def timeout(self, handler: str) -> float:
        """Each function has a limit of its own, which must be the first to pass."""
        return 2 * LONGEST_SECONDS if handler == OWN else super().timeout(handler)

    async def handle(self, ctx: ChannelContext) -> None:
        await (_wake(ctx) if ctx.delivery.name == "reminder" else self._run(ctx))

    async def _run(self, ctx: ChannelContext) -> None:
        name = ctx.delivery.payload["schedule"]
        schedule = self.project.schedules.get(name)
        if schedule is None:
            raise Skip(f"The agent no longer has the schedule {name}.")
        if schedule.function:
            await _call(name, schedule.function, ctx, schedule.timeout)
        elif schedule.prompt:
            await ctx.send(schedule.prompt, title=name)


async def _call(
    name: str, function: Callable[..., Any], ctx: ChannelContext, seconds: float
) -> None:
    """Unlike a channel's handler, one that fails is not run again: its next slot will come."""
    try:
        await supervise(AuthorCall(function, ctx), seconds)
    except TimedOut as timeout:
        raise GiveUp(outcomes.timed_out(timeout, seconds).reason) from None
    except Raised as raised:
        if isinstance(raised.error, (Skip, GiveUp, RetryLater, Refusal, *_OUTAGES)):
            raise raised.error from None
        logger.error("The schedule %s raised", name, exc_info=raised.error)
        raise GiveUp(summarise(raised.error)) from None


async def _wake(ctx: ChannelContext) -> None:
    found = Reminder.objects.filter(id=ctx.delivery.payload["reminder"]).select_related("session")
    reminder = await in_pool(found.first)
    if reminder is None:
        raise Skip("Its conversation has been erased.")
    # It comes in the user's role, so the model must be told that nobody has typed it.
    text = f"Reminder set for {stamp(reminder.due_at)}: {reminder.message}"
    attempt_of(ctx).senders_text.append(reminder.message)
    sender = reminder.sender or reminder.session.owner
    # The name and the claims are those of the sender's last turn here.
    turns = reminder.session.turns.filter(sender=sender, direct=False).order_by("id")
    details = await in_pool(turns.values_list("user", flat=True).last)
    attempt_of(ctx).users[sender] = user_of(sender, details or "")
    await ctx.send(text, session_id=reminder.session_id, principal=sender)
