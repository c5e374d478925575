"""Sends one request to a model over HTTP, and reads the streamed reply."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import aiohttp
import httpx
from httpx_aiohttp import HttpxAiohttpClient
from httpx_sse import EventSource
from pydantic_core import PydanticSerializationError, to_json

from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import ProviderFailure, from_response
from agentserve.providers.types import Reply
from agentserve.providers.wire.exchange import StreamedExchange
from agentserve.text.sanitize import clean

_HEADERS = {
    "accept": "text/event-stream",
    "content-type": "application/json",
    "user-agent": "agentserve",
}
# A proxy named in the environment cannot reach this machine's loopback.
DIRECT = {"all://127.0.0.1": None, "all://localhost": None, "all://[::1]": None}
CONNECT_SECONDS = 15
SILENCE_SECONDS = 600
_LINGER_SECONDS = 2
PAUSE_SECONDS = 0.05
_ERROR_BYTES = 65_536


def http_client() -> httpx.AsyncClient:
    return HttpxAiohttpClient(
        limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
        timeout=httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        mounts=DIRECT,
    )


async def perform(http: httpx.AsyncClient, endpoint: Endpoint, exchange: StreamedExchange) -> Reply:
    """Send the exchange's body and read its reply, or raise `ProviderFailure`."""
    try:
        content = to_json(exchange.body)
    except PydanticSerializationError:  # History is clean, but instructions and tools may not be.
        content = to_json(clean(exchange.body))
    # Built apart from the client, whose cookies would otherwise pass from one agent to another.
    headers = {**_HEADERS, **endpoint.headers}
    request = httpx.Request("POST", endpoint.url, headers=headers, content=content)
    try:
        async with _response(http, request) as response:
            kind = response.headers.get("content-type", "")
            if response.status_code != 200 or "text/event-stream" not in kind:
                raise from_response(response.status_code, response.headers, await _start(response))
            await _read(response, exchange)
            if exchange.finished:
                return exchange.reply()
        problem = "The stream ended before the reply did."
    except (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        host = endpoint.url.netloc.decode()
        cause = getattr(error.__cause__, "os_error", error)  # aiohttp's own wording is cluttered.
        problem = f"The connection to {host} failed: {str(cause) or type(cause).__name__}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = f"The stream is not in the {exchange.wire} format: {error!r}"
        raise ProviderFailure("model_error", problem) from None
    raise ProviderFailure("model_unavailable", problem, retryable=True)


@asynccontextmanager
async def _response(
    http: httpx.AsyncClient, request: httpx.Request
) -> AsyncIterator[httpx.Response]:
    response = await _send(http, request)
    try:
        yield response
    finally:
        await response.aclose()
        # httpx's response and stream refer to each other, which would keep the prompt in memory.
        del response.stream


async def _send(http: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    try:
        return await http.send(request, stream=True)
    except httpx.ConnectError as error:
        if isinstance(error.__cause__, aiohttp.ClientConnectorError):
            raise
    # The connection was made and then dropped, as happens to one that was kept alive too long.
    return await http.send(request, stream=True)


async def _read(response: httpx.Response, exchange: StreamedExchange) -> None:
    """Read to the very end, since only then is the connection used again."""
    read, text = exchange.read, exchange.text
    try:
        async with (
            asyncio.timeout(None) as linger,
            aclosing(EventSource(response).aiter_sse()) as events,
        ):
            async for event in events:
                if data := event.data:
                    read(data)
                    if pause := text.pause:
                        text.pause = None
                        await asyncio.wait([pause], timeout=PAUSE_SECONDS)
                    if exchange.finished and linger.when() is None:
                        linger.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
    except (httpx.HTTPError, TimeoutError):
        if not exchange.finished:
            raise


async def _start(response: httpx.Response) -> str:
    content = b""
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _ERROR_BYTES:
            break
    return content.decode(errors="replace")
