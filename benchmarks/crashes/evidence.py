"""All that a run leaves for the audit: what clients were told, what ran, and what is stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from benchmarks.crashes.model import Model
from benchmarks.log_rules import Event

Fault = tuple[str, str]  # Its kind, and what it concerns.


@dataclass(frozen=True)
class Probe:
    """A request that the server must refuse."""

    kind: str  # Of the fault, if it does not.
    about: str
    status: int


@dataclass
class CustomerSession:
    """What a customer knows of one session: only what the server acknowledged or streamed."""

    agent: str = "till"
    user: str = ""  # Empty if the customer writes with a token of the staff.
    session_id: str = ""
    token: str = ""
    accepted: list[str] = field(default_factory=list)
    with_upload: list[str] = field(default_factory=list)  # Those of `accepted` that had a file.
    decided: dict[str, str] = field(default_factory=dict)
    edited: dict[str, int] = field(default_factory=dict)  # The cents, by call.
    streamed: list[Event] = field(default_factory=list)
    answered: list[Event] = field(default_factory=list)  # By sends that asked for their stream.
    refused_at: list[float] = field(default_factory=list)  # For the budget.
    probes: list[Probe] = field(default_factory=list)
    error: str = ""
    stuck: bool = False


@dataclass(frozen=True)
class Kill:
    """It took effect between these two times, in seconds since the epoch."""

    sent: float
    done: float
    host_of: str  # An agent, or empty for the server.
    in_flight: bool  # Whether the process died with work under way.


@dataclass(frozen=True)
class Lifetime:
    """One server process. The CPU times include its hosts and other children."""

    started: float
    ready: float
    killed: float
    cpu_to_start: float
    cpu_in_all: float
    was_left_alone: bool  # Whether nothing was killed while it took its turns back.


@dataclass(frozen=True)
class Spend:
    """A row of the server's ledger of model calls."""

    session_id: str
    turn_id: str
    agent: str
    sender: str
    at: float
    usd: float
    input_tokens: int
    output_tokens: int
    cut_off: bool
    is_reserved: bool


@dataclass
class Evidence:
    sessions: list[CustomerSession]
    logs: dict[str, list[Event]]
    tool_runs: dict[str, list[str]]
    model: Model
    kills: list[Kill] = field(default_factory=list)  # In the order in which they were sent.
    spend: list[Spend] = field(default_factory=list)
    memory: list[tuple[str, str, str]] = field(default_factory=list)  # Agent, owner and key.
    listed: dict[str, list[str]] = field(default_factory=dict)  # The sessions that each user sees.
    downloads: dict[str, bytes | None] = field(default_factory=dict)  # By file, as its owner.
    server_errors: list[str] = field(default_factory=list)

    def logged_sessions(self) -> Iterator[tuple[CustomerSession, list[Event]]]:
        for session in self.sessions:
            if log := self.logs.get(session.session_id):
                yield session, log


def select(log: list[Event], kind: str) -> list[dict[str, Any]]:
    return [event["data"] for event in log if event["type"] == kind]


def actions_of(log: list[Event]) -> list[dict[str, Any]]:
    return [action for data in select(log, "actions.requested") for action in data["actions"]]


def files_of(log: list[Event]) -> list[dict[str, Any]]:
    """Every reference to a file."""
    listed = [data.get("attachments", ()) for data in select(log, "message.received")]
    listed += [data.get("files", ()) for data in select(log, "action.result")]
    return [*select(log, "file.created"), *(file for files in listed for file in files)]


def topics_of(log: list[Event]) -> dict[str, str]:
    """What the model knows each turn by."""
    return {
        event["turnId"]: event["data"].get("afterApproval", {}).get("callId", event["data"]["text"])
        for event in log
        if event["type"] == "message.received"
    }


def time_of(event: Event) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()
