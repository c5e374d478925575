"""Reduces text to a form in which letter case and accents make no difference."""

import unicodedata

import regex

# These are the marks that people leave out when they type: accents, and the vowel points of Hebrew
# and Arabic. In other scripts a mark makes another letter, so it stays.
_OPTIONAL = regex.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\p{Cf}]"
)
_VARIANTS = str.maketrans(
    {"\N{LATIN SMALL LETTER DOTLESS I}": "i", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\0": " "}
)
_INNER = regex.compile(r"\P{P}(?:.*\P{P})?")


def words_in(text: str) -> list[str]:
    """Return each run of characters between spaces, once. In Chinese that may be a sentence."""
    folded = unicodedata.normalize("NFKD", text).casefold().translate(_VARIANTS)
    return list(dict.fromkeys(unicodedata.normalize("NFC", _OPTIONAL.sub("", folded)).split()))


def words_wanted(query: str) -> list[str]:
    """Quotation marks or a full stop around a word are no part of what is looked for."""
    return [inner[0] if (inner := _INNER.search(word)) else word for word in words_in(query)]
