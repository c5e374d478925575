"""One entry of a log, and how a served one is read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentserve.sdk.events.values import DATA_TYPES, EventData, Wire


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a session's log."""

    index: int
    session_id: str
    turn_id: str | None
    at: datetime
    data: EventData

    @property
    def type(self) -> str:
        return self.data.type


class _Served(Wire):
    index: int
    type: str
    session_id: str
    turn_id: str | None
    at: datetime
    data: dict[str, Any]


# What stands in for the required fields that an end user is not sent.
_WITHHELD: dict[str, Any] = {
    **dict.fromkeys(("asOf", "costUsd", "input", "output", "reason")),
    **dict.fromkeys(("generation", "model", "answer", "by"), ""),
    **{"dryRun": False, "position": 0, "durationMs": 0, "usage": {}},
}


def parse_event(record: Any) -> Event | None:
    """Read an event as the API serves it. None if it is hidden, or of a type that is unknown."""
    if isinstance(record, dict) and record.get("type") == "hidden":
        return None
    served = _Served.model_validate(record)
    if served.type not in DATA_TYPES:
        return None
    fields = _WITHHELD | served.data
    if isinstance(actions := fields.get("actions"), list):
        fields["actions"] = [_WITHHELD | each if type(each) is dict else each for each in actions]
    data = DATA_TYPES[served.type].model_validate(fields)
    return Event(served.index, served.session_id, served.turn_id, served.at, data)
