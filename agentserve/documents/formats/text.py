"""Reads plain text, CSV included, in the encoding that it was saved with."""

from pathlib import Path

from charset_normalizer import from_bytes

from agentserve.documents.formats.detection import unsupported
from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import Document, Section

# One for each script. Those of one script cannot be told apart, and £5 would be read as Ł5.
_ENCODINGS = [
    *("utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
]


def read(path: Path) -> Document:
    text, guessed = decoded(path.read_bytes())
    return Document("text", *within_limit([Section("", text)]), guessed_encoding=guessed)


def decoded(content: bytes) -> tuple[str, str]:
    """Return the text, and the name of its encoding if that is a guess."""
    try:
        text, encoding = content.decode(), "utf_8"
    except UnicodeDecodeError:
        text, encoding = "\0", ""
    if "\0" in text:
        best = from_bytes(content, cp_isolation=_ENCODINGS).best()
        if best is None or "\0" in (text := str(best)):
            raise unsupported()
        encoding = best.encoding
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text, "" if encoding.startswith("utf") else encoding
