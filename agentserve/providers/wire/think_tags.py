"""Separates the reasoning that a server leaves in a reply's text, between `<think>` tags."""

import re
from collections.abc import Callable
from typing import Literal

OPEN, CLOSE = "<think>", "</think>"

_CLOSING_LINE = re.compile(rf"{CLOSE}[ \t]*\n")


class ThinkTags:
    """Sorts streamed text. Only a tag that opens the reply counts: a later one is being quoted."""

    def __init__(self, text: Callable[[str], None], reasoning: Callable[[str], None]) -> None:
        self.place: Literal["start", "inside", "after", "text"] = "start"
        self._text, self._reasoning = text, reasoning
        self._held = ""  # What may turn out to be part of a tag.

    @property
    def begun(self) -> bool:
        return self.place != "start" or bool(self._held)

    def add(self, piece: str) -> None:
        if self.place == "text":
            return self._text(piece)
        piece, self._held = self._held + piece, ""
        if self.place == "inside":
            self._add_reasoning(piece)
        elif (start := piece.lstrip()).startswith(OPEN):
            self.place = "inside"
            self._add_reasoning(start.removeprefix(OPEN))
        elif OPEN.startswith(start):
            self._held = piece
        else:
            self._text(start if self.place == "after" else piece)
            self.place = "text"

    def _add_reasoning(self, piece: str) -> None:
        thought, closed, rest = piece.partition(CLOSE)
        if closed:
            self._reasoning(thought)
            self.place = "after"
            return self.add(rest)
        cut = piece.rfind("<")
        if cut >= 0 and CLOSE.startswith(piece[cut:]):
            thought, self._held = piece[:cut], piece[cut:]
        self._reasoning(thought)

    def finish(self) -> None:
        held, self._held = self._held, ""
        if self.place == "inside":
            self._reasoning(held)
        else:
            self._text(held.lstrip() if self.place == "after" else held)


def split_unopened(text: str) -> tuple[str, str] | None:
    """Return the reasoning and the answer, where the chat template wrote the opening tag itself."""
    closing = _CLOSING_LINE.search(text)
    if closing is None:
        return None
    thought = text[: closing.start()]
    quoted = OPEN in thought or thought.count("```") % 2 or not thought.endswith("\n")
    return None if quoted else (thought, text[closing.end() :].lstrip())
