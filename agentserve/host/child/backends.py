"""The parts of `ctx` that call back to the server."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, Protocol, TypeVar, Unpack

from pydantic_core import to_jsonable_python

from agentserve.harness.calls.result_files import join_files
from agentserve.harness.calls.results import to_json
from agentserve.harness.calls.threads import AuthorCall
from agentserve.host import callbacks
from agentserve.host.file_transfer import fetch_file, send_files
from agentserve.host.wire import Message
from agentserve.sdk.channels.context import SendOptions, TurnHandle, TurnResult
from agentserve.sdk.channels.exceptions import GiveUp
from agentserve.sdk.context import SessionInfo
from agentserve.sdk.context_parts.kv import KeyValues, checked_key, stored_form
from agentserve.sdk.context_parts.mcp import Mcp, McpResult, McpTool
from agentserve.sdk.context_parts.reminders import Reminder, ReminderRequest
from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.text.sanitize import clean

R = TypeVar("R")


class Ask(Protocol):
    """Sends a callback within one call of the server's."""

    def __call__(self, message: Message[R], /) -> Awaitable[R]: ...


class HostKeyValues(KeyValues):
    """The server chooses the owner, so a call reaches only its own sender's values."""

    def __init__(self, ask: Ask, *, shared: bool = False) -> None:
        self._ask, self._shared = ask, shared

    @property
    def shared(self) -> KeyValues:
        return HostKeyValues(self._ask, shared=True)

    async def get(self, key: str, default: Any = None) -> Any:
        value = await self._use("get", key=checked_key(key))
        return default if value is None else value

    async def set(self, key: str, value: Any) -> None:
        await self._use("set", key=checked_key(key), value=stored_form(value))

    async def delete(self, key: str) -> bool:
        return bool(await self._use("delete", key=checked_key(key)))

    async def compare_and_set(self, key: str, expected: Any, value: Any) -> bool:
        values = {"expected": stored_form(expected), "value": stored_form(value)}
        return bool(await self._use("compare_and_set", key=checked_key(key), **values))

    async def list(
        self, prefix: str = "", *, after: str = "", limit: int | None = None
    ) -> dict[str, Any]:
        prefix, after = prefix and checked_key(prefix), after and checked_key(after)
        return dict(await self._use("list", prefix=prefix, after=after, limit=limit))

    async def _use(self, method: Any, **arguments: Any) -> Any:
        return await self._ask(callbacks.UseKeyValues(method, self._shared, arguments))


class HostMcp(Mcp):
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def tools(self, connection: str) -> list[McpTool]:
        return await self._ask(callbacks.ListMcpTools(connection))

    async def call(
        self, connection: str, tool: str, input: Mapping[str, Any] | None = None
    ) -> McpResult:
        return await self._ask(callbacks.CallMcpTool(connection, tool, to_json(dict(input or {}))))

    async def read(self, connection: str, uri: str) -> McpResult:
        return await self._ask(callbacks.ReadMcpResource(connection, uri))


class HostReminders:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def add(self, session_id: str | None, request: ReminderRequest) -> Reminder:
        return await self._ask(callbacks.AddReminder(session_id, request))

    async def pending(self, session_id: str | None) -> list[Reminder]:
        return await self._ask(callbacks.ListReminders(session_id))

    async def cancel(self, session_id: str | None, reminder_id: str) -> bool:
        return await self._ask(callbacks.CancelReminder(session_id, reminder_id))


class HostFiles:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def refs(self) -> list[FileRef]:
        return await self._ask(callbacks.ListFiles())

    async def load(self, file_id: str) -> File:
        return await fetch_file(self._ask, await self._ask(callbacks.LoadFile(file_id)))


class HostSlack:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def post(
        self, channel: str, text: str, thread: str | None, via: str | None
    ) -> str | None:
        return await self._ask(callbacks.PostInSlack(channel, text, thread, via))

    async def start(self, channel: str, heading: str, message: str, via: str | None) -> str | None:
        return await self._ask(callbacks.StartSlackThread(channel, heading, message, via))


class HostCheckout:
    def __init__(self, ask: Ask, found: callbacks.FoundCheckout) -> None:
        self._ask = ask
        self.name, self.url, self.ref, self.path = found.name, found.url, found.ref, found.path

    @classmethod
    async def find(cls, ask: Ask, name: str | None) -> "HostCheckout":
        return cls(ask, await ask(callbacks.FindCheckout(name)))

    async def diff(self) -> str:
        return await self._ask(callbacks.DiffCheckout(self.name))

    async def push(
        self,
        message: str,
        *,
        branch: str | None = None,
        author: str | None = None,
        exactly: str | None = None,
    ) -> str | None:
        return await self._ask(callbacks.PushCheckout(self.name, message, branch, author, exactly))

    async def update(self) -> str:
        return await self._ask(callbacks.UpdateCheckout(self.name))


PARTS: dict[str, Callable[[Ask], object]] = {
    "reminders": HostReminders,
    "files": HostFiles,
    "slack": HostSlack,
    "shell": lambda ask: lambda *given: ask(callbacks.RunCommand(*given)),
    "checkout": lambda ask: partial(HostCheckout.find, ask),
}


class HostChannel:
    """What `ChannelContext` adds to a tool's context."""

    def __init__(
        self, ask: Ask, notes: dict[str, Any], name_of: Callable[[Callable[..., Any]], str]
    ) -> None:
        self._ask, self.notes, self._name_of = ask, notes, name_of

    async def send(self, message: str, **options: Unpack[SendOptions]) -> TurnHandle:
        files = options.pop("attachments", None) or []
        if not (isinstance(files, list | tuple) and all(isinstance(f, File) for f in files)):
            raise GiveUp("ctx.send: attachments must be a list of agentserve.File.")
        given = {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in options.items()
        }
        try:
            given = to_jsonable_python(clean(given))
        except ValueError as error:
            raise GiveUp(f"ctx.send: state must be JSON, like every option. {error}") from None
        sent = await self._ask(callbacks.Send(message, given, await send_files(self._ask, files)))

        async def watch(seconds: float | None) -> TurnResult:
            return await self._ask(callbacks.WaitForTurn(sent.turn_id, seconds))

        return TurnHandle(**asdict(sent), _watch=watch)

    async def find(self, key: str) -> SessionInfo | None:
        return await self._ask(callbacks.FindSession(key))

    async def call_tool(self, name: str, input: Mapping[str, Any]) -> Any:
        done = await self._ask(callbacks.CallTool(name, to_json(dict(input))))
        return join_files(done.output, [await fetch_file(self._ask, each) for each in done.files])

    async def defer(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        name = self._name_of(function)
        try:
            inspect.signature(function).bind("ctx", **arguments)
            plain = json.loads(json.dumps(arguments, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise GiveUp(f"ctx.defer({function.__name__}, ...): {error}.") from None
        await self._ask(callbacks.Defer(name, plain))

    async def note(self, name: str, value: Any) -> None:
        self.notes[name] = await self._ask(callbacks.Note(name, to_json(value)))

    async def once(self, name: str, function: Callable[[], Any]) -> Any:
        if name not in self.notes:
            call = AuthorCall(function)
            try:
                value = await call.run()
            finally:
                await call.thread_ended()  # Or a retry could run beside it.
            await self.note(name, value)
        return self.notes[name]
