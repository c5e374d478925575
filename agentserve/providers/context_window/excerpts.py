"""Writes messages out as one text of a bounded size, in which each still shows who said it."""

import re
from collections.abc import Iterator, Sequence

from agentserve.providers.context_window.sizes import SHORTEST_CLIP, clip, fair_share, size
from agentserve.providers.history_repair import call_arguments, call_name, result_text
from agentserve.providers.types import AssistantMessage, Message, UserMessage

_DROPPED = "[{} earlier entries left out]"


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>{_escaped(tag, text)}</{tag}>"


def transcript(messages: Sequence[Message]) -> str:
    return "\n".join(tagged(tag, text) for tag, text in _entries(messages))


def excerpt(messages: Sequence[Message], most: int) -> str:
    """Fit in `most` bytes: cut the longest entries first, and only then drop the oldest."""
    entries = [(tag, _escaped(tag, text)) for tag, text in _entries(messages)]
    budget = least = most - len(_DROPPED) - 10
    kept: list[tuple[str, str]] = []
    for tag, text in reversed(entries):
        frame = len(tagged(tag, "")) + 1
        least -= frame + min(size(text), SHORTEST_CLIP)
        if least < 0:
            break
        budget -= frame
        kept.append((tag, text))
    cap = fair_share([size(text) for _, text in kept], budget)
    lines = [tagged(tag, clip(text, cap)) for tag, text in reversed(kept)]
    if dropped := len(entries) - len(kept):
        lines.insert(0, _DROPPED.format(dropped))
    return "\n".join(lines)


def _escaped(tag: str, text: str) -> str:
    """A tool's output must not be able to close its tag, and go on in the user's name."""
    return re.sub(rf"<(?=/{tag}\b)", "&lt;", text, flags=re.IGNORECASE)


def _entries(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    names: dict[str, str] = {}
    for message in messages:
        if isinstance(message, UserMessage):
            yield "user", message.text
        elif isinstance(message, AssistantMessage):
            if message.text:
                yield "assistant", message.text
            for call in message.calls:
                names[call.call_id] = call_name(call)
                yield "tool_call", f"{call_name(call)} {call_arguments(call)}"
        else:
            yield "tool_result", f"{names[message.call_id]}: {result_text(message)}"
