"""Ranks the manual's pages for a query by BM25, and picks the best section of each."""

import math
import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import fmean

from agentserve.manual.pages import INDEX, Page, Section, pages
from agentserve.text.words import query_words, words_of

_MOST_WORDS = 16
_MOST_HITS = 10
_EXCERPT_CHARS = 200
# How many mentions in the text a word in a heading is worth.
_HEADING_WEIGHT = 5
# The same for the first sentence, which says what the page is for.
_TOPIC_WEIGHT = 2
# Two words side by side, as in "API key", against one word that is as rare.
_PAIR_WEIGHT = 0.5
# BM25's k1 and b. k1 is above the usual 1.2, because most pages mention most things once or twice.
_SATURATION = 3
_LENGTH_WEIGHT = 0.5
# A word of this length also finds longer ones, as `postgres` finds PostgreSQL.
_SHORTEST_PREFIX = 5
# But one in this many sections is a word of its own, so `system` does not find systemd.
_COMMON_SECTIONS = 10

_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
_URL_SCHEME = re.compile(r"\bhttps?://")
_IDENTIFIER = re.compile(r"\b[a-z0-9]+(?:_[a-z0-9]+)+")

Weights = dict[str, float]


@dataclass(frozen=True)
class Hit:
    section: Section
    excerpt: str


@dataclass(frozen=True)
class SearchResults:
    """The best pages, each by its best section, and how many pages match in all."""

    hits: list[Hit]
    total: int


@dataclass(frozen=True)
class _IndexedPage:
    title: set[str]
    terms: Counter[str]
    sections: dict[Section, Counter[str]]


@dataclass(frozen=True)
class _Index:
    pages: list[_IndexedPage]
    titles_with: Counter[str]
    sections_with: Counter[str]
    section_count: int
    page_length: float
    section_length: float


def search(query: str) -> SearchResults:
    """A page needs only one of the words. Those with more of them, and rarer ones, come first."""
    index = _index()
    weights = _weights(query, index)
    scored = []
    for page in index.pages:
        sections = {
            section: _bm25(terms, weights, index.section_length)
            for section, terms in page.sections.items()
        }
        best = max(sections, key=sections.__getitem__)
        text = _bm25(page.terms, weights, index.page_length) + sections[best]
        if score := text + _title_score(page.title, weights, index):
            scored.append((score, best))
    scored.sort(key=lambda pair: -pair[0])
    hits = [Hit(section, _excerpt(section.text, weights)) for _, section in scored[:_MOST_HITS]]
    return SearchResults(hits, len(scored))


@cache
def _index() -> _Index:
    indexed = [_indexed(page) for page in pages().values() if page.name != INDEX]
    sections = [terms for page in indexed for terms in page.sections.values()]
    return _Index(
        indexed,
        Counter(term for page in indexed for term in page.title),
        Counter(term for terms in sections for term in terms),
        len(sections),
        fmean(page.terms.total() for page in indexed),
        fmean(terms.total() for terms in sections),
    )


def _indexed(page: Page) -> _IndexedPage:
    sections = {
        section: Counter(_terms(section.text) + _terms(section.heading) * _HEADING_WEIGHT)
        for section in page.sections
    }
    sections[page.sections[0]].update(_terms(page.topic) * _TOPIC_WEIGHT)
    title = query_words(f"{page.name} {page.title} {page.sections[0].heading}", "english")
    return _IndexedPage(set(title), sum(sections.values(), Counter()), sections)


def _terms(text: str) -> list[str]:
    """The stem of each word, each pair of neighbours, and identifiers such as `needs_approval`."""
    text = _URL_SCHEME.sub("", _LINK.sub(r"\1", text))
    words = words_of(text, "english")
    return [*words, *_pairs(words), *_IDENTIFIER.findall(text.lower())]


def _pairs(words: list[str]) -> list[str]:
    return [" ".join(pair) for pair in pairwise(words)]


def _weights(query: str, index: _Index) -> Weights:
    """The terms to look for, each with its rarity."""

    def rarity(term: str) -> float:
        return math.log(1 + index.section_count / (index.sections_with[term] + 1))

    words = query_words(query, "english")[:_MOST_WORDS]
    wanted = [*_IDENTIFIER.findall(query.lower())[:_MOST_WORDS], *words]
    longer = {
        term: min(rarity(word), rarity(term)) / 2
        for word in wanted
        if len(word) >= _SHORTEST_PREFIX and index.sections_with[word] < _COMMON_SECTIONS
        for term in index.sections_with
        if term.startswith(word) and " " not in term and ("_" in term) == ("_" in word)
    }
    pairs = {pair: rarity(pair) * _PAIR_WEIGHT for pair in _pairs(words)}
    return longer | pairs | {word: rarity(word) * (1 + word.count("_")) for word in wanted}


def _title_score(title: set[str], weights: Weights, index: _Index) -> float:
    """Rarity among titles: many pages mention approvals, and one is about them."""
    rarities = [math.log(len(index.pages) / index.titles_with[t]) for t in title & weights.keys()]
    return sum(rarities) / math.sqrt(len(title))


def _bm25(terms: Counter[str], weights: Weights, usual_length: float) -> float:
    length = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * terms.total() / usual_length
    return sum(
        weight * terms[term] / (terms[term] + _SATURATION * length)
        for term, weight in weights.items()
    )


def _excerpt(text: str, weights: Weights) -> str:
    """Return the paragraph or the table's row that fits best, around its rarest wanted word."""

    def worth(words: str) -> float:
        return sum(weights.get(term, 0) for term in dict.fromkeys(_terms(words)))

    passages = re.split(r"\n\n|\n(?=\||- )", _LINK.sub(r"\1", text))
    words = _plain(max(passages, key=worth)).split()
    before = " ".join(words[: words.index(max(words, key=worth))]) if words else ""
    start = before.rfind(" ", 0, max(len(before) - _EXCERPT_CHARS // 2, 0)) + 1
    rest = " ".join(words)[start:].removeprefix("· ")
    shown = textwrap.shorten(rest, _EXCERPT_CHARS, placeholder=" …", break_on_hyphens=False)
    return "… " * bool(start) + shown


def _plain(passage: str) -> str:
    text = re.sub(r"```\w*|`|\*\*", "", passage).removeprefix("- ")
    if text.startswith("|"):
        text = " · ".join(cell for cell in text.split("|") if cell.strip())
    return " ".join(text.split())
