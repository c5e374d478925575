"""Finds the sections of the manual that have every word of a query."""

import math
import re
import textwrap
from dataclasses import dataclass

from agentserve.manual.pages import INDEX, Section, pages

_MOST_WORDS = 12
_MOST_HITS = 20
_EXCERPT_CHARS = 200
_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")


@dataclass(frozen=True)
class Hit:
    section: Section
    excerpt: str


@dataclass(frozen=True)
class SearchResults:
    """The best hits, and how many sections match in all."""

    hits: list[Hit]
    total: int


def search(query: str) -> SearchResults:
    """A word matches inside longer ones, so `approv` finds both approve and approval."""
    words = re.findall(r"\w[\w-]*", query.casefold())[:_MOST_WORDS]
    listed = [page for page in pages().values() if page.name != INDEX]
    scored = [(_score(s, words), s) for page in listed for s in page.sections] if words else []
    best = sorted((pair for pair in scored if pair[0]), key=lambda pair: -pair[0])
    hits = [Hit(section, _excerpt(section.text, words)) for _, section in best[:_MOST_HITS]]
    return SearchResults(hits, len(best))


def _score(section: Section, words: list[str]) -> float:
    title, heading = section.page.title.casefold(), section.heading.casefold()
    text = section.text.casefold()
    scores = [
        3 * (word in title) + 4 * (word in heading) + math.log1p(text.count(word)) for word in words
    ]
    return sum(scores) if all(scores) else 0


def _excerpt(text: str, words: list[str]) -> str:
    """Return the paragraph or the table's row that has most of the words, around the first."""
    passages = re.split(r"\n\n|\n(?=\||- )", _LINK.sub(r"\1", text))
    best = max(passages, key=lambda passage: sum(word in passage.casefold() for word in words))
    plain = _plain(best)
    first = min((at for word in words if (at := plain.casefold().find(word)) >= 0), default=0)
    start = plain.rfind(" ", 0, max(first - _EXCERPT_CHARS // 4, 0)) + 1
    rest = plain[start:].removeprefix("· ")
    shown = textwrap.shorten(rest, _EXCERPT_CHARS, placeholder=" …", break_on_hyphens=False)
    return "… " * bool(start) + shown


def _plain(passage: str) -> str:
    text = re.sub(r"```\w*|`|\*\*", "", passage).removeprefix("- ")
    if text.startswith("|"):
        text = " · ".join(cell for cell in text.split("|") if cell.strip())
    return " ".join(text.split())
