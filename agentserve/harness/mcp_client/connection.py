"""Keeps one server connected: it opens a session, replaces a broken one, and knows the tools."""

import asyncio
import contextvars
import importlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from agentserve.harness.mcp_client.remote import ConnectionFailure, ServerConfig, ToolListing
from agentserve.harness.mcp_client.rules import ToolRules
from agentserve.masking import maskers
from agentserve.sdk.connections import ConnectionStatus
from agentserve.sdk.context_parts.mcp import McpError, McpResult, McpTool
from agentserve.text.error_hints import hint, summarise

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthStore

    from agentserve.harness.mcp_client.session import McpSession

T = TypeVar("T")

# Nobody waits this long, but a first start may have a package to download.
OPENING_SECONDS = 120
CLOSING_SECONDS = 5
RELIST_SECONDS = 30
LONGEST_PAUSE_SECONDS = 30

# The loop holds tasks weakly, and a replaced client still has a session to close.
_tasks: set[asyncio.Task[None]] = set()


class _Attempt:
    """One session from start to end. Once it is `over`, it lasts only for the calls under way."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.session: McpSession | None = None
        self.connecting = asyncio.Event()
        self.settled = asyncio.Event()
        self.over = asyncio.Event()
        self.calls = 0
        self.idle = asyncio.Event()
        # The attempt's task makes it: anyio cannot make one in a timer's callback.
        self.scope: anyio.CancelScope | None = None


class McpConnection:
    def __init__(self, remote: ServerConfig, store: "OAuthStore", log: logging.Logger) -> None:
        self.remote = remote
        self.status = ConnectionStatus()
        self.listed: list[McpTool] = []
        """Every tool that the server has. It is replaced when it changes, and else stays."""
        self.rules = ToolRules(remote.name, remote.connection, [])
        self._store = store
        self._log = log
        self._attempt: _Attempt | None = None
        self._failures = 0
        self._listed_at = math.inf
        self._retry: asyncio.TimerHandle | None = None
        self._closed = False

    def wake(self) -> bool:
        """Connect, or refresh an old list of tools. Say whether the first attempt is under way."""
        if self.status.state == "idle" and not self._closed:
            self._open()
        elif time.monotonic() - self._listed_at > RELIST_SECONDS:
            self._relist()
        return self.status.state == "connecting"

    async def ready(self) -> None:
        """Wait for the tools, but only at first: later attempts hold nobody up."""
        if self.wake():
            with suppress(ConnectionFailure):
                await self._session()

    async def tools(self) -> list[McpTool]:
        await self.ready()
        if self.status.state != "connected":
            await self._request(lambda session: asyncio.sleep(0), repeatable=False)
        return list(self.rules.allowed)

    async def call(self, tool: str, input: dict[str, Any], *, dry_run: bool) -> McpResult:
        """For author code, which has no loop around it to check the name, the dry run and time."""
        tools = {each.name: each for each in await self.tools()}
        if tool not in tools:
            raise McpError(f"{self.remote.name} has no tool {tool!r}; {hint(tool, tools)}")
        reads = self.rules.effect_of(tools[tool]) == "read"
        if dry_run and not reads:
            raise McpError(f"{tool} writes, and this session is a dry run.")
        return await self._in_time(self.run(tool, input, reads=reads))

    async def read(self, uri: str) -> McpResult:
        reading = self._request(lambda session: session.read(uri), repeatable=True)
        return await self._in_time(reading)

    async def run(
        self,
        tool: str,
        input: dict[str, Any],
        *,
        reads: bool,
        on_progress: Callable[[str], Awaitable[None]] | None = None,
    ) -> McpResult:
        result, failed = await self._request(
            lambda session: session.call(tool, input, on_progress), repeatable=reads
        )
        if failed:
            raise McpError(result.text or f"{tool} failed, and its server did not say why.")
        return result

    def close(self) -> None:
        """End the session, once its calls have."""
        self._closed = True
        if self._retry:
            self._retry.cancel()
        if self._attempt:
            self._attempt.over.set()
            if self._attempt.scope and not self._attempt.session:
                self._attempt.scope.cancel()

    async def _in_time(self, request: Awaitable[T]) -> T:
        seconds = self.remote.connection.timeout
        try:
            async with asyncio.timeout(seconds):
                return await request
        except TimeoutError:
            message = f"The MCP server {self.remote.name} did not answer in {seconds:g} s."
            raise McpError(message, may_have_run=True) from None

    async def _request(
        self, send: Callable[["McpSession"], Awaitable[T]], *, repeatable: bool
    ) -> T:
        """Try once more on a new session, unless that could repeat a write."""
        try:
            attempt = await self._session()
            try:
                return await self._send(attempt, send)
            except ConnectionFailure as fault:
                if not fault.broken or (fault.may_have_run and not repeatable):
                    raise
            return await self._send(await self._session(), send)
        except ConnectionFailure as fault:
            message = f"The MCP server {self.remote.name} failed. {fault}"
            raise McpError(message, may_have_run=fault.may_have_run) from None

    async def _send(self, attempt: _Attempt, send: Callable[["McpSession"], Awaitable[T]]) -> T:
        assert attempt.session
        attempt.calls += 1
        try:
            return await send(attempt.session)
        except ConnectionFailure as fault:
            if fault.broken:
                attempt.over.set()
            raise
        finally:
            attempt.calls -= 1
            if not attempt.calls and attempt.over.is_set():
                attempt.idle.set()

    async def _session(self) -> _Attempt:
        if self._closed:
            raise ConnectionFailure("Its settings have changed, or its agent has stopped.")
        attempt, seconds = self._open(), self.remote.connection.connect_timeout
        if not attempt.settled.is_set():
            await attempt.connecting.wait()
            with anyio.move_on_after(attempt.began + seconds - time.monotonic()):
                await attempt.settled.wait()
        if not attempt.settled.is_set():
            self._fail(ConnectionFailure(f"It has not answered in {seconds:g} s."))
        if attempt.over.is_set() or not attempt.session:
            raise ConnectionFailure(self.status.error or "The connection was lost.")
        return attempt

    def _open(self) -> _Attempt:
        if self._attempt is None or self._attempt.over.is_set():
            if self._retry:
                self._retry.cancel()
            if self.status.state == "idle":
                self.status = ConnectionStatus("connecting")
            self._attempt = _Attempt()
            _spawn(self._hold(self._attempt), self.remote.owner)
        return self._attempt

    async def _hold(self, attempt: _Attempt) -> None:
        try:
            with anyio.CancelScope() as scope:
                attempt.scope = scope
                if not self._closed:
                    await self._serve(attempt, scope)
            if not (attempt.session or self._closed):
                self._fail(ConnectionFailure("It does not answer."))
        except ConnectionFailure as fault:
            if not attempt.session:
                self._fail(fault)
        except Exception as error:
            self._log.exception("The MCP client failed")
            self._fail(ConnectionFailure(summarise(error)))
        finally:
            attempt.over.set()
            attempt.connecting.set()
            attempt.settled.set()
            if attempt is self._attempt and not self._closed:
                lasted = time.monotonic() - attempt.began > LONGEST_PAUSE_SECONDS
                self._failures = 0 if lasted and attempt.session else min(self._failures + 1, 10)
                pause = min(2**self._failures / 2, LONGEST_PAUSE_SECONDS)
                self._retry = asyncio.get_running_loop().call_later(pause, self._open)

    async def _serve(self, attempt: _Attempt, scope: anyio.CancelScope) -> None:
        # On a thread, because every other turn would stand still for the SDK's import.
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.session")
        attempt.began = time.monotonic()  # The import is not the server's slowness.
        attempt.connecting.set()
        session: McpSession = module.McpSession(self.remote)
        timeout = max(OPENING_SECONDS, self.remote.connection.connect_timeout)
        scope.deadline = anyio.current_time() + timeout
        async with session.opened(self._store, self._log, self._relist, attempt.over.set):
            self._set_listing(await session.list_tools(), session.protocol)
            scope.deadline = math.inf
            attempt.session = session
            attempt.settled.set()
            await attempt.over.wait()
            if attempt.calls:
                await attempt.idle.wait()
            scope.deadline = anyio.current_time() + CLOSING_SECONDS

    def _relist(self) -> None:
        async def relist() -> None:
            with suppress(McpError):
                await self._in_time(self._request(take, repeatable=True))

        async def take(session: "McpSession") -> None:
            self._set_listing(await session.list_tools(), session.protocol)

        self._listed_at = time.monotonic()
        _spawn(relist(), self.remote.owner)

    def _set_listing(self, listing: ToolListing, protocol: str) -> None:
        if self.status.error:
            self._log.info("The MCP server %s is connected.", self.remote.name)
        tools = listing.tools
        if not listing.whole:
            # The tools of the page that did not come are not known to have gone.
            known = {tool.name: tool for tool in (*self.listed, *tools)}
            tools = [known[name] for name in sorted(known)]
        self._set_listed(tools)
        warnings = (*listing.problems, *self.rules.warnings)
        if warnings != self.status.warnings:
            for warning in warnings:
                self._log.warning("%s: %s", self.remote.name, warning)
        self.status = ConnectionStatus(
            "connected", None, len(self.rules.allowed), protocol, warnings
        )
        self._listed_at = time.monotonic()

    def _fail(self, fault: ConnectionFailure) -> None:
        if str(fault) != self.status.error:
            self._log.warning("The MCP server %s is unavailable. %s", self.remote.name, fault)
        self.status = ConnectionStatus(
            "needs_sign_in" if fault.needs_sign_in else "failed", str(fault)
        )
        self._set_listed([])
        self._listed_at = math.inf

    def _set_listed(self, tools: list[McpTool]) -> None:
        if tools != self.listed:
            self.listed = tools
            self.rules = ToolRules(self.remote.name, self.remote.connection, tools)


async def wait_for_closed_connections() -> None:
    if _tasks:
        await asyncio.wait(_tasks, timeout=CLOSING_SECONDS)


def _spawn(work: Coroutine[Any, Any, None], agent: str) -> None:
    # An empty context, or its log lines would name the session that happened to start it.
    context = contextvars.Context()
    context.run(maskers.use, maskers.for_agent(agent))
    task = asyncio.create_task(work, context=context)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
