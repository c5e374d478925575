"""What came of reading a file, as bytes: a line of JSON, and then a picture's content."""

import json
from dataclasses import asdict

from agentserve.documents.types import Document, Picture, Section, Unreadable


def encode(outcome: Picture | Document | Unreadable) -> bytes:
    if isinstance(outcome, Unreadable):
        return json.dumps({"cause": outcome.cause, "fault": outcome.fault}).encode()
    fields = asdict(outcome)
    content: bytes = fields.pop("data", b"")
    return json.dumps(fields).encode() + b"\n" + content


def decode(encoded: bytes, name: str) -> Picture | Document:
    """Raises the `Unreadable` that was encoded, if one was."""
    header, _, content = encoded.partition(b"\n")
    fields = json.loads(header)
    if "cause" in fields:
        raise Unreadable(fields["cause"], fields["fault"], name)
    if "sections" in fields:
        return Document(sections=[Section(**each) for each in fields.pop("sections")], **fields)
    return Picture(content, **fields)
