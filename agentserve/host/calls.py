"""What the server asks of a host."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from agentserve.host.file_transfer import FileInSlot
from agentserve.host.manifest import FileManifest, Function
from agentserve.host.wire import Message
from agentserve.sdk.approvals import Approved
from agentserve.sdk.channels.context import DeliveryInfo
from agentserve.sdk.channels.route_input import Blob, Part, RouteInput
from agentserve.sdk.context import SessionInfo
from agentserve.sdk.events import ActionStatus
from agentserve.sdk.experiments import NewSession
from agentserve.sdk.validation.output import CheckedAnswer

SecretValues = dict[str, str | None]
"""Each declared name, with None where it has no value."""


@dataclass
class RequestArgument:
    method: str
    path: str
    headers: dict[str, str]
    query: dict[str, str]
    query_string: str
    params: dict[str, str]
    body: Blob
    raw_body: Blob
    """Empty unless it differs from `body`."""
    loopback: bool
    secrets: SecretValues
    max_json_values: int
    argument: Literal["request"] = "request"


@dataclass
class EventArgument:
    record: dict[str, Any]
    argument: Literal["event"] = "event"


@dataclass
class GitHubEventArgument:
    name: str
    payload: dict[str, Any]
    argument: Literal["github_event"] = "github_event"


@dataclass
class SampleArgument:
    fields: dict[str, Any]
    events: list[EventArgument]
    argument: Literal["sample"] = "sample"


@dataclass
class NewSessionArgument:
    session: NewSession
    argument: Literal["new_session"] = "new_session"


@dataclass
class JsonArgument:
    value: Any
    argument: Literal["json"] = "json"


@dataclass
class ToolInput:
    """The host keeps the arguments under `ticket`, so that those which were checked are run."""

    tool: Function
    ticket: int
    input: Any
    shown: Any


@dataclass
class ToolInputArgument:
    """A call's validated arguments, which keep their types by staying in the host."""

    call: ToolInput
    argument: Literal["tool_input"] = "tool_input"


@dataclass
class ChannelPart:
    """What a channel's context has beyond a tool's."""

    delivery: DeliveryInfo
    principal: str
    channel_id: str
    notes: dict[str, Any]
    request: RequestArgument | None
    is_schedule: bool
    github_event: GitHubEventArgument | None


@dataclass
class GitHubScope:
    """What `ctx.github` shows of itself. The server enforces its own copy."""

    repository: str | None
    permissions: dict[str, str]


@dataclass
class ParentSpan:
    trace_id: int
    span_id: int
    sampled: bool


@dataclass
class ContextArgument:
    call_id: str
    session: SessionInfo
    state: dict[str, Any]
    workspace: Path | None
    secrets: SecretValues
    egress_domains: list[str] | None
    log: str
    channel: ChannelPart | None = None
    github: GitHubScope | None = None
    span: ParentSpan | None = None
    approval: Approved | None = None
    argument: Literal["context"] = "context"


Argument = Annotated[
    ContextArgument
    | RequestArgument
    | EventArgument
    | GitHubEventArgument
    | SampleArgument
    | NewSessionArgument
    | ToolInputArgument
    | JsonArgument,
    Field(discriminator="argument"),
]


@dataclass
class Start(Message[None]):
    """The first call. `files` are the agent's source as the server has read it."""

    slug: str
    root: Path
    files: dict[str, Blob]


@dataclass
class SetUpBreakpoints(Message[None]):
    """`terminal` is the socket that a debugger connects to, if the server has one."""

    slug: str
    terminal: str | None


@dataclass
class ChangeSecrets(Message[None]):
    """For the contexts that last, such as that of `on_start`."""

    secrets: SecretValues


@dataclass
class ReadFile(Message[FileManifest]):
    folder: str
    file: str
    kind: str


@dataclass
class SetUpDjango(Message[FileManifest]):
    """`project` has the fields of a `Django`, and `file` the agent's settings."""

    file: str
    project: dict[str, Any]
    secrets: dict[str, str] = field(repr=False)


@dataclass
class FindImport(Message[str]):
    """Asks for the file and line of the agent's at which an import is, if any."""


@dataclass
class CheckedInput:
    input: Any
    to_show: Any
    script_arguments: dict[str, Any]


@dataclass
class CheckInput(Message[CheckedInput]):
    call: ToolInput
    show: bool


@dataclass
class NeedsApproval(Message[bool]):
    call: ToolInput


@dataclass
class StubResult(Message[Any]):
    call: ToolInput


@dataclass
class ToolOutcome:
    status: ActionStatus
    output: Any
    files: list[FileInSlot] = field(default_factory=list)


@dataclass
class RunTool(Message[ToolOutcome]):
    call: ToolInput
    ctx: ContextArgument
    max_output: int


@dataclass
class CheckAnswer(Message[CheckedAnswer]):
    file: str
    text: str


@dataclass
class Returned:
    """`headers_read` and `query_read` are the names that the function read of its request."""

    value: Any
    headers_read: list[str] = field(default_factory=list)
    query_read: list[str] = field(default_factory=list)


@dataclass
class CallFunction(Message[Returned]):
    function: Function
    arguments: list[Argument]
    keywords: dict[str, Any]


@dataclass
class RouteAnswer:
    """With no `status`, the route returned `json` alone, and not a `Response`."""

    json: Any = None
    content: Part | None = None
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class RunRoute(Message[RouteAnswer | None]):
    function: Function
    ctx: ContextArgument | None
    input: RouteInput
