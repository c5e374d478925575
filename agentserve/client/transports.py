"""The two ways to wait for the network. All that is built on them is written once, as `async`."""

import asyncio
import time
from collections.abc import AsyncGenerator
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from agentserve.client import wire
from agentserve.client.connection import Connection
from agentserve.client.wire import ApiError, Headers

if TYPE_CHECKING:
    import httpx


class Transport(Protocol):
    async def send(self, method: str, path: str, repeat: bool, **request: Any) -> "httpx.Response":
        """With `repeat`, try again for as long as a restart would explain the failure."""

    def lines(
        self, path: str, headers: Headers, body: Any = None, **query: Any
    ) -> AsyncGenerator[Any]: ...

    async def pause(self) -> None: ...

    async def close(self) -> None: ...


class BlockingTransport:
    """It blocks and never suspends, so a coroutine on it runs to its end with no event loop."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def send(self, method: str, path: str, repeat: bool, **request: Any) -> "httpx.Response":
        attempt = partial(self._connection.send, method, path, **request)
        return self._connection.persist(attempt) if repeat else attempt()

    async def lines(
        self, path: str, headers: Headers, body: Any = None, **query: Any
    ) -> AsyncGenerator[Any]:
        for record in self._connection.lines(path, headers, body, **query):
            yield record

    async def pause(self) -> None:
        time.sleep(wire.PAUSE_SECONDS)  # noqa: ASYNC251 (no event loop runs this)

    async def close(self) -> None:
        self._connection.close()


class AsyncTransport:
    def __init__(self, url: str, token: str | None, retry_seconds: float) -> None:
        import httpx

        self._url, self._retry_seconds = url.rstrip("/"), retry_seconds
        self._http = httpx.AsyncClient(**wire.client_options(url, token))

    async def send(self, method: str, path: str, repeat: bool, **request: Any) -> "httpx.Response":
        import httpx

        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                response = await self._http.request(method, self._url + path, **request)
            except httpx.RequestError as error:
                failure: ApiError = wire.unreachable(self._url, error)
            else:
                if response.is_success:
                    return response
                failure = wire.refusal_of(response)
            if not (repeat and failure.passing) or time.monotonic() > deadline:
                raise failure
            await self.pause()

    async def lines(
        self, path: str, headers: Headers, body: Any = None, **query: Any
    ) -> AsyncGenerator[Any]:
        import httpx

        request, lines = wire.stream_options(body, headers, query), wire.JsonLines()
        try:
            async with self._http.stream(url=self._url + path, **request) as response:
                if not response.is_success:
                    await response.aread()
                    raise wire.refusal_of(response)
                async for chunk in response.aiter_bytes():
                    for record in lines.read(chunk):
                        yield record
        except httpx.RequestError as error:
            raise wire.unreachable(self._url, error) from None

    async def pause(self) -> None:
        await asyncio.sleep(wire.PAUSE_SECONDS)

    async def close(self) -> None:
        await self._http.aclose()
