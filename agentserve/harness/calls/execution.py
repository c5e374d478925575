"""Runs one tool call to exactly one outcome, whatever the tool's code does."""

import asyncio
import copy
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentserve.harness.calls.result_files import masked_files, split_files
from agentserve.harness.calls.results import fit, off_loop
from agentserve.harness.calls.threads import AuthorCall, JobState
from agentserve.harness.calls.time_limits import time_limit
from agentserve.masking.maskers import Masker, current, mask, using
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.secrets import SecretError
from agentserve.sdk.events import ActionStatus
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import InvalidInput, OutcomeUnknown, Tool, ToolError
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean

# How long a cancelled async tool gets for its `finally` blocks.
CLEANUP_SECONDS = 1.0
# A call in a host has that long too, and must be the first to give up.
_CLEANUP_WAIT_SECONDS = CLEANUP_SECONDS + 0.1
_ENDINGS: dict[JobState, str] = {
    "dropped": "waiting for a free thread. It did not run.",
    "done": "and was cancelled.",
    "abandoned": "and may still be running.",
    "stopped": "and was stopped.",
    "late": "and has ended since.",
}

log = logging.getLogger(__name__)
# The loop holds tasks weakly, and one that ignores its cancellation outlives its caller.
_tasks: set[asyncio.Task[Any]] = set()


@dataclass(frozen=True, slots=True)
class CallOutcome:
    status: ActionStatus
    output: Any
    duration_ms: int
    files: Sequence[File] = ()


