"""The model of the standard turn: a Chat Completions server that costs almost no CPU.

A user message gets a `get_weather` call, and that call's result gets 200 one-word chunks.
Every reply is encoded in advance, because `ScriptedModel` would take much of the CPU that the
server under test needs. These words in the user's message change the turn:

    delay_ms=20   A chunk is sent every 20 ms.
    calls=0       No tool is called.
    calls=5       The heavy turn: `look_up_1` to `look_up_4` are called first, one at a time.
    tool=NAME     That tool is called in place of `get_weather`.
"""

import argparse
import asyncio
import json
import math
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, cast

import uvloop

Json = dict[str, Any]

WORDS = [f"w{number} " for number in range(200)]
TEXT = "".join(WORDS)
FORECAST = "Sunny in Paris"
ENTRY = "Found an entry for Paris"
HEAVY_TOOLS, HEAVY_CALLS, HEAVY_CHARS = 30, 5, 100_000

_ID = "X" * 32  # Swapped for a unique id of equal length in each reply.
_LENGTH = re.compile(rb"(?i)\ncontent-length: *(\d+)")
_OPTION = re.compile(r"(delay_ms|calls|tool)=(\w+)")
_OPTIONS_WITHIN = 400


def _frame(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _chunk(**fields: Any) -> bytes:
    envelope = {"id": f"chatcmpl-{_ID}", "object": "chat.completion.chunk", "created": 1}
    return _frame(json.dumps({**envelope, "model": "mock", **fields}))


def _delta(content: Json, finish: str | None = None) -> bytes:
    return _chunk(choices=[{"index": 0, "delta": content, "finish_reason": finish}])


def _response(status: str, body: Json) -> bytes:
    data = json.dumps(body)
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}"
    return f"{head}\r\n\r\n{data}".encode()


_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_USAGE = {"prompt_tokens": 20, "completion_tokens": 200, "total_tokens": 220}
_TAIL = _chunk(choices=[], usage=_USAGE) + _frame("[DONE]") + b"0\r\n\r\n"
_TEXT_HEAD = _HEAD + _delta({"role": "assistant", "content": ""})
_TEXT_FRAMES = [_delta({"content": word}) for word in WORDS]
_TEXT_FRAMES[-1] += _delta({}, "stop") + _TAIL
_TEXT_PIECES = (_TEXT_HEAD + b"".join(_TEXT_FRAMES)).split(_ID.encode())


@cache
def _call(name: str, parameter: str) -> bytes:
    function = {"name": name, "arguments": json.dumps({parameter: "Paris"})}
    call = {"index": 0, "id": f"call_{_ID}", "type": "function", "function": function}
    opening = _delta({"role": "assistant", "tool_calls": [call]})
    return _HEAD + opening + _delta({}, "tool_calls") + _TAIL


class Pacer:
    """Steps paced replies with one timer a millisecond, in place of one a word."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due: dict[int, list[Iterator[int]]] = {}

    def now(self) -> int:
        return math.ceil(self._loop.time() * 1000)

    def step(self, reply: Iterator[int]) -> None:
        """Run a reply until it yields the millisecond at which it wants to go on."""
        if (due := next(reply, None)) is None:
            return
        if due not in self._due:
            self._due[due] = []
            self._loop.call_at(due / 1000, self._tick, due)
        self._due[due].append(reply)

    def _tick(self, due: int) -> None:
        for reply in self._due.pop(due):
            self.step(reply)


class Connection(asyncio.Protocol):
    """Keep-alive HTTP/1.1. Any GET gives the number of messages in the latest prompt."""

    def __init__(self, metronome: Pacer, latest: Json) -> None:
        self._metronome, self._latest = metronome, latest
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while (split := self._buffer.find(b"\r\n\r\n")) >= 0:
            head = bytes(self._buffer[:split])
            length = _LENGTH.search(head)
            end = split + 4 + (int(length[1]) if length else 0)
            if len(self._buffer) < end:
                return
            body = self._buffer[split + 4 : end]
            del self._buffer[:end]
            if head.startswith(b"POST /v1/chat/completions"):
                self._complete(json.loads(body))
            else:
                self._transport.write(_response("200 OK", self._latest))

    def _complete(self, request: Json) -> None:
        messages, unique = request["messages"], os.urandom(16).hex().encode()
        self._latest["messages"] = len(messages)
        options, results = _present_turn(messages)
        calls = int(options.get("calls", 1))
        if fault := _fault(request, calls, results):
            self._refuse(fault)
        elif len(results) < calls:
            reply = _call(options.get("tool", "get_weather"), "city")
            if len(results) < calls - 1:
                reply = _call(f"look_up_{len(results) + 1}", "query")
            self._transport.write(reply.replace(_ID.encode(), unique))
        elif delay := int(options.get("delay_ms", 0)):
            self._metronome.step(self._paced(delay, unique))
        else:
            self._transport.write(unique.join(_TEXT_PIECES))

    def _refuse(self, message: str) -> None:
        self._transport.write(_response("400 Bad Request", {"error": {"message": message}}))

    def _paced(self, delay_ms: int, unique: bytes) -> Iterator[int]:
        start, slot = self._metronome.now(), _ID.encode()
        self._transport.write(_TEXT_HEAD.replace(slot, unique))
        for number, frame in enumerate(_TEXT_FRAMES, 1):
            yield start + number * delay_ms
            if self._transport.is_closing():
                return
            self._transport.write(frame.replace(slot, unique))


def _present_turn(messages: list[Json]) -> tuple[dict[str, str], list[str]]:
    """The options in the last user message, and the tools' results since then."""
    results: list[str] = []
    for message in reversed(messages):
        if message["role"] == "user":
            return dict(_OPTION.findall(str(message["content"]), 0, _OPTIONS_WITHIN)), results
        if message["role"] == "tool":
            results.insert(0, str(message["content"]))
    return {}, results


def _fault(request: Json, calls: int, results: list[str]) -> str:
    """A server that left some of the work out gets no answer."""
    if not request.get("stream"):
        return "The standard turn is streamed."
    if results and (FORECAST if len(results) == calls else ENTRY) not in results[-1]:
        return "The tool did not run."
    if calls == HEAVY_CALLS:
        if len(request.get("tools", ())) < HEAVY_TOOLS:
            return "Some of the tools are missing."
        if sum(len(str(m.get("content") or "")) for m in request["messages"]) < HEAVY_CHARS:
            return "Some of the history is missing."
    return ""


async def serve(port: int) -> None:
    metronome, latest = Pacer(), {"messages": 0}
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(metronome, latest), "127.0.0.1", port, backlog=2048
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    uvloop.run(serve(parser.parse_args().port))
