"""Holds a document's text to its limit."""

from collections.abc import Iterable

from agentserve.documents.types import MAX_TEXT_CHARS, Section


def within_limit(sections: Iterable[Section]) -> tuple[list[Section], bool]:
    """Return the sections that fit and whether any text was cut. Later ones are never read."""
    kept, left = [], MAX_TEXT_CHARS
    for section in sections:
        kept.append(Section(section.label, section.text[:left]))
        left -= len(section.label) + len(section.text)
        if left < 0:
            return kept, True
    return kept, False
