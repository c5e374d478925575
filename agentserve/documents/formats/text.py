"""Reads plain text, CSV included. An encoding is never guessed, since a wrong one alters names."""

import codecs
import re
from pathlib import Path

from agentserve.documents.formats.detection import unsupported
from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import Document, Section, Unreadable

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_SAMPLE_BYTES = 4096
_CONTROLS = re.compile(b"[\x00-\x08\x0e-\x1a]")
_FIX = 'Save it with the encoding UTF-8, which Excel calls "CSV UTF-8".'


def read(path: Path) -> Document:
    return Document("text", *within_limit([Section("", decoded(path.read_bytes()))]))


def decoded(content: bytes, declared: str | None = None) -> str:
    """`declared` is the encoding that the file itself names."""
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    try:
        text = content.decode(marked or declared or "utf-8")
    except (UnicodeDecodeError, LookupError):
        raise _refusal(content, Unreadable("unsupported", f"is not UTF-8 text. {_FIX}")) from None
    if "\0" in text:
        raise _refusal(content, Unreadable("broken", f"has NUL characters in its text. {_FIX}"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _refusal(content: bytes, if_text: Unreadable) -> Unreadable:
    start = content[:_SAMPLE_BYTES]
    return unsupported() if len(_CONTROLS.findall(start)) > max(len(start) // 20, 2) else if_text
