"""The built-in `reminders`: three tools by which a model comes back to a conversation later."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, Field

from agentserve.harness.tools.verbatim import VerbatimTool
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.reminders import MAX_MESSAGE_CHARS, Reminder, stamp
from agentserve.sdk.tools.decorator import ToolError, ToolOptions


async def reminders_create(
    ctx: Context,
    message: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS), "What to do or say then."],
    after_seconds: Annotated[float | None, "The delay. Give this or `at`."] = None,
    at: Annotated[AwareDatetime | None, "The time, like 2026-01-31T09:00:00+01:00."] = None,
) -> dict[str, str]:
    """Set a reminder. When it is due you get its message in this conversation, once, and your
    answer goes to the user. reminders_list tells the present time."""
    with _as_tool_error():
        return _shown(await ctx.reminders.create(message, at=at, after=after_seconds))


async def reminders_list(ctx: Context) -> dict[str, Any]:
    """List this conversation's pending reminders, and tell the present time."""
    with _as_tool_error():
        pending = await ctx.reminders.list()
    return {"now": stamp(datetime.now(UTC)), "reminders": [_shown(each) for each in pending]}


async def reminders_cancel(ctx: Context, id: Annotated[str, Field(max_length=100)]) -> str:
    """Cancel one of this conversation's pending reminders."""
    with _as_tool_error():
        cancelled = await ctx.reminders.cancel(id)
    return "Cancelled." if cancelled else f"No reminder {id!r} is pending in this conversation."


def _shown(reminder: Reminder) -> dict[str, str]:
    return {"id": reminder.id, "message": reminder.message, "at": stamp(reminder.at)}


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ToolError(str(error)) from None


REMINDERS = {
    function.__name__: VerbatimTool(function, options, builtin=True)
    for function, options in (
        (reminders_create, ToolOptions(idempotent=True)),
        (reminders_list, ToolOptions(effect="read")),
        (reminders_cancel, ToolOptions(idempotent=True)),
    )
}