class Raised(Exception):
    """Carries whatever author code raised, SystemExit and CancelledError included."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class TimedOut(Exception):
    def __init__(self, state: JobState) -> None:
        self.state = state

    @property
    def ending(self) -> str:
        """What became of the call, as the end of a sentence that says that it timed out."""
        return _ENDINGS[self.state]


async def run_tool(
    tool: Tool,
    arguments: dict[str, Any],
    ctx: Context,
    *,
    max_output: int,
    run: Callable[[AuthorCall], Awaitable[Any]] | None = None,
) -> CallOutcome:
    """Run a tool on validated arguments. Raises only if the caller itself is cancelled.

    A host gives a `run` of its own in place of `supervise`, because the server keeps the time.
    """
    started = time.monotonic()
    if name := tool.signature.context_parameter:
        arguments = {**arguments, name: ctx}
    call = AuthorCall(tool.function, **arguments)
    with using(Masker() if tool.masking == "nothing" else current()):
        running = run(call) if run else supervise(call, tool.timeout)
        files: list[File] = []
        status, output = await _attempt(tool, running, ctx, files)
    duration_ms = round((time.monotonic() - started) * 1000)
    # Masked first, since a cut could leave half a secret, which nothing would know again.
    output = output if status == "completed" else await off_loop(clean, output)
    output = await off_loop(mask, output) if tool.masking == "result" else output
    if files and tool.masking == "result":
        files = await asyncio.to_thread(masked_files, files)
    return CallOutcome(status, await fit(output, ctx, max_output), duration_ms, files)


async def _attempt(
    tool: Tool, running: Awaitable[Any], ctx: Context, files: list[File]
) -> tuple[ActionStatus, Any]:
    """The files that the result holds are added to `files`."""
    try:
        value = await running
    except TimedOut as timeout:
        ctx.log.warning("Tool %s timed out after %g s", tool.name, tool.timeout)
        return timed_out(tool, timeout)
    except Raised as raised:
        if isinstance(raised.error, OutcomeUnknown):
            return "unknown", _message(raised.error)
        if isinstance(raised.error, ToolError):
            return "failed", _message(raised.error)
        ctx.log.error("Tool %s raised", tool.name, exc_info=raised.error)
        return "failed", _message(raised.error)
    try:
        output, found = await off_loop(split_files, value)
        files += found
        return "completed", output
    except Exception as error:
        ctx.log.exception("The result of tool %s is not JSON", tool.name)
        return "failed", (
            f"{tool.name} did run, but its result cannot be turned into JSON. {summarise(error)}"
        )


def _message(error: BaseException) -> str:
    if isinstance(error, ToolError | SecretError):
        return summarise(error).removeprefix(f"{type(error).__name__}: ")
    return summarise(error)


def timed_out(tool: Tool, timeout: TimedOut) -> tuple[ActionStatus, str]:
    late = f"{tool.name} timed out after {tool.timeout:g} s {timeout.ending}"
    if tool.effect != "write" or timeout.state == "dropped":
        return "failed", late
    if timeout.state == "done":
        return "failed", f"{late} It may have partly happened: check before repeating it."
    return "unknown", f"{late} Its outcome is unknown: check before repeating it."


async def supervise(call: AuthorCall, seconds: float) -> Any:
    """Run author code in a task of its own, where it can neither cancel nor outwait the caller."""

    async def contain() -> tuple[Any, BaseException | None]:
        try:
            return await call.run(), None
        except BaseException as error:
            return None, error

    if call.is_remote:  # Its host's start, and a wait for another call, do not count.
        try:
            return await call.run(seconds)
        except TimedOut:
            raise
        except Exception as raised:
            raise Raised(raised) from None
    task = asyncio.create_task(contain())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    try:
        with suppress(TimeoutError):
            async with time_limit(seconds):
                await asyncio.wait([task])
        finished = task.done()
    finally:
        if task.cancel():
            await asyncio.wait([task], timeout=_CLEANUP_WAIT_SECONDS)
    if not finished:
        running = call.abandoned or not task.done()
        raise TimedOut("abandoned" if running else "dropped" if call.never_began else "done")
    value, error = (None, asyncio.CancelledError()) if task.cancelled() else task.result()
    if error is not None:
        raise Raised(error)
    return value


async def _ask_author(tool: Tool, option: Any, arguments: dict[str, Any]) -> Any:
    """The value of an option that may be a function of the input."""
    if not callable(option):
        return option
    try:
        # A copy, so that what runs later is still what was shown.
        return await supervise(AuthorCall(option, copy.deepcopy(arguments)), tool.timeout)
    except Raised as raised:
        raise RuntimeError(summarise(raised.error)) from raised.error


async def needs_approval(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether a person must approve this call. A check that fails, hangs or says None means yes."""
    try:
        verdict = await _ask_author(tool, tool.needs_approval, arguments)
        return verdict is None or bool(verdict)
    except Exception:
        log.exception("needs_approval of tool %s failed, so approval is needed", tool.name)
        return True


async def stub_result(tool: Tool, arguments: dict[str, Any]) -> Any:
    plain = f"Dry run: {tool.name} was not run."
    if tool.dry_run_result is None:
        return plain
    try:
        return mask(split_files(await _ask_author(tool, tool.dry_run_result, arguments))[0])
    except Exception as error:
        log.exception("dry_run_result of tool %s failed", tool.name)
        return mask(clean(f"{plain} Its dry_run_result failed. {summarise(error)}"))


def check_times(tool: Tool, input: object, as_of: datetime | None) -> None:
    """Refuse a call of an `asOf` session that could see past that instant."""
    if as_of is None:
        return
    given = input if isinstance(input, dict) else {}
    faults = [
        f"{name} {fault}"
        for name in tool.time_args
        if (fault := _time_fault(given.get(name), as_of))
    ]
    if faults:
        raise InvalidInput(
            f"This session runs as of {as_of.isoformat()}: {'; '.join(faults)}. "
            "Give an ISO 8601 date and time with a zone, no later than that."
        )


def _time_fault(value: object, as_of: datetime) -> str | None:
    if value is None:
        return "is required"
    try:
        instant = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        return "is not an absolute time"
    if instant.utcoffset() is None:
        return "has no time zone"
    return "is in the future" if instant > as_of else None
