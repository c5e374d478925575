"""Cuts a log line or a note of progress that is too long to keep."""

from collections.abc import Callable

MAX_CHARS = 100_000
# What follows the cut is masked too, since nothing would know half a secret again.
_MARGIN_CHARS = 10_000
READ_CHARS = MAX_CHARS + _MARGIN_CHARS
"""`cut` reads no more than this, so a sender may leave the rest out."""


def cut(text: str, mask: Callable[[str], str]) -> str:
    if len(text) <= MAX_CHARS:
        return text
    kept = mask(text[:READ_CHARS])
    end = len(kept) - _MARGIN_CHARS if len(text) >= READ_CHARS else MAX_CHARS
    return f"{kept[: max(end, 0)]} [The rest is cut.]" + "\n" * text.endswith("\n")
