"""Takes images and PDFs out of messages, and leaves the model a PDF's text or a note instead."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from agentserve.providers.types import AssistantMessage, Message, ModelFile

READ_TOOL = "read_attachment"
# Each fault reads on from the file's name.
LEFT_OUT = f"is left out now, to make room. Call {READ_TOOL} to see it again."


def label(name: str, file_id: str) -> str:
    """A name is quoted, so that it cannot pass for the server's words."""
    return f"{json.dumps(name, ensure_ascii=False)} ({file_id})"


def note(name: str, file_id: str, fault: str) -> str:
    return f"[You cannot see this file. {label(name, file_id)} {fault}]"


def files_in(messages: Sequence[Message]) -> Iterator[ModelFile]:
    for message in messages:
        if not isinstance(message, AssistantMessage):
            yield from message.files


def unanswered_from(messages: Sequence[Message]) -> int:
    """Return the place of the first message that the model has not replied to."""
    places = reversed(range(len(messages)))
    return next((n + 1 for n in places if isinstance(messages[n], AssistantMessage)), 0)


def unanswered_files(messages: Sequence[Message]) -> list[ModelFile]:
    return list(files_in(messages[unanswered_from(messages) :]))


def answered_files(messages: Sequence[Message]) -> list[ModelFile]:
    return list(files_in(messages[: unanswered_from(messages)]))


def withhold(messages: Sequence[Message], faults: Mapping[str, str]) -> list[Message]:
    """Take out the files whose ids are in `faults`. A PDF with no fault leaves its text."""
    return [_without(message, faults) for message in messages]


def _without(message: Message, faults: Mapping[str, str]) -> Message:
    if isinstance(message, AssistantMessage) or not any(f.id in faults for f in message.files):
        return message
    texts = [
        note(file.name, file.id, faults[file.id]) if faults[file.id] else file.text
        for file in message.files
        if file.id in faults
    ]
    kept = tuple(file for file in message.files if file.id not in faults)
    return replace(message, text="\n\n".join([message.text, *texts]), files=kept)
