"""Reads plain text, CSV included, in the encoding that it was saved with."""

from pathlib import Path

from charset_normalizer import from_bytes

from agentserve.documents.formats.detection import unsupported
from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import Document, Section


def read(path: Path) -> Document:
    return Document("text", *within_limit([Section("", decoded(path.read_bytes()))]))


def decoded(content: bytes) -> str:
    best = from_bytes(content).best()
    if best is None or "\0" in (text := str(best)):
        raise unsupported()
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
