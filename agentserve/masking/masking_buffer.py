"""Masks text that arrives in pieces, where a secret may begin in one piece and end in the next."""

from agentserve.masking.maskers import Masker

# A line without an end is not kept for ever.
_MAX_LINE_CHARS = 2**16


class MaskingBuffer:
    def __init__(self, masker: Masker) -> None:
        self._masker, self._held = masker, ""

    def feed(self, text: str, *, whole_lines: bool) -> str:
        """Return, masked, as much as no later piece can make part of a secret."""
        text = self._held + text
        end = text.rfind("\n") + 1
        by_line = whole_lines and len(text) - end < _MAX_LINE_CHARS
        end = end if by_line else len(text)
        while end and (start := self._first_secret_over(text, end)) < end:
            end = text.rfind("\n", 0, start) + 1 if by_line else start
        self._held = text[end:]
        return self._masker.mask(text[:end])

    def close(self) -> str:
        text, self._held = self._held, ""
        return self._masker.mask(text)

    def _first_secret_over(self, text: str, end: int) -> int:
        """Where a secret begins that a cut at `end` would split, or might once more text comes."""
        first = end
        for form in self._masker.forms():
            start = text.find(form[0], max(end - len(form) + 1, 0), first)
            while start >= 0 and not form.startswith(text[start : start + len(form)]):
                start = text.find(form[0], start + 1, first)
            if start >= 0:
                first = start
        return first
