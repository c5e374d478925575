"""What reading a file gives, and the limits that it works under."""

from dataclasses import dataclass
from typing import Literal

MAX_PIXELS = 64_000_000
LONGEST_SIDE = 1568
MAX_PICTURE_BYTES = 1_000_000
MAX_TEXT_CHARS = 5_000_000
MAX_SECONDS = 30
MAX_MEMORY_MB = 1024

Cause = Literal["unsupported", "encrypted", "broken", "empty", "too_large"]


@dataclass(frozen=True, slots=True)
class Picture:
    """An upright PNG or JPEG with no metadata, small enough for any model."""

    data: bytes
    media_type: str
    width: int
    height: int
    frames: int = 1  # How many the original has. This is its first.


@dataclass(frozen=True, slots=True)
class Section:
    """A page or a sheet, with a `label` such as `Page 3`. Other formats have one, unlabelled."""

    label: str
    text: str


@dataclass(frozen=True, slots=True)
class Document:
    format: Literal["pdf", "docx", "xlsx", "html", "text"]
    sections: list[Section]
    cut: bool = False  # It goes on past `MAX_TEXT_CHARS`.
    protected: bool = False  # A PDF that opens with no password, but is encrypted all the same.

    @property
    def has_text(self) -> bool:
        """A scanned PDF has none."""
        return any(section.text.strip() for section in self.sections)

    @property
    def text(self) -> str:
        parts = [
            f"[{each.label}]\n{each.text.rstrip() or '(no text)'}" if each.label else each.text
            for each in self.sections
        ]
        if self.cut:
            parts.append(f"[Only the first {MAX_TEXT_CHARS:,} characters of the file are read.]")
        return "\n\n".join(parts)


class Unreadable(Exception):
    """`fault` reads on from the file's name, and ends with what a person can do about it."""

    def __init__(self, cause: Cause, fault: str, name: str = "The file") -> None:
        super().__init__(f"{name} {fault}")
        self.cause, self.fault = cause, fault
