"""One call of an author's code in a host, which can tell how far it got when it was given up."""

import asyncio
from dataclasses import dataclass
from typing import Generic, TypeVar

from agentserve.harness.calls.execution import CLEANUP_SECONDS
from agentserve.harness.calls.threads import JobState
from agentserve.host.errors import HostDied, NeverBegan
from agentserve.host.parent.host import Host
from agentserve.host.parent.process import HostProcess
from agentserve.host.wire import Message
from agentserve.sdk.context import Context

R = TypeVar("R")


@dataclass
class HostCall(Generic[R]):
    host: Host
    message: Message[R]
    ctx: Context | None = None
    repeatable: bool = False
    """Whether it runs once more, apart from every other call, if the process dies."""
    lasting: bool = False
    """Whether `ctx` stays valid after it has returned, as that of `on_start` does."""
    state: JobState = "dropped"

    async def result(self) -> R:
        return await self.host.on_loop(self._run())

    async def _run(self) -> R:
        with self.host.held():
            try:
                return await self._run_in(await self.host.ready())
            except HostDied:
                if not self.repeatable:
                    raise
            async with self.host.process_apart() as process:
                return await self._run_in(process)

    async def _run_in(self, process: HostProcess) -> R:
        id, answer = process.call(self.message, self.ctx, lasting=self.lasting)
        self.state = "running"
        try:
            # Not by awaiting it, since a cancelled future could not take the host's last word.
            await asyncio.wait([answer])
            self.state = "done"
            return answer.result()
        finally:
            try:
                if self.state == "running":
                    await self._stop(process, id, answer)
            finally:
                if not self.lasting:
                    process.finish(id)

    async def _stop(self, process: HostProcess, id: int, answer: "asyncio.Future[R]") -> None:
        process.cancel(id)
        self.state = "abandoned"
        try:
            await asyncio.wait([answer], timeout=CLEANUP_SECONDS)
        finally:
            if answer.cancel():
                self.host.retire(process)
            else:
                self.state = "dropped" if isinstance(answer.exception(), NeverBegan) else "done"
