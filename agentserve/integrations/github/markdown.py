"""Marks, splits and escapes the Markdown of GitHub comments."""

import hashlib
import re
from collections.abc import Iterator

MAX_CHARS = 65_536
MAX_PARTS = 4
# Kept free in each part for a fence, the notice and the mark.
_SPARE = 500
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)", re.DOTALL)
_MARK = re.compile(r"<!-- agentserve:[0-9a-f]{24} -->")
_SPAN = r"(?<![`\\])(`+)(?!`).{1,2000}?(?<!`)\1(?!`)"
_MENTION = re.compile(rf"{_SPAN}|(?<![A-Za-z0-9/])(@|&#0*64;|&#[xX]0*40;|&commat;)(?=[A-Za-z0-9])")


def mark(key: str) -> str:
    """An invisible line by which a post is known again."""
    return f"<!-- agentserve:{hashlib.sha256(key.encode()).hexdigest()[:24]} -->"


def is_marked(text: str) -> bool:
    return bool(_MARK.fullmatch(text.rstrip().rpartition("\n")[2]))


def without_mentions(text: str) -> str:
    """Put a word joiner after each `@`, so that nobody is notified. Code is left as it is."""
    return "".join(
        line if fence else _MENTION.sub(lambda at: at[0] + "\u2060" * bool(at[2]), line)
        for line, fence in _lines(text)
    )


def says(text: str, phrase: str) -> bool:
    """Whether the writer's own words have the phrase: not a quotation, and not code."""
    own = (line for line, fence in _lines(text) if not (fence or line.lstrip().startswith(">")))
    whole = rf"(?<![\w/@-]){re.escape(phrase)}(?![\w/-])"
    return any(re.search(whole, re.sub(_SPAN, " ", line), re.IGNORECASE) for line in own)


def split(text: str, max_parts: int = MAX_PARTS) -> list[str]:
    """Parts that each fit a comment, with a code block closed and reopened across them."""
    parts: list[str] = []
    while True:
        end = _fitting(text)
        head, text = text[:end], text[end:]
        if opening := _open_fence(head):
            head = head.removesuffix("\n") + "\n" + opening[1][:200]
        if not text.strip():
            return [*parts, head]
        if len(parts) + 1 == max_parts:
            return [*parts, f"{head}\n\n*Cut here: {len(text):,} more characters did not fit.*"]
        parts.append(f"{head}\n\n*Continued in the next comment.*")
        if opening:
            text = f"{opening[0].strip()[:200]}\n{text}"


def _fitting(text: str) -> int:
    # Counted in UTF-16 units, which are never fewer than the characters that GitHub counts.
    limit = 2 * (MAX_CHARS - _SPARE)
    end = len(text[:limit].encode("utf-16-le", "replace")[:limit].decode("utf-16-le", "ignore"))
    return end if end == len(text) else text.rfind("\n", end // 2, end) + 1 or end


def _open_fence(text: str) -> re.Match[str] | None:
    *_, (_, fence) = _lines(text + "\n.")
    return fence


def _lines(text: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    opening = None
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        found = _FENCE.match(line)
        yield line, opening or found
        if not opening:
            opening = found
        elif found and found[1].startswith(opening[1]) and not found[2].strip():
            opening = None
