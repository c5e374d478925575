"""Chooses which messages stay when a conversation must shrink, and puts a summary before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentserve.providers.context_window.excerpts import tagged, transcript
from agentserve.providers.context_window.sizes import (
    SHORTEST_CLIP,
    clip,
    fair_share,
    message_size,
    size,
)
from agentserve.providers.types import AssistantMessage, Message, ToolResult, UserMessage

# Shares of the budget for messages. A usual cut leaves over half of it free, so cuts are rare.
_RECENT, _NEWEST, _SUMMARY, _REQUEST = 0.25, 0.65, 0.2, 0.1
_SHORTEST_SUMMARY, _LONGEST_SUMMARY = 400, 16_000


@dataclass(frozen=True, slots=True)
class HistorySummary:
    """What stands in for the messages that were cut."""

    summary: str = ""
    request: str = ""  # The user's last message, if it was cut while it was being worked on.
    quoted: int = 0  # How many of the messages that stay are sent as text.

    def before(self, messages: Sequence[Message]) -> list[Message]:
        parts = []
        if self.summary:
            parts += ["The conversation so far, in short:", tagged("summary", self.summary)]
        if self.request:
            parts += [
                "The user's last message in it, which you began to work on:",
                tagged("request", self.request),
            ]
        if self.quoted:
            parts += [
                "The steps that followed, already taken:",
                transcript(messages[: self.quoted]),
            ]
        rest = list(messages[self.quoted :])
        if not parts:
            return rest
        lead: list[Message] = [UserMessage("\n".join(parts))]
        if rest and isinstance(rest[0], UserMessage):
            lead.append(AssistantMessage("Understood."))  # Some chat templates insist on turns.
        return lead + rest


@dataclass(frozen=True, slots=True)
class Cut:
    """The first `folded` messages go into a summary of `summary_size` bytes, and `kept` stay."""

    folded: int
    kept: list[Message]
    shortened: int
    compacted: HistorySummary  # Still with the earlier summary.
    summary_size: int


def cut(compacted: HistorySummary, messages: Sequence[Message], budget: int) -> Cut:
    """Fit a conversation in `budget` bytes. A reply and the results of its calls stay together."""
    starts = [n for n, message in enumerate(messages) if not isinstance(message, ToolResult)]
    sizes = [message_size(message) for message in messages]
    folded = starts.pop() if starts else 0
    # Hidden reasoning can fill a window while the visible part is small, so half always goes.
    spare = min(budget * _RECENT, sum(sizes) / 2) - sum(sizes[folded:])
    while starts and (spare := spare - sum(sizes[starts[-1] : folded])) >= 0:
        folded = starts.pop()
    kept = _shorten(messages[folded:], int(budget * _NEWEST))
    if not kept:
        folded = len(messages)
    shortened = sum(new.text != old.text for new, old in zip(kept, messages[folded:], strict=True))

    request, quoted = "", 0
    if not any(isinstance(message, UserMessage) for message in kept):
        asked = [compacted.request, *(m.text for m in messages if isinstance(m, UserMessage))]
        request = clip(asked[-1], max(int(budget * _REQUEST), SHORTEST_CLIP))
    # Signed reasoning is void once what came before it changes, and providers refuse an unfinished
    # round of calls that lacks it. As text, the round is over and the model starts a new one.
    signed = any(isinstance(message, AssistantMessage) and message.native for message in messages)
    if kept and isinstance(kept[-1], ToolResult) and (signed or compacted.quoted):
        quoted = len(kept)
    kept = [replace(m, native=None) if isinstance(m, AssistantMessage) else m for m in kept]
    length = min(max(int(budget * _SUMMARY), _SHORTEST_SUMMARY), _LONGEST_SUMMARY)
    return Cut(folded, kept, shortened, HistorySummary(compacted.summary, request, quoted), length)


def _shorten(messages: Sequence[Message], most: int) -> list[Message]:
    """Clip the longest texts. Return nothing if the calls alone are too large for that to do."""
    texts = [size(message.text) for message in messages]
    spare = most - (sum(map(message_size, messages)) - sum(texts))
    if spare < sum(min(text, SHORTEST_CLIP) for text in texts):
        return []
    cap = fair_share(texts, spare)
    return [replace(message, text=clip(message.text, cap)) for message in messages]
