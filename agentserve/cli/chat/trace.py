"""Reads events from the wire or from a saved trace, and saves them."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from agentserve.cli.terminal import CliError, as_json
from agentserve.sdk.events import Event, parse_event
from agentserve.text.text_files import NotTextError, decode_text

_NEXT_VALUE = re.compile(r"\S")


def parse(record: Any, where: str = "The server's answer") -> Event | None:
    """The typed event, or None for a type that this release does not know."""
    try:
        return parse_event(record)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "value"
        raise CliError(f"{where} is not an event. {field}: {first['msg']}.") from None


def save(state: Path, session_id: str, records: list[Any]) -> Path:
    """Write a session's events as NDJSON that only their owner can read."""
    from agentserve.state import make_folder

    path = state / "traces" / f"{quote(session_id, safe='')}.ndjson"
    make_folder(state)
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.writelines(f"{as_json(record)}\n" for record in records)
    return Path(draft.name).replace(path)


def read(content: bytes, name: str) -> list[Event]:
    """Read NDJSON, a JSON array or `/events?format=json`, compact or indented."""
    try:
        text = decode_text(content)
        records = list(_records(text, name))
    except json.JSONDecodeError as error:
        raise CliError(f"{name}, line {error.lineno}, is not JSON: {error.msg}.") from None
    except NotTextError as error:
        raise CliError(error.about(name)) from None
    except (ValueError, RecursionError) as error:
        raise CliError(f"{name} is not a trace: {error}") from None
    events = []
    previous = None
    for where, record in records:
        if event := parse(record, where):
            events.append(event)
        index = int(record["index"])
        if previous is not None and index != previous + 1:
            raise CliError(
                f"{where} has index {index} after {previous}. "
                "A trace is one session's events, in order, with none missing."
            )
        previous = index
    if not events:
        raise CliError(f"{name} has no events.")
    return events


def _records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        value, end = decoder.raw_decode(text, start)
        listed = value.get("events") if isinstance(value, dict) else value
        if isinstance(listed, list):
            yield from ((f"{name}, item {n},", item) for n, item in enumerate(listed, 1))
        else:
            yield f"{name}, line {line},", value
