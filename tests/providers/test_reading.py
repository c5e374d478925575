"""How a reply's bytes are read: in any pieces, and with no wait for a tick where it matters."""

import asyncio
import json
import random
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from agentserve.providers.client import ModelClient
from agentserve.providers.registry import exchange_for
from agentserve.providers.streaming import ticker, transport
from agentserve.providers.types import ModelError, ReasoningDelta, Request, TextDelta, UserMessage
from agentserve.providers.wire.event_stream import EventSplitter
from agentserve.sdk.agent import Model
from tests.providers.certificates import self_signed
from tests.providers.conversation import MODELS

CAPTURES = Path(__file__).parent / "captures"
REQUEST = Request("", [UserMessage("Hello")])
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def read(wire, blocks):
    model, parts, events = Model(MODELS[wire]), [], EventSplitter()
    exchange = exchange_for(model)(model, REQUEST, parts.append)
    for block in blocks:
        for data in events.feed(block):
            exchange.read(data)
        exchange.text.pass_on()
    assert exchange.finished
    reply = exchange.reply()
    assert "".join(part.text for part in parts) == reply.text
    return reply.text, [(call.tool_name, call.input) for call in reply.calls], reply.usage


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("name", ["text", "tool_call"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_any_splitting_of_the_bytes_gives_the_same_reply(wire, name, line_end):
    body = (CAPTURES / f"{wire}_{name}.body").read_bytes()
    body = body.replace(b"Hello", "Grüße\u2028😀".encode())
    whole, body = read(wire, [body]), body.replace(b"\n", line_end)
    assert whole[:2] in [
        ("Grüße\u2028😀, how are you?", []),
        ("", [("get_weather", {"city": "Paris"})]),
    ]
    chance = random.Random(0)
    for count in (1, 5, 50, 500, len(body) - 1):
        cuts = [0, *sorted(chance.sample(range(1, len(body)), count)), len(body)]
        assert read(wire, [body[start:end] for start, end in pairwise(cuts)]) == whole


def test_only_the_data_of_whole_events_counts():
    stream = b": ping\n\nevent: a\ndata:one\ndata:  two\nid: 1\n\ndata: \n\ndata: cut\n"
    assert EventSplitter().feed(stream) == ["one\n two"]


def chunk(finish_reason=None, **delta):
    event = json.dumps({"choices": [{"delta": delta, "finish_reason": finish_reason}]})
    return b"%x\r\ndata: %s\n\n\r\n" % (len(event) + 8, event.encode())


@asynccontextmanager
async def streaming(tls=None):
    """Yield the server's end of a call, the parts as they come, and the task of the reply."""
    accepted, parts, client = asyncio.Queue(), asyncio.Queue(), ModelClient()

    async def accept(reader, writer):
        await reader.readuntil(b'"stream":true')
        writer.write(HEAD)
        accepted.put_nowait(writer)

    server = await asyncio.start_server(accept, "127.0.0.1", ssl=tls)
    async with server, asyncio.timeout(30):
        port = server.sockets[0].getsockname()[1]
        model = Model("chat:m", base_url=f"{'https' if tls else 'http'}://127.0.0.1:{port}")
        env = {"AGENTSERVE_MODEL_RETRIES": "0"}
        reply = asyncio.create_task(client.complete(model, REQUEST, env, parts.put_nowait))
        writer = await accepted.get()
        try:
            yield writer, parts, reply
        finally:
            writer.close()
            await client.aclose()


def test_the_first_text_and_a_reply_that_comes_at_once_wait_for_no_tick(monkeypatch):
    monkeypatch.setattr(ticker, "TICK_SECONDS", 3600)

    async def check():
        async with streaming() as (server, parts, reply):
            server.write(chunk(reasoning="Hm"))
            assert await parts.get() == ReasoningDelta("Hm")
            server.write(chunk(content="One"))
            assert await parts.get() == TextDelta("One")
            call = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
            server.write(chunk(content=" two") + chunk("tool_calls", tool_calls=[call]) + END)
            return await reply

    reply = asyncio.run(check())
    assert (reply.text, [call.tool_name for call in reply.calls]) == ("One two", ["f"])


def test_later_text_comes_merged_and_in_order_while_the_reply_is_open():
    async def check():
        async with streaming() as (server, parts, reply):
            server.write(chunk(content="a"))
            assert await parts.get() == TextDelta("a")
            later = [{"content": "b"}, {"content": "c"}, {"reasoning": "?"}, {"content": "d"}]
            server.write(b"".join(chunk(**delta) for delta in later))
            expected = [TextDelta("bc"), ReasoningDelta("?"), TextDelta("d")]
            assert [await parts.get() for _ in expected] == expected
            server.write(chunk("stop") + END)
            assert (await reply).text == "abcd"

    asyncio.run(check())


@pytest.fixture(params=["plain", "tls"])
def resting(request, monkeypatch, tmp_path):
    """A call whose text flows, and whose socket is not read until the test calls `tick`."""
    tls, ticks = None, asyncio.Queue()
    if request.param == "tls":
        tls = self_signed(file := tmp_path / "model.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
    monkeypatch.setattr(ticker, "TICK_SECONDS", 0)
    monkeypatch.setattr(ticker.Ticker, "at_next_tick", lambda _, resume: ticks.put_nowait(resume))

    @asynccontextmanager
    async def call():
        async with streaming(tls) as (server, parts, reply):
            server.write(chunk(content="One"))
            assert await parts.get() == TextDelta("One")
            yield server, parts, reply, await ticks.get()

    return call


def test_flowing_text_is_read_once_a_tick(resting):
    async def check():
        async with resting() as (server, parts, _, tick):
            for letter in "abcdefghij":
                server.write(chunk(content=letter))
                await asyncio.sleep(0)
            assert parts.empty()
            tick()
            assert (await parts.get()).text.startswith("a")

    asyncio.run(check())


def test_a_reply_that_ended_between_two_ticks_outlives_its_connection(resting):
    async def check():
        async with resting() as (server, _, reply, tick):
            server.write(chunk("stop", content=" two"))
            server.close()
            tick()
            assert (await reply).text == "One two"

    asyncio.run(check())


def test_a_reply_is_stopped_between_two_ticks(resting):
    async def check():
        async with resting() as (server, _, reply, tick):
            reply.cancel()
            await asyncio.wait([reply])
            assert reply.cancelled()
            tick()
            while not server.is_closing():
                server.write(chunk(content="unread"))
                await asyncio.sleep(0)

    asyncio.run(check())


def test_a_server_that_falls_silent_is_given_up(monkeypatch):
    monkeypatch.setattr(ticker, "TICK_SECONDS", 0)

    async def check():
        async with streaming() as (server, _, reply):
            monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.01)
            server.write(chunk(content="One"))
            with pytest.raises(ModelError, match="failed: Timeout") as caught:
                await reply
            assert caught.value.code == "model_unavailable"

    asyncio.run(check())


def test_a_server_that_keeps_a_finished_stream_open_is_left(monkeypatch):
    monkeypatch.setattr(transport, "_LINGER_SECONDS", 0.01)

    async def check():
        async with streaming() as (server, _, reply):
            server.write(chunk("stop", content="One"))
            assert (await reply).text == "One"

    asyncio.run(check())
