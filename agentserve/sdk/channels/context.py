"""The `ctx` of a channel's route, an event handler, a hook or deferred work."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, Unpack

from agentserve.sdk.channels.requests import Request
from agentserve.sdk.cloud import Cloud
from agentserve.sdk.context import Context, SessionInfo, SyncContext
from agentserve.sdk.files import File
from agentserve.sdk.sync_bridge import Wait, blocking

WhenBusy = Literal["queue", "coalesce", "interrupt"]


class SendOptions(TypedDict, total=False):
    attachments: Sequence[File] | None
    key: str | None
    session_id: str | None
    state: Mapping[str, Any] | None
    title: str | None
    principal: str | None
    workspace_files: Mapping[str, str] | None
    workspace_dir: str | Path | None
    cloud: Cloud | Mapping[str, Any] | None
    idempotency_key: str | None
    when_busy: WhenBusy | None
    answers: bool | None
    task: bool


@dataclass(frozen=True)
class DeliveryInfo:
    """`id` stays the same over retries, so it serves as an idempotency key elsewhere."""

    id: str
    name: str = ""
    attempt: int = 1
    payload: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class TurnResult:
    """How a turn ended, or that it waits for a person."""

    status: Literal["completed", "failed", "waiting"]
    text: str = ""
    output: Any = None
    error: str | None = None
    waiting_for: str | None = None


@dataclass(frozen=True)
class _Committed:
    session_id: str
    turn_id: str
    start_index: int
    url: str
    created: bool
    waiting_for: str | None
    """Set if the message waits behind an open approval or question."""
    _watch: Callable[[float | None], Coroutine[Any, Any, TurnResult]] = field(repr=False)

    @property
    def notice(self) -> str | None:
        """What to tell a sender whose message has to wait for a person."""
        if self.waiting_for is None:
            return None
        what = "An approval" if self.waiting_for == "approval" else "A question"
        return f"{what} is pending, and this message waits behind it. Answer it at {self.url}"


class TurnHandle(_Committed):
    """A message that has been committed."""

    async def wait(self, timeout: float | None = None) -> TurnResult:  # noqa: ASYNC109
        """Wait until the turn ends or needs a person. After a TimeoutError it still goes on."""
        return await self._watch(timeout)


@dataclass(frozen=True)
class SyncTurnHandle(_Committed):
    _wait: Wait = field(repr=False)

    def wait(self, timeout: float | None = None) -> TurnResult:
        return self._wait(lambda: self._watch(timeout))


class ChannelBackend(Protocol):
    """The server's side of a channel's context."""

    @property
    def notes(self) -> Mapping[str, Any]: ...
    def send(self, message: str, **options: Unpack[SendOptions]) -> Awaitable[TurnHandle]: ...
    def find(self, key: str) -> Awaitable[SessionInfo | None]: ...
    def call_tool(self, name: str, input: Mapping[str, Any]) -> Awaitable[Any]: ...
    def defer(self, function: Any, /, arguments: dict[str, Any]) -> Awaitable[None]:
        """The server is given the function's name, since only the agent's host has the function."""

    def note(self, name: str, value: Any) -> Awaitable[None]: ...
    def once(self, name: str, function: Callable[[], Any]) -> Awaitable[Any]: ...


class ChannelContext(Context):
    """A tool's context, with the means to start turns. A test may pass a `host` of its own."""

    def __init__(
        self,
        *,
        host: ChannelBackend | None = None,
        request: Request | None = None,
        delivery: DeliveryInfo | None = None,
        principal: str = "anonymous",
        channel_id: str = "",
        **context: Any,
    ) -> None:
        super().__init__(**context)
        self.delivery = delivery or DeliveryInfo(self.call_id)
        self.request, self.principal, self.channel_id = request, principal, channel_id
        self._given_host = host

    @property
    def _host(self) -> ChannelBackend:
        if self._given_host is None:
            raise RuntimeError("This needs a server. In a test, pass ChannelContext(host=...).")
        return self._given_host

    @property
    def sync(self) -> "SyncChannelContext":
        return SyncChannelContext(self)

    @property
    def notes(self) -> Mapping[str, Any]:
        """What this delivery has noted, in earlier attempts too."""
        return self._host.notes

    async def send(self, message: str, **options: Unpack[SendOptions]) -> TurnHandle:
        """Commit a turn. Equal keys share a session, and with no key the session is new."""
        return await self._host.send(message, **options)

    async def find(self, key: str) -> SessionInfo | None:
        """Return this channel's session for a key, if there is one."""
        return await self._host.find(key)

    async def call_tool(self, name: str, input: Mapping[str, Any] | None = None) -> Any:
        """Run a tool with no model and return its result. Raises ToolError if it fails."""
        return await self._host.call_tool(name, input or {})

    async def defer(self, function: Callable[..., Any], /, **arguments: Any) -> None:
        """Have `function(ctx, **arguments)` run soon, at least once, through restarts."""
        await self._host.defer(function, arguments)

    async def note(self, name: str, value: Any) -> None:
        """Store a JSON value with this delivery, for its next attempt and for the log."""
        await self._host.note(name, value)

    async def once(self, name: str, function: Callable[[], Any]) -> Any:
        """Call a function and note its result, unless an earlier attempt has noted one."""
        return await self._host.once(name, function)


class SyncChannelContext(SyncContext):
    _wrapped: ChannelContext

    find = blocking(ChannelContext.find)
    call_tool = blocking(ChannelContext.call_tool)
    defer = blocking(ChannelContext.defer)
    note = blocking(ChannelContext.note)

    def send(self, message: str, **options: Unpack[SendOptions]) -> SyncTurnHandle:
        sent = self._wait(lambda: self._wrapped.send(message, **options))
        values = {each.name: getattr(sent, each.name) for each in fields(sent)}
        return SyncTurnHandle(**values, _wait=self._wait)

    def once(self, name: str, function: Callable[[], Any]) -> Any:
        # On this thread: waiting for a second one could use the pool up.
        if name not in self._wrapped.notes:
            self.note(name, function())
        return self._wrapped.notes[name]
