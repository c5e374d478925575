"""The manifest: what an agent's Python files declare, as plain data.

It comes from the agent's own code, so the server checks it as it would that code's settings.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from agentserve.agent_files.problems import Problem

DJANGO = "django"
"""The key and the kind under which a manifest lists the set-up of Django among the files."""

_DEFERRED = "deferred "


@dataclass(frozen=True)
class Function:
    """`ref` finds the function in the host, also after a restart."""

    ref: str
    name: str = ""


def deferred_function(name: str) -> Function:
    """A function that `ctx.defer` has named, as `MODULE:NAME`."""
    return Function(_DEFERRED + name, name.rpartition(":")[2])


def deferred_name(function: Function) -> str | None:
    return function.ref.removeprefix(_DEFERRED) if function.ref.startswith(_DEFERRED) else None


@dataclass
class SettingsEntry:
    """The fields that were set on an `Options`. Each function is listed with its path in them."""

    values: dict[str, Any]
    functions: list[tuple[list[str], Function]] = field(default_factory=list)
    entry: Literal["settings"] = "settings"


@dataclass
class AgentEntry:
    settings: SettingsEntry
    output_schema: dict[str, Any] | None
    entry: Literal["agent"] = "agent"


@dataclass
class InstructionsEntry:
    text: str
    entry: Literal["instructions"] = "instructions"


@dataclass
class ToolEntry:
    function: Function
    options: SettingsEntry
    description: str
    schema: dict[str, Any]
    is_script: bool
    is_async: bool
    line: int
    entry: Literal["tool"] = "tool"


@dataclass
class HookEntry:
    function: Function
    types: list[str]


@dataclass
class HooksEntry:
    hooks: dict[str, HookEntry]
    entry: Literal["hooks"] = "hooks"


@dataclass
class ScheduleEntry:
    function: Function
    cron: str
    timezone: str
    description: str
    timeout: float
    entry: Literal["schedule"] = "schedule"


@dataclass
class RouteEntry:
    function: Function
    method: str
    path: str
    description: str
    takes_context: bool
    body_required: bool
    body_schema: dict[str, Any] | None
    query_schema: dict[str, Any] | None
    param_schemas: dict[str, dict[str, Any]]


@dataclass
class AuthEntry:
    kind: str
    fields: dict[str, str | None]


@dataclass
class ListenerEntry:
    function: Function
    events: list[str]
    actions: list[str]


@dataclass
class ChannelEntry:
    """`settings` and `listeners` are those of a built-in kind, such as GitHub."""

    kind: str
    settings: dict[str, Any]
    timeout: float
    auth: AuthEntry | Function | None
    delivery_id: str | Function
    shared_state: list[str]
    routes: list[RouteEntry]
    handlers: list[HookEntry]
    starters: list[Function]
    stoppers: list[Function]
    listeners: list[ListenerEntry]
    entry: Literal["channel"] = "channel"


Entry = (
    SettingsEntry
    | AgentEntry
    | InstructionsEntry
    | ToolEntry
    | HooksEntry
    | ScheduleEntry
    | ChannelEntry
)


@dataclass
class FileManifest:
    """`entry` is None if the file has a fault. `folder` is its agent's, or its subagent's."""

    folder: str
    file: str
    kind: str
    entry: Annotated[Entry, Field(discriminator="entry")] | None
    problems: list[Problem]
    warnings: list[Problem]
    variables: list[str] = field(default_factory=list)
    """The environment variables that the imports up to this one have read."""


Manifest = dict[str, FileManifest]
"""By each file's path, in the order in which they are imported."""
