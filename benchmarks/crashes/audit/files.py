"""Every accepted upload and every receipt is in the log once, and downloads with its bytes."""

from collections.abc import Iterator

from benchmarks.crashes.evidence import CustomerSession, Fault, actions_of, files_of, select
from benchmarks.crashes.till import file_content
from benchmarks.log_rules import Event

_LOST = "files lost or changed"


def faults_of(
    session: CustomerSession, log: list[Event], downloads: dict[str, bytes | None]
) -> Iterator[Fault]:
    for file in files_of(log):
        if (content := downloads.get(file["id"])) is None or len(content) != file["size"]:
            yield _LOST, f"{file['id']} is missing or cut short"
    yield from ((_LOST, data["message"]) for data in select(log, "file.unreadable"))
    for data in select(log, "message.received"):
        found = [downloads.get(file["id"]) for file in data.get("attachments", ())]
        if found != [file_content(data["text"])] * (data["text"] in session.with_upload):
            yield _LOST, f"the upload of {data['text']}"
    completed = {d["callId"] for d in select(log, "action.result") if d["status"] == "completed"}
    made: dict[str, list[bytes | None]] = {}
    for data in select(log, "file.created"):
        made.setdefault(data["callId"], []).append(downloads.get(data["id"]))
    for action in actions_of(log):
        call_id, tag = action["callId"], action["input"]["tag"]
        has_one = action["toolName"] == "receipt" and call_id in completed
        if made.get(call_id, []) != [file_content(tag)] * has_one:
            yield _LOST, f"the receipt of {tag}"
