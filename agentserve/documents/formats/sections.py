"""Holds a document's text to its limit."""

import re
from collections.abc import Iterable

from agentserve.documents.types import MAX_TEXT_CHARS, Section

# `text.sanitize` does this too, but importing it would double the time that a file takes.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def within_limit(sections: Iterable[Section]) -> tuple[list[Section], bool]:
    """Return the sections that fit and whether any text was cut. Later ones are never read."""
    kept, left = [], MAX_TEXT_CHARS
    for section in sections:
        parts = (section.label, section.text[:left])
        kept.append(Section(*(_UNSTORABLE.sub("\ufffd", part) for part in parts)))
        left -= len(section.label) + len(section.text)
        if left < 0:
            return kept, True
    return kept, False
