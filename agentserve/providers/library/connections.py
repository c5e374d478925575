"""Keeps a vendor's client for each address and account, so that connections are used again."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from agentserve.providers.clouds.credentials import needing_extra
from agentserve.providers.endpoint import Endpoint
from agentserve.providers.types import OnPart, Request

if TYPE_CHECKING:
    from agentserve.providers.library.exchange import Connection, LibraryExchange


class Connections:
    def __init__(self) -> None:
        self._open: dict[tuple[object, ...], Connection] = {}
        self._opening = asyncio.Lock()
        self._closing = AsyncExitStack()

    async def exchange(
        self, endpoint: Endpoint, request: Request, on_part: OnPart
    ) -> "LibraryExchange":
        key = (endpoint.model.id, endpoint.url, endpoint.account)
        if key not in self._open:
            async with self._opening:
                if key not in self._open:
                    self._open[key] = await asyncio.to_thread(_connect, endpoint, self._closing)
        from agentserve.providers.library.exchange import LibraryExchange

        return LibraryExchange(self._open[key], endpoint, request, on_part)

    async def aclose(self) -> None:
        await self._closing.aclose()


def _connect(endpoint: Endpoint, closing: AsyncExitStack) -> "Connection":
    if endpoint.model.wire == "converse":
        with needing_extra("bedrock"):
            from agentserve.providers.library import bedrock
        return bedrock.connect(endpoint, closing)
    with needing_extra("google"):
        from agentserve.providers.library import google
    return google.connect(endpoint, closing)
