"""Reads plain text, CSV included, in the encoding that it was saved with."""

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
# Excel saves CSV in it. Libraries that guess among more encodings read a short file's £5 as Ł5.
_WESTERN = "Windows-1252"
_SAMPLE_CHARS = 4096
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a]")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}").search


def read(path: Path) -> Document:
    text, guessed = decoded(path.read_bytes())
    return Document("text", *within_limit([Section("", text)]), guessed_encoding=guessed)


def decoded(content: bytes) -> tuple[str, str]:
    """Return the text, and the name of its encoding if that is a guess."""
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    try:
        text, guessed = content.decode(marked or "utf-8"), ""
    except UnicodeDecodeError:
        text, guessed = content.decode(_WESTERN, "replace"), _WESTERN
    start = text[:_SAMPLE_CHARS]
    if ("\0" in text or guessed) and len(_CONTROLS.findall(start)) > max(len(start) // 20, 2):
        raise unsupported()
    if "\0" in text:
        raise Unreadable("broken", "has NUL characters in its text. Save it again as UTF-8.")
    if guessed and (marked or _OTHER_SCRIPT(content) or "\ufffd" in text):
        raise Unreadable("unsupported", "is not UTF-8 text. Save it with the encoding UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n"), guessed
