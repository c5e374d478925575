"""Where a saved case keeps the files that its messages came with."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentserve.sdk.events import FileRef
from agentserve.sdk.files import plain_name


def fixture_path(file: FileRef) -> str:
    """A folder for each file lets it keep its name, which the model is told."""
    return f"fixtures/{plain_name(file.id)}/{plain_name(file.name)}"


def files_in(messages: Iterable[Mapping[str, Any]]) -> list[FileRef]:
    listed = (file for message in messages for file in message.get("attachments", ()))
    return [FileRef.model_validate(file) for file in listed]


def attachments_of(events: Iterable[Mapping[str, Any]], last_turn: str = "") -> list[FileRef]:
    """The files of the messages and answers, as far as those of this turn if one is named."""
    said = [each for each in events if each["type"] in ("message.received", "question.answered")]
    turns = list(dict.fromkeys(event["turnId"] for event in said))
    kept = set(turns[: turns.index(last_turn) + 1] if last_turn else turns)
    return files_in(event["data"] for event in said if event["turnId"] in kept)


def save_fixtures(root: Path, fixtures: Mapping[str, bytes]) -> None:
    """One that is there already came with an earlier case, and may have been edited since."""
    for name, data in fixtures.items():
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
