"""Sends one request to a model over HTTP, and reads the streamed reply."""

import asyncio
import math

import aiohttp
from pydantic_core import PydanticSerializationError, to_json

from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import ProviderFailure, from_response
from agentserve.providers.request_memo import encoded
from agentserve.providers.streaming.http_client import SILENCE_SECONDS, HttpClient
from agentserve.providers.streaming.ticker import ticker
from agentserve.providers.types import Reply
from agentserve.providers.wire.event_stream import EventSplitter
from agentserve.providers.wire.exchange import StreamedExchange
from agentserve.text.sanitize import clean

_HEADERS = {
    "accept": "text/event-stream",
    "content-type": "application/json",
    "user-agent": "agentserve",
}
_LINGER_SECONDS = 2
_ERROR_BYTES = 65_536
# A block this large shows a reply so fast that a pause would fill the socket's buffer.
_BURST_BYTES = 2**16
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


async def perform(http: HttpClient, endpoint: Endpoint, exchange: StreamedExchange) -> Reply:
    """Send the exchange's body and read its reply, or raise `ProviderFailure`."""
    try:
        content = encoded(exchange.body, exchange.request)
    except PydanticSerializationError:  # History is clean, but instructions and tools may not be.
        content = to_json(clean(exchange.body))
    headers = {**_HEADERS, **endpoint.headers}
    try:
        try:
            async with (
                asyncio.timeout(SILENCE_SECONDS) as silence,
                await http.post(endpoint.url, headers, content) as response,
            ):
                kind = response.headers.get("content-type", "")
                if response.status != 200 or "text/event-stream" not in kind:
                    raise from_response(response.status, response.headers, await _start(response))
                await _Reader(response, exchange, silence).read_all()
        except _BROKEN:
            if not exchange.finished:
                raise
        if exchange.finished:
            return exchange.reply()
        problem = "The stream ended before the reply did."
    except _BROKEN as error:
        problem = f"The connection to {endpoint.url.netloc.decode()} failed: {_cause(error)}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = f"The stream is not in the {exchange.wire} format: {error!r}"
        raise ProviderFailure("model_error", problem) from None
    raise ProviderFailure("model_unavailable", problem, retryable=True)


class _Reader:
    """Once text has flowed for a tick, the socket is read only at each tick.

    So the first text never waits, and nor does a reply that comes at once.
    """

    def __init__(
        self, response: aiohttp.ClientResponse, exchange: StreamedExchange, silence: asyncio.Timeout
    ) -> None:
        self._body, self._exchange, self._silence = response.content, exchange, silence
        self._socket = _socket_transport(response)
        self._events = EventSplitter()
        self._ticker = ticker()
        self._flows_from = math.inf
        self._heard_at = -math.inf
        self._lingers = False

    async def read_all(self) -> None:
        """Read to the very end, since only then is the connection used again."""
        body, exchange, text = self._body, self._exchange, self._exchange.text
        clock = asyncio.get_running_loop().time
        while block := await _next_block(body):
            pieces_before = len(text.pieces)
            try:
                for data in self._events.feed(block):
                    exchange.read(data)
                    if text.pause:
                        await text.wait_out_pause()
            finally:
                text.pass_on()
            if body.is_eof():
                continue
            self._extend_time_limit(now := clock())
            if len(text.pieces) > pieces_before and not exchange.finished:
                self._flows_from = min(self._flows_from, now + self._ticker.seconds)
                if now >= self._flows_from and len(block) < _BURST_BYTES and self._socket:
                    self._socket.pause_reading()
                    self._ticker.at_next_tick(self._socket.resume_reading)

    def _extend_time_limit(self, now: float) -> None:
        """Moving a timer costs more than reading a block, so it moves at most once a second."""
        if self._lingers:
            return
        if self._exchange.finished:
            self._lingers = True
            self._silence.reschedule(now + _LINGER_SECONDS)
        elif now - self._heard_at > 1:
            self._heard_at = now
            self._silence.reschedule(now + SILENCE_SECONDS)


def _socket_transport(response: aiohttp.ClientResponse) -> asyncio.Transport | None:
    """Look beneath TLS, whose own pause would go on reading the socket."""
    transport = response.connection and response.connection.transport
    while tls := getattr(transport, "_ssl_protocol", None):
        transport = tls._transport
    return transport


async def _next_block(body: aiohttp.StreamReader) -> bytes:
    """aiohttp's own reads go chunk by chunk, and lose all that came before a connection broke."""
    while not (chunks := body._buffer):
        if body.exception() or body.is_eof():
            return await body.readany()
        await body._wait("readany")
    if len(chunks) > 1:
        joined = b"".join(chunks)
        chunks.clear()
        chunks.append(joined)
    return body._read_nowait(-1)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own words hold the proxy's password.
        return f"The proxy answered with HTTP {error.status}."
    cause = getattr(error, "os_error", error)  # aiohttp's own wording is cluttered.
    return str(cause) or type(cause).__name__


async def _start(response: aiohttp.ClientResponse) -> str:
    content = b""
    while len(content) <= _ERROR_BYTES and (block := await response.content.readany()):
        content += block
    return content.decode(errors="replace")
