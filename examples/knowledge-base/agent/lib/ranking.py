"""Ranks pages by the words that they share with a query."""

import math
import re
import unicodedata
from collections.abc import Mapping

from .pages import Page

# "deploys" and "deployed" both start with "deplo".
_STEM_CHARS = 5
_TITLE_WEIGHT = 3
# Thai, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]+")


def best(pages: Mapping[str, Page], query: str) -> list[str]:
    """The names of the pages that match, the best first. A rare word counts for more."""
    wanted = _words(query)
    titles = {name: _words(f"{name[:-3]} {page.title}") & wanted for name, page in pages.items()}
    found = {name: titles[name] | _words(page.text) & wanted for name, page in pages.items()}
    scores = dict.fromkeys((name for name in pages if found[name]), 0.0)
    for word in sorted(wanted):
        having = [name for name in scores if word in found[name]]
        for name in having:
            rarity = math.log(1 + len(pages) / len(having))
            scores[name] += rarity * (_TITLE_WEIGHT if word in titles[name] else 1)
    return sorted(scores, key=lambda name: -scores[name])


def _words(text: str) -> set[str]:
    folded = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    runs = _UNSPACED.findall(folded)
    pairs = {run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1))}
    spaced = re.findall(r"[^\W_]+", _UNSPACED.sub(" ", folded))
    return pairs | {_stem(word) for word in spaced}


def _stem(word: str) -> str:
    return (word.removesuffix("s") or word)[:_STEM_CHARS] if word.isalpha() else word
