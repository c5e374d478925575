"""The `schedule` decorator, and what a file in `schedules/` becomes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Unpack
from zoneinfo import ZoneInfo

from pydantic import Field

from agentserve.sdk.channels.channel import HANDLER_SECONDS
from agentserve.sdk.channels.context import ChannelContext, SendOptions, TurnHandle
from agentserve.sdk.options import Amount, Options
from agentserve.sdk.validation.cron import Cron, Timing, Zone

LONGEST_SECONDS = 86_400


class ScheduleOptions(Options):
    cron: Cron
    timezone: Zone = "UTC"

    @property
    def timing(self) -> Timing:
        return Timing(self.cron, self.timezone)


class _FunctionOptions(ScheduleOptions):
    timeout: Annotated[Amount, Field(le=LONGEST_SECONDS)]


class ScheduleContext(ChannelContext):
    """What a schedule's function is handed."""

    @property
    def slot(self) -> datetime | None:
        """The time that this run is for, in the schedule's zone. None if someone asked for it."""
        run = self.delivery.payload or {}
        if not run.get("slot"):
            return None
        return datetime.fromisoformat(run["slot"]).astimezone(ZoneInfo(run["timezone"]))

    async def send(self, message: str, **options: Unpack[SendOptions]) -> TurnHandle:
        """Start a task session, or with a `key` a conversation that later runs continue."""
        options.setdefault("task", options.get("key") is None)
        return await super().send(message, **options)


@dataclass(frozen=True)
class Schedule:
    """A prompt or a function, with its times. Calling it calls the function as it is."""

    timing: Timing
    prompt: str | None = None
    function: Callable[..., Any] | None = None
    description: str = ""
    timeout: float = HANDLER_SECONDS

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        assert self.function
        return self.function(*args, **kwargs)

    def describe(self) -> dict[str, Any]:
        return {
            "cron": self.timing.cron,
            "timezone": self.timing.timezone,
            "when": self.timing.in_words(),
            "description": self.description,
            "prompt": self.prompt,
        }


def schedule(
    cron: str, *, timezone: str = "UTC", timeout: float = HANDLER_SECONDS
) -> Callable[[Callable[..., Any]], Schedule]:
    """Run a function of `ctx` at the times that `cron` names, on the clock of `timezone`."""
    if callable(cron):
        raise TypeError('@schedule needs its times: @schedule("0 9 * * 1-5")')
    timing = _FunctionOptions(cron=cron, timezone=timezone, timeout=timeout).timing

    def declare(function: Callable[..., Any]) -> Schedule:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a schedule's function cannot yield")
        try:
            inspect.signature(function).bind("ctx")
        except TypeError:
            raise TypeError("@schedule goes on a function that takes one argument, ctx") from None
        description = inspect.getdoc(function) or ""
        return Schedule(timing, function=function, description=description, timeout=timeout)

    return declare
