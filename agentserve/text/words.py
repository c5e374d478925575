"""Splits text into the words that are indexed, so that both databases match alike."""

import unicodedata
from collections.abc import Iterable

import regex
import Stemmer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"(?V1)([{_UNSPACED}]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+)")
_IDEOGRAPH = regex.compile(r"\p{Han}")
# Soft hyphens and joiners, and the accents that people leave out when they type.
_IGNORED = regex.compile(
    r"[\u00ad\u200c\u200d\u2060]|(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}\u0435])\p{Mn}+"
)
_LONGEST_WORD = 64
_FILLER = """
    a about an and any are as at be been being but by can could did do does for from had has have
    how i if in into is it its may me must my of on or our s shall should so such t than that the
    their them then there these they this those to was we were what when where which who whom why
    will with would you your
"""
_ENGLISH_FILLER = frozenset(_FILLER.split())


def words_of(text: str, language: str) -> list[str]:
    return _stems(_split(text), language)


def query_words(query: str, language: str) -> list[str]:
    """Each word once, less those that only make a question a sentence."""
    words = _split(query)
    telling = [word for word in words if language != "english" or word not in _ENGLISH_FILLER]
    return list(dict.fromkeys(_stems(telling or words, language)))


def _split(text: str) -> list[str]:
    plain = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    words: list[str] = []
    for run, word in _TOKEN.findall(unicodedata.normalize("NFC", plain).replace("\u0131", "i")):
        words += _pieces(run) if run else [word[:_LONGEST_WORD]]
    return words


def _pieces(run: str) -> Iterable[str]:
    """Text with no spaces is found by its pairs of characters. An ideograph may be a word too."""
    if len(run) == 1:
        return [run]
    return [*(run[at : at + 2] for at in range(len(run) - 1)), *_IDEOGRAPH.findall(run)]


def _stems(words: list[str], language: str) -> list[str]:
    stems = Stemmer.Stemmer(language).stemWords(words)
    return [stem or word for stem, word in zip(stems, words, strict=True)]
