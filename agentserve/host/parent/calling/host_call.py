"""One call of an author's code in a host, which can tell how far it got when it was given up."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from agentserve.harness.calls.execution import CLEANUP_SECONDS, TimedOut
from agentserve.harness.calls.threads import JobState
from agentserve.harness.calls.time_limits import seconds_since_pause
from agentserve.host import calls
from agentserve.host.errors import HostDied, HostError, NeverBegan
from agentserve.host.file_transfer import Slots
from agentserve.host.parent.calling.open_call import OpenCall
from agentserve.host.parent.host import Host
from agentserve.host.parent.on_start import starting_process
from agentserve.host.parent.process import HostProcess
from agentserve.host.wire import Message
from agentserve.sdk.context import Context

R = TypeVar("R")

# A call that waits to begin has a host replaced whose loop has been blocked for this long.
BLOCKED_SECONDS = 10
_CHECK_SECONDS = 0.25
_NOTICE_SECONDS = 3.5
_MAX_PROCESSES = 5
# The host says when these begin. The others only ask a question, and have no effect.
_WITH_EFFECTS = (calls.RunTool, calls.CallFunction, calls.RunRoute)


class _Unserved(Exception):
    """The process never began the call, and never will."""


@dataclass
class HostCall(Generic[R]):
    host: Host
    message: Message[R]
    ctx: Context | None = None
    repeatable: bool = False
    """Whether it runs once more, apart from every other call, if the process dies."""
    harmless: bool = False
    """Whether it may also run twice at the same time, as a read may."""
    lasting: bool = False
    """Whether `ctx` stays valid after it has returned, as that of `on_start` does."""
    state: JobState = "dropped"
    pieces: list[bytes] = field(default_factory=list)
    """The answer, if it was too large for one message."""
    slots: Slots | None = None
    """Where the files of the answer are."""

    async def result(self, seconds: float | None = None) -> R:
        """Raises TimedOut after `seconds`, which count from when the author's function begins."""
        return await self.host.on_loop(self._run(float("inf") if seconds is None else seconds))

    async def _run(self, seconds: float) -> R:
        if self.lasting and (process := starting_process.get()):
            with suppress(_Unserved):
                return await self._run_in(process, seconds)
            raise HostDied(process.ended or "The agent's process was replaced.")
        with self.host.held():
            for _ in range(_MAX_PROCESSES):
                try:
                    return await self._run_in(process := await self.host.ready(), seconds)
                except _Unserved:
                    if self._is_question:  # It may itself be what blocked the process.
                        break
                except HostDied:
                    if not self.repeatable:
                        raise
                    break
            else:
                if not self.repeatable:
                    raise HostError(f"No process lasted long enough. {process and process.ended}")
            return await self._run_apart(seconds)

    async def _run_apart(self, seconds: float) -> R:
        """Whatever happens to this process is the call's own doing, or comes from outside."""
        before = self.state
        for _ in range(_MAX_PROCESSES):
            try:
                async with self.host.process_apart() as process:
                    return await self._run_in(process, seconds, apart=True)
            except _Unserved:
                continue
            finally:
                self.state = before if self.state == "dropped" else self.state
        raise HostError(f"No process lasted long enough. {process.ended}")

    @property
    def _is_question(self) -> bool:
        return not isinstance(self.message, _WITH_EFFECTS)

    async def _run_in(self, process: HostProcess, seconds: float, *, apart: bool = False) -> R:
        if process.ended:
            raise _Unserved
        call = process.call(self.message, self.ctx, lasting=self.lasting)
        if apart and self._is_question:
            call.began_at = time.monotonic()
        self.state, self.pieces = "running", call.pieces
        self.slots = call.scope.slots if call.scope else None
        try:
            await self._wait(process, call, seconds)
            if call.answer.done():
                return cast(R, call.answer.result())
        finally:
            try:
                if self.state == "running":
                    await self._stop(process, call)
            finally:
                await self._finish(process, call)
        raise TimedOut(self.state)

    async def _finish(self, process: HostProcess, call: OpenCall) -> None:
        """A process that was replaced is killed with its last call."""
        if not self.lasting:
            process.finish(call)
        if self.state == "abandoned" and process.ended:
            await process.gone.wait()
            self.state = "stopped" if call.began_at else "dropped"

    async def _wait(self, process: HostProcess, call: OpenCall, seconds: float) -> None:
        """Return with the state `running` if the call is overdue."""
        sent_at = waits_since = time.monotonic()
        while not call.answer.done():
            now = time.monotonic()
            if not call.began_at and process.blocked_since:
                waits_since = now  # The time that another call takes is not this one's.
                if now - max(process.blocked_since, sent_at) > min(seconds, BLOCKED_SECONDS):
                    self.host.replace(process, "Its event loop stayed blocked.")
            if not call.began_at and process.retired and (self.harmless or self._is_question):
                process.cancel(call)
                call.answer.cancel()
                self.state = "dropped"
                raise _Unserved
            left = (call.began_at or waits_since) + seconds - now
            if not call.began_at:
                # Until the host could have said that it is blocked, it may not have seen the call.
                left = max(left, waits_since + _NOTICE_SECONDS - now)
            left = max(left, seconds - seconds_since_pause(self.host.slug))
            if left <= 0:
                return
            pause = min(left, 3600 if call.began_at else _CHECK_SECONDS)
            # Not by awaiting it, since a cancelled future could not take the host's last word.
            await asyncio.wait([call.answer], timeout=pause)
        self.state = "done"
        if not isinstance(call.answer.exception(), HostDied):
            process.blocked_since = None
        elif not call.began_at and (process.retired or not self._is_question):
            self.state = "dropped"
            raise _Unserved

    async def _stop(self, process: HostProcess, call: OpenCall) -> None:
        process.cancel(call)
        self.state = "abandoned"
        try:
            await asyncio.wait([call.answer], timeout=CLEANUP_SECONDS)
        finally:
            if not call.answer.cancel():
                self.state = _ending(call, call.answer.exception())
            elif not self.lasting:  # The `on_stop` that follows may be what ends an `on_start`.
                self.host.replace(process, "A call was cancelled but kept running.")


def _ending(call: OpenCall, error: Any) -> JobState:
    if isinstance(error, NeverBegan) or not call.began_at:
        return "dropped"
    if isinstance(error, HostDied):
        return "stopped"
    return "done" if type(error).__name__ == asyncio.CancelledError.__name__ else "late"
