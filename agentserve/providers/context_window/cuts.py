"""Chooses which messages stay when a conversation must shrink, and puts a summary before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentserve.providers.context_window.excerpts import tagged, transcript
from agentserve.providers.context_window.sizes import (
    BYTES_PER_TOKEN,
    SHORTEST_CLIP,
    clip,
    fair_share,
    message_size,
    size,
)
from agentserve.providers.files.withheld_files import (
    LEFT_OUT,
    answered_files,
    files_in,
    note,
    unanswered_files,
    withhold,
)
from agentserve.providers.types import AssistantMessage, Message, ToolResult, UserMessage, Withheld

# Shares of the budget for messages. A usual cut leaves over half of it free, so cuts are rare.
_RECENT, _NEWEST, _SUMMARY, _REQUEST = 0.25, 0.65, 0.2, 0.1
_WITHOUT_OLD_FILES = 0.6
_NO_ROOM = "does not fit in the model's context window. Send a smaller part, or fewer files."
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
        files = tuple(files_in(messages[: self.quoted]))
        lead: list[Message] = [UserMessage("\n".join(parts), files)]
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
    withheld: Sequence[Withheld] = ()  # New files that had no room.


def cut(compacted: HistorySummary, messages: Sequence[Message], budget: int) -> Cut:
    """Fit a conversation in `budget` bytes. A reply and the results of its calls stay together."""
    room = int(budget * _WITHOUT_OLD_FILES) - sum(map(message_size, compacted.before(())[:1]))
    originals, messages = messages, _without_old_files(messages, room)
    withheld: list[Withheld] = []
    if messages != list(originals) and sum(map(message_size, messages)) <= room:
        folded, kept = 0, list(messages)
    else:
        folded = _first_to_keep(messages, budget)
        kept, withheld = _without_new_files(messages[folded:], int(budget * _NEWEST))
        messages = [*messages[:folded], *kept]
        if not (kept := _shorten(kept, int(budget * _NEWEST))):
            folded = len(messages)
    shortened = sum(new.text != old.text for new, old in zip(kept, messages[folded:], strict=True))
    # A message that the model has not answered yet can go into the summary, and its files cannot.
    settled = {file.id for file in files_in(kept)} | {each.file_id for each in withheld}
    lost = (file for file in unanswered_files(messages) if file.id not in settled)
    withheld += [Withheld(file.id, "too_large", _NO_ROOM) for file in lost]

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
    summary = HistorySummary(compacted.summary, request, quoted)
    return Cut(folded, kept, shortened, summary, length, withheld)


def _first_to_keep(messages: Sequence[Message], budget: int) -> int:
    starts = [n for n, message in enumerate(messages) if not isinstance(message, ToolResult)]
    sizes = [message_size(message) for message in messages]
    first = starts.pop() if starts else 0
    # Hidden reasoning can fill a window while the visible part is small, so half always goes.
    spare = min(budget * _RECENT, sum(sizes) / 2) - sum(sizes[first:])
    while starts and (spare := spare - sum(sizes[starts[-1] : first])) >= 0:
        first = starts.pop()
    return first


def _without_old_files(messages: Sequence[Message], most: int) -> list[Message]:
    """Let the oldest files go until the rest fits. The model has said what it saw in them."""
    excess, faults = sum(map(message_size, messages)) - most, {}
    for file in answered_files(messages):
        if excess > 0:
            faults[file.id] = LEFT_OUT
            excess -= file.tokens * BYTES_PER_TOKEN - size(note(file.name, file.id, LEFT_OUT)) - 2
    return withhold(messages, faults)


def _without_new_files(
    messages: Sequence[Message], most: int
) -> tuple[list[Message], list[Withheld]]:
    """Keep the files that fit, images before PDFs. A PDF leaves its text, which can be clipped."""
    withheld, left = [], most - SHORTEST_CLIP * 2 * len(messages)
    for file in sorted(files_in(messages), key=lambda file: not file.is_image):
        if file.tokens * BYTES_PER_TOKEN <= left:
            left -= file.tokens * BYTES_PER_TOKEN
        else:
            withheld.append(Withheld(file.id, "too_large", "" if file.text else _NO_ROOM))
    return withhold(messages, {each.file_id: each.fault for each in withheld}), withheld


def _shorten(messages: Sequence[Message], most: int) -> list[Message]:
    """Clip the longest texts. Return nothing if the calls alone are too large for that to do."""
    texts = [size(message.text) for message in messages]
    spare = most - (sum(map(message_size, messages)) - sum(texts))
    if spare < sum(min(text, SHORTEST_CLIP) for text in texts):
        return []
    cap = fair_share(texts, spare)
    return [replace(message, text=clip(message.text, cap)) for message in messages]
