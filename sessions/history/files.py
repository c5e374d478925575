"""How a conversation's files reach its messages: each is read once, and the log says how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentserve.providers.files.withheld_files import LEFT_OUT, answered_files, files_in, note
from agentserve.providers.types import AssistantMessage, Message, ModelFile, UserMessage
from agentserve.sdk import events
from agentserve.sdk.events import FileRef
from sessions.log.records import Record

# As base64 these bytes are 20 MB, and every provider takes a request of that size.
MAX_REQUEST_BYTES = 15_000_000
MAX_REQUEST_FILES = 100


@dataclass(frozen=True, slots=True)
class UnreadFile:
    ref: FileRef
    call_id: str | None  # Of the tool that gave it, unless a person did.
    place: int  # Of its message, among those since the last compaction.
    own_chars: int  # How long that message's own text is.


def with_file(
    message: Message,
    unread: UnreadFile,
    data: events.FileRead | events.FileUnreadable,
    record: Record,
) -> Message:
    assert not isinstance(message, AssistantMessage)
    private, files = record.parse_private(), message.files
    if isinstance(data, events.FileUnreadable):
        text = note(data.name, data.file_id, private["fault"])
        if not data.call_id:
            text = f"{text[:-1]} Tell the user so.]"
    else:
        text = private["text"]
        if "file" in private:
            files += (ModelFile(**private["file"]),)
    parts = [message.text, text]
    if isinstance(message, UserMessage):  # A question is answered best when it comes last.
        start = len(message.text) - unread.own_chars
        parts = [message.text[:start].removesuffix("\n\n"), text, message.text[start:]]
    return replace(message, text="\n\n".join(filter(None, parts)), files=files)


def past_request_limits(messages: Sequence[Message]) -> dict[str, str]:
    """Return the oldest files to let go. It frees half the room, as a change voids the cache."""
    files = list(files_in(messages))
    size, count = sum(file.size for file in files), len(files)
    if size <= MAX_REQUEST_BYTES and count <= MAX_REQUEST_FILES:
        return {}
    faults = {}
    for file in answered_files(messages):
        if size > MAX_REQUEST_BYTES // 2 or count > MAX_REQUEST_FILES // 2:
            faults[file.id], size, count = LEFT_OUT, size - file.size, count - 1
    return faults
