"""One protocol session with an MCP server. Every failure is a `ConnectionFailure`."""

import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthStore
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from agentserve.harness.mcp_client.http import StatusError, TokenMasker, http_transport
from agentserve.harness.mcp_client.remote import ConnectionFailure, ServerConfig, ToolListing
from agentserve.harness.mcp_client.repairs import Repairs
from agentserve.harness.mcp_client.results import result_of
from agentserve.harness.mcp_client.stdio import stdio_transport
from agentserve.masking.maskers import mask
from agentserve.sdk.context_parts.mcp import McpResult, McpTool
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean, finite_schema

MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_PROBLEMS = 20

_IDENTITY = types.Implementation(name="agentserve", version=version("django-agentserve"))
_NOT_RUN = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


class McpSession:
    def __init__(self, remote: ServerConfig) -> None:
        self._remote = remote
        self._tokens = TokenMasker()
        self._repairs = Repairs()
        self._last_words: deque[str] = deque(maxlen=3)

    @asynccontextmanager
    async def opened(
        self,
        store: OAuthStore,
        log: logging.Logger,
        on_change: Callable[[], None],
        on_exit: Callable[[], None],
    ) -> AsyncIterator[None]:
        """The SDK's cancel scopes need the task that enters this to leave it too."""

        async def notice(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                on_change()

        with self._explained():
            self._client = Client(
                http_transport(self._remote, store, self._tokens)
                if self._remote.connection.url
                else stdio_transport(self._remote, log, self._last_words, on_exit),
                client_info=_IDENTITY,
                message_handler=notice,
                middleware=[self._repairs],
                cache=None,
                # A write that ran must not be reported as failed over the shape of its result.
                validate_tool_results=False,
            )
            async with self._client:
                yield

    @property
    def protocol(self) -> str:
        return self._client.protocol_version

    async def list_tools(self) -> ToolListing:
        """A tool or a later page that is at fault costs only itself."""
        if self._client.server_capabilities.tools is None:
            return ToolListing([], [])
        found: dict[str, McpTool] = {}
        problems: list[str] = []
        cursors: list[str | None] = [None]
        whole = False
        while not whole:
            try:
                if len(found) > MAX_TOOLS or len(cursors) > MAX_PAGES:
                    raise ConnectionFailure(
                        f"The limit is {MAX_TOOLS:,} tools and {MAX_PAGES:,} pages."
                    )
                if cursors.count(cursors[-1]) > 1:
                    raise ConnectionFailure("It gave the same cursor twice.")
                page = await self._page(cursors[-1])
            except ConnectionFailure as fault:
                if len(cursors) == 1:
                    raise
                problems.append(f"Page {len(cursors)} of its tools is missing. {fault}")
                break
            found |= {tool.name: _tool(tool) for tool in page.tools}
            problems += self._repairs.left_out
            cursors.append(page.next_cursor)
            whole = page.next_cursor is None  # An empty cursor is not the end.
        said = [mask(clean(problem)) for problem in dict.fromkeys(problems)]
        return ToolListing([found[name] for name in sorted(found)], said[-MAX_PROBLEMS:], whole)

    async def _page(self, cursor: str | None) -> types.ListToolsResult:
        seconds = None if cursor is None else self._remote.connection.connect_timeout
        with anyio.move_on_after(seconds), self._explained():
            return await self._client.list_tools(cursor=cursor)
        raise ConnectionFailure(f"It has not answered in {seconds:g} s.")

    async def call(
        self, tool: str, input: dict[str, Any], on_progress: Callable[[str], Awaitable[None]] | None
    ) -> tuple[McpResult, bool]:
        """Return the result, and whether it is the tool's own report of a failure."""

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            if on_progress:
                figures = f"{progress:g} of {total:g}" if total else f"{progress:g}"
                await on_progress(self._tokens.mask(message or figures))

        with self._explained():
            answer = await self._client.call_tool(tool, input, progress_callback=progress)
        data = self._tokens.mask(answer.structured_content)
        return result_of(self._blocks(answer, "content"), data), answer.is_error

    async def read(self, uri: str) -> McpResult:
        with self._explained():
            answer = await self._client.read_resource(uri)
        parts = self._blocks(answer, "contents")
        return result_of([{"type": "resource", "resource": part} for part in parts], None)

    def _blocks(self, answer: types.Result, field: str) -> list[dict[str, Any]]:
        whole = answer.model_dump(mode="json", by_alias=True, exclude_none=True, include={field})
        return self._tokens.mask(list(whole[field]))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as raised:
            error: BaseException = raised
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            fault = error if isinstance(error, ConnectionFailure) else self._fault(error)
            fault.args = (mask(self._tokens.mask(clean(str(fault))))[:1000],)
            raise fault from None

    def _fault(self, error: BaseException) -> ConnectionFailure:
        if isinstance(error, AuthorizationRequiredError):
            if error.challenge and error.challenge.insufficient_scope:
                return ConnectionFailure(
                    "It needs more scopes. Add them to the connection, and sign in again."
                )
            fix = f"Press Connect in the admin, or run `agentserve mcp oauth {self._remote.name}`."
            return ConnectionFailure(f"It needs a sign-in. {fix}", broken=True, needs_sign_in=True)
        if isinstance(error, OAuthError):
            return ConnectionFailure(f"OAuth failed: {error}")
        if isinstance(error, SessionNotFoundError):
            return ConnectionFailure("It has forgotten the session.", broken=True)
        if isinstance(error, ConnectionClosedError):
            return self._closed(error.__cause__)
        if isinstance(error, MCPError):
            return ConnectionFailure(
                f"It answered: {error}", may_have_run=error.code not in _NOT_RUN
            )
        return ConnectionFailure(summarise(error), may_have_run=True)

    def _closed(self, cause: BaseException | None) -> ConnectionFailure:
        if isinstance(cause, StatusError):
            fix = " Check its credentials, or turn OAuth on." if cause.status in (401, 403) else ""
            message = f"It answered HTTP {cause.status}.{fix} {cause}".strip()
            return ConnectionFailure(
                message, may_have_run=cause.status >= 500, broken=cause.status != 429
            )
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"{self._remote.connection.place} cannot be reached. {summarise(cause)}"
            # A GET tries to resume a call that has begun.
            return ConnectionFailure(
                message, may_have_run=cause.request.method != "POST", broken=True
            )
        if self._remote.connection.url:
            return ConnectionFailure("The connection was lost.", may_have_run=True, broken=True)
        last = f" Its last lines: {' | '.join(self._last_words)}" if self._last_words else ""
        return ConnectionFailure(f"Its process ended.{last}", may_have_run=True, broken=True)


def _tool(tool: types.Tool) -> McpTool:
    return McpTool(
        name=tool.name,
        description=mask(clean(tool.description or tool.title or "")),
        schema=mask(clean(finite_schema(tool.input_schema))),
        read_only=bool(tool.annotations and tool.annotations.read_only_hint),
        destructive=bool(tool.annotations and tool.annotations.destructive_hint),
    )
