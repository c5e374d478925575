"""What a host asks of the server. Each callback is valid only within the call that it is for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from agentserve.host.file_transfer import FileInSlot
from agentserve.host.wire import Message
from agentserve.sdk.channels.context import TurnResult
from agentserve.sdk.context import SessionInfo
from agentserve.sdk.context_parts.mcp import McpResult, McpTool
from agentserve.sdk.context_parts.reminders import Reminder, ReminderRequest
from agentserve.sdk.context_parts.shell import CommandResult
from agentserve.sdk.events import FileRef


@dataclass
class Logged(Message[None]):
    logger: str
    level: int
    message: str
    traceback: str
    stack: str
    extra: dict[str, Any]


@dataclass
class Printed(Message[None]):
    stream: Literal["stdout", "stderr"]
    text: str
    flush: bool


# A number that the exporter cannot encode would lose the other spans of its batch.
_Bits64 = Annotated[int, Field(ge=0, lt=2**64)]
_Bits128 = Annotated[int, Field(ge=0, lt=2**128)]


@dataclass
class SpanEnded(Message[None]):
    """A span that a tool has started through OpenTelemetry's API. Times are in nanoseconds."""

    name: str
    trace_id: _Bits128
    span_id: _Bits64
    parent_id: _Bits64 | None
    kind: Literal["INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]
    start: _Bits64
    end: _Bits64
    status: Literal["UNSET", "OK", "ERROR"]
    description: str | None
    attributes: dict[str, Any]
    events: list[tuple[str, _Bits64, dict[str, Any]]]
    links: list[tuple[_Bits128, _Bits64, dict[str, Any]]]
    scope: tuple[str, str | None, str | None]
    """The tracer's name, version and schema URL."""


@dataclass
class Progress(Message[None]):
    text: str


@dataclass
class UseKeyValues(Message[Any]):
    method: Literal["get", "set", "delete", "compare_and_set", "list"]
    shared: bool
    arguments: dict[str, Any]


@dataclass
class ListMcpTools(Message[list[McpTool]]):
    connection: str


@dataclass
class CallMcpTool(Message[McpResult]):
    connection: str
    tool: str
    input: dict[str, Any]


@dataclass
class ReadMcpResource(Message[McpResult]):
    connection: str
    uri: str


@dataclass
class AddReminder(Message[Reminder]):
    session_id: str | None
    request: ReminderRequest


@dataclass
class ListReminders(Message[list[Reminder]]):
    session_id: str | None


@dataclass
class CancelReminder(Message[bool]):
    session_id: str | None
    reminder_id: str


@dataclass
class ListFiles(Message[list[FileRef]]):
    pass


@dataclass
class LoadFile(Message[FileInSlot]):
    file_id: str


@dataclass
class PostInSlack(Message[str | None]):
    channel: str
    text: str
    thread: str | None
    via: str | None


@dataclass
class StartSlackThread(Message[str | None]):
    channel: str
    heading: str
    message: str
    via: str | None


# The others, such as `get` and `list`, are made of these.
GitHubMethod = Literal[
    "request",
    "graphql",
    "login",
    "token",
    "repository_of",
    "comment",
    "review",
    "set_status",
    "set_check",
]


@dataclass
class UseGitHub(Message[Any]):
    """With no `repository`, it is the session's."""

    repository: str | None
    method: GitHubMethod
    arguments: list[Any]
    keywords: dict[str, Any]


@dataclass
class RunCommand(Message[CommandResult]):
    command: str
    input: str
    seconds: float | None
    writes: bool


@dataclass
class FoundCheckout:
    name: str
    url: str
    ref: str | None
    path: Path


@dataclass
class FindCheckout(Message[FoundCheckout]):
    name: str | None


@dataclass
class DiffCheckout(Message[str]):
    name: str


@dataclass
class PushCheckout(Message[str | None]):
    name: str
    message: str
    branch: str | None
    author: str | None
    exactly: str | None


@dataclass
class UpdateCheckout(Message[str]):
    name: str


@dataclass
class SentTurn:
    session_id: str
    turn_id: str
    start_index: int
    url: str
    created: bool
    waiting_for: str | None


@dataclass
class Send(Message[SentTurn]):
    message: Any
    options: dict[str, Any]
    attachments: list[FileInSlot]


@dataclass
class WaitForTurn(Message[TurnResult]):
    turn_id: str
    timeout: float | None


@dataclass
class FindSession(Message[SessionInfo | None]):
    key: Any


@dataclass
class ToolResult:
    output: Any
    files: list[FileInSlot]


@dataclass
class CallTool(Message[ToolResult]):
    name: str
    input: dict[str, Any]


@dataclass
class Defer(Message[None]):
    name: str
    arguments: dict[str, Any]


@dataclass
class Note(Message[Any]):
    """The answer is the value as it was stored."""

    name: str
    value: Any
