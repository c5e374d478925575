"""A stored event, and how a session's events are read."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from agentserve.sdk.events import DATA_TYPES, Event, EventData
from agentserve.web import sql


class Record(NamedTuple):
    """An event as its row has it."""

    session_id: str
    index: int  # type: ignore[assignment]
    type: str
    turn_id: str
    at: datetime
    data: str
    private: str = ""

    def parse(self) -> EventData | None:
        """Return the typed data, or None for a type that a newer release wrote."""
        shape = DATA_TYPES.get(self.type)
        # pydantic writes deeper JSON than it reads, and one unreadable event would end a session.
        return shape.model_validate(json.loads(self.data)) if shape else None

    def parse_private(self) -> dict[str, Any]:
        return json.loads(self.private) if self.private else {}

    def memory(self) -> int:
        """Return the bytes that its text takes: up to four a character, if one is an emoji."""
        return sys.getsizeof(self.data) + sys.getsizeof(self.private)

    def line(self) -> str:
        turn = f'"{self.turn_id}"' if self.turn_id else "null"
        return (
            f'{{"index":{self.index},"type":"{self.type}","sessionId":"{self.session_id}",'
            f'"turnId":{turn},"at":"{timestamp(self.at)}","data":{self.data}}}'
        )


def as_events(records: Iterable[Record]) -> Iterator[Event]:
    """Parse records, leaving out the types that a newer release wrote."""
    for record in records:
        if data := record.parse():
            yield Event(record.index, record.session_id, record.turn_id or None, record.at, data)


def encode(data: EventData) -> str:
    text = data.model_dump_json()
    if text.isascii():
        return text
    # Many line readers also break at these three.
    return text.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")


@lru_cache(maxsize=16)  # Events that were appended together share their time.
def timestamp(at: datetime) -> str:
    return at.isoformat(timespec="milliseconds")[:23] + "Z"


def read_records(
    session_id: str,
    start: int = 0,
    end: int = 2**31 - 1,
    *,
    private: bool = True,
    turn_id: str = "",
) -> list[Record]:
    columns = 'session_id, "index", type, turn_uid, at, data' + (", private" if private else "")
    of_turn = "AND turn_uid = %s" if turn_id else ""
    rows = sql.query(
        f"SELECT {columns} FROM agent_sessions_event "
        f'WHERE session_id = %s AND "index" >= %s AND "index" < %s {of_turn} ORDER BY "index"',
        *(session_id, start, end, *filter(None, [turn_id])),
    )
    return list(map(_record, rows))


def read_ranges(indexes: Mapping[str, range]) -> dict[str, list[Record]]:
    """Read some events of each of many sessions, less their private part. It needs PostgreSQL."""
    ranges = indexes.values()
    rows = sql.query(
        "SELECT e.* FROM unnest(%s::text[], %s::int[], %s::int[]) AS w(id, start, stop), "
        'LATERAL (SELECT session_id, "index", type, turn_uid, at, data '
        'FROM agent_sessions_event WHERE session_id = w.id AND "index" >= w.start '
        'AND "index" < w.stop ORDER BY "index") AS e ORDER BY e."index"',
        *(list(indexes), [each.start for each in ranges], [each.stop for each in ranges]),
    )
    found: dict[str, list[Record]] = {}
    for record in map(_record, rows):
        found.setdefault(record.session_id, []).append(record)
    return found


def _record(row: tuple[Any, ...]) -> Record:
    return Record(*row[:4], row[4].replace(tzinfo=UTC), *row[5:])  # type: ignore[call-arg]
