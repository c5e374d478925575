"""What waiting costs: turns parked on an approval, and open streams on which nothing happens."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import aiohttp

from benchmarks.compare import usage
from benchmarks.compare.dialects import Agentserve, TurnError
from benchmarks.compare.launch import Launcher
from benchmarks.compare.load import PATIENCE_SECONDS
from benchmarks.compare.model import TEXT, Json
from benchmarks.compare.servers import AGENTS, serve_arguments
from benchmarks.compare.timing import AT_ONCE, Size

_AGENT = "gated_weather"
_WARM_UP_SESSIONS = 4 * AT_ONCE
_WOKEN_SESSIONS = 20
# Longer than the interval of a stream's heartbeat, so that its cost is seen.
_REST_SECONDS = 16


class Waiting(Agentserve):
    sessions = f"/{_AGENT}/v1/session"
    call_id = ""
    reply: aiohttp.ClientResponse

    async def park(self) -> None:
        await self.submit("Weather in Paris?")
        async with await self.stream(until="idle") as reply:
            async for event in self.events(reply):
                if event["type"] == "approval.requested":
                    self.call_id = event["data"]["callId"]
        if not self.call_id:
            raise TurnError("the turn did not park")

    async def listen(self) -> None:
        self.reply = await self.stream()

    async def wake(self) -> None:
        """Approve the call, and read the answer from the stream that was idle."""
        await self.post(f"{self.path}/approvals/{self.call_id}", {"decision": "approve"})
        text = ""
        async with self.reply:
            async for event in self.events(self.reply):
                if event["type"] == "message.appended":
                    text += event["data"]["delta"]
                elif event["type"] == "turn.completed":
                    break
        if text != TEXT:
            raise TurnError("incomplete or wrong text")


async def waiting_cost(launcher: Launcher, size: Size) -> Json:
    server = replace(launcher.server, arguments=serve_arguments(AGENTS / _AGENT))
    async with replace(launcher, server=server).fresh() as running:
        # Pools grow on demand, so they are filled before the first count.
        first = [Waiting(running.http) for _ in range(_WARM_UP_SESSIONS)]
        for step in (Waiting.park, Waiting.listen, Waiting.wake):
            await _each(first, step)
        before = running.footprint()

        parked = [Waiting(running.http) for _ in range(size.approvals)]
        listening = parked[: size.streams]
        await _each(parked, Waiting.park)
        await _each(listening, Waiting.listen)
        cpu = usage.cpu_seconds(running.process)
        await asyncio.sleep(_REST_SECONDS)
        cpu = usage.cpu_seconds(running.process) - cpu
        after = running.footprint()

        streams = [session.reply.content for session in listening]
        dropped = sum(stream.is_eof() or stream.exception() is not None for stream in streams)
        if not dropped:
            await _each(listening[:: max(1, len(listening) // _WOKEN_SESSIONS)], Waiting.wake)
        for session in listening:
            session.reply.close()
    return {
        **{f"{name}_before": value for name, value in before.items()},
        **after,
        "idle_cores": cpu / _REST_SECONDS,
        "errors": dropped,
        "error_kinds": {"the stream was closed": dropped} if dropped else {},
    }


async def _each(sessions: Sequence[Waiting], step: Callable[[Waiting], Awaitable[None]]) -> None:
    pending = iter(sessions)

    async def worker() -> None:
        for session in pending:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await step(session)

    workers = [asyncio.create_task(worker()) for _ in range(AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for task in workers:
            task.cancel()
