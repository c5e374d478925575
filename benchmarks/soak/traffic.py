"""What the soak's end users do. They arrive at a set rate, however slow the server is."""

import asyncio
import base64
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, cycle

import aiohttp

from benchmarks.compare import load, workload
from benchmarks.compare.dialects import Agentserve, TurnError
from benchmarks.compare.model import TEXT, WORDS
from benchmarks.compare.servers import Server

_REGULARS = 2_000
_NEWCOMER_SHARE, _CONTINUED_SHARE = 0.2, 0.5
_OPEN_SESSIONS, _LONGEST_SESSION = 500, 10
_GATED_TOOL = '''\
from agentserve import Approval, tool


@tool(needs_approval=Approval(by="user"))
async def book_trip(city: str) -> str:
    """Book a trip to a city, and return its weather."""
    return f"Sunny in {city}"
'''


def with_gated_tool(server: Server) -> Server:
    path = f"standard/{workload.AGENT}/agent/tools/book_trip.py"
    return replace(server, files={**server.files, path: _GATED_TOOL})


@dataclass
class Tally:
    """What has ended since the last sample. Only plain turns are timed."""

    done: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    first_text_ms: list[float] = field(default_factory=list)
    turn_ms: list[float] = field(default_factory=list)


class Customer(Agentserve):
    """One session of one end user. A turn fails unless every word of its reply arrives."""

    def __init__(self, http: aiohttp.ClientSession, user: int, delay_ms: int) -> None:
        super().__init__(http)
        self.headers = {"Authorization": f"Bearer {workload.user_token(user)}"}
        self.question = workload.question(delay_ms)
        self.reply_seconds = len(WORDS) * delay_ms / 1000
        self.turns_left = _LONGEST_SESSION
        self.first_text_at = 0.0

    async def plain(self) -> None:
        await self._read(await self.open(self.question))

    async def with_file(self) -> None:
        rows = "".join(f"{day},{random.randrange(40)}\n" for day in range(365))
        file = {"name": "rain.csv", "data": base64.b64encode(f"day,mm\n{rows}".encode()).decode()}
        await self._read(await self.open(self.question, attachments=[file]))

    async def with_approval(self) -> None:
        async with await self.open(f"{self.question} tool=book_trip") as reply:
            asked = [e async for e in self.events(reply) if e["type"] == "approval.requested"]
        if not asked:
            raise TurnError("the turn did not ask for approval")
        await asyncio.sleep(self.reply_seconds / 4)
        path = f"{self.path}/approvals/{asked[0]['data']['callId']}"
        await self.post(path, {"decision": "approve"})
        await self._read(await self.stream(until="idle"))

    async def reconnected(self) -> None:
        start = await self._drop()
        await asyncio.sleep(self.reply_seconds / 4)
        await self._read(await self.stream(until="idle"), start)

    async def abandoned(self) -> None:
        self.turns_left = 0
        if not TEXT.startswith(await self._drop()):
            raise TurnError("incomplete or wrong text")

    async def _drop(self) -> str:
        """Close the connection at the reply's first text, and return that."""
        reply = await self.open(self.question)
        try:
            return await anext(self.text(reply))
        finally:
            reply.close()

    async def _read(self, reply: aiohttp.ClientResponse, start: str = "") -> None:
        async with reply:
            pieces = self.text(reply)
            text = start or await anext(pieces, "")
            self.first_text_at = time.perf_counter()
            # Waking for each piece is most of what a client costs, so the middle of the reply
            # waits in the socket. The server sends it all the same.
            if not start and reply.connection and (transport := reply.connection.transport):
                transport.pause_reading()
                await asyncio.sleep(0.9 * self.reply_seconds * (1 - len(text) / len(TEXT)))
                with suppress(RuntimeError):  # The server has closed it, as the next read says.
                    transport.resume_reading()
            text += "".join([piece async for piece in pieces])
        if text != TEXT:
            raise TurnError("incomplete or wrong text")


Kind = Callable[[Customer], Awaitable[None]]
# Out of each 100 turns.
MIX: dict[Kind, int] = {
    Customer.plain: 89,
    Customer.with_approval: 5,
    Customer.reconnected: 3,
    Customer.abandoned: 2,
    Customer.with_file: 1,
}


class Traffic:
    def __init__(self, http: aiohttp.ClientSession, delay_ms: int) -> None:
        self._http, self._delay_ms = http, delay_ms
        self._random = random.Random(0)
        # Newcomers never stop, so that whatever is kept for each user shows as growth.
        self._regulars, self._newcomers = cycle(range(_REGULARS)), count(_REGULARS)
        self._resting: list[Customer] = []
        self._tally = Tally()
        self.under_way = 0

    def take_tally(self) -> Tally:
        tally, self._tally = self._tally, Tally()
        return tally

    async def run(self, rate: float, seconds: float) -> None:
        """Start turns at random moments, `rate` a second, and wait for the last to end."""
        due = time.perf_counter()
        until = due + seconds
        async with asyncio.TaskGroup() as turns:
            while (due := due + self._random.expovariate(rate)) < until:
                await asyncio.sleep(due - time.perf_counter())
                [kind] = self._random.choices(list(MIX), list(MIX.values()))
                turns.create_task(self.turn(kind))

    async def turn(self, kind: Kind) -> None:
        customer, began = self._next_customer(), time.perf_counter()
        customer.turns_left -= 1
        self.under_way += 1
        try:
            async with asyncio.timeout(load.PATIENCE_SECONDS):
                await kind(customer)
        except Exception as error:  # Whatever it is, the hour's other turns still count.
            self._tally.errors[f"{kind.__name__}: {load.describe(error)}"] += 1
            return
        finally:
            self.under_way -= 1
        self._tally.done[kind.__name__] += 1
        if kind is Customer.plain:
            self._tally.first_text_ms.append((customer.first_text_at - began) * 1000)
            self._tally.turn_ms.append((time.perf_counter() - began) * 1000)
        if customer.turns_left:
            self._resting.append(customer)
            del self._resting[:-_OPEN_SESSIONS]

    def _next_customer(self) -> Customer:
        if self._resting and self._random.random() < _CONTINUED_SHARE:
            return self._resting.pop(self._random.randrange(len(self._resting)))
        users = self._newcomers if self._random.random() < _NEWCOMER_SHARE else self._regulars
        return Customer(self._http, next(users), self._delay_ms)
