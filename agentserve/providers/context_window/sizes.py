"""Measures the size of texts and messages, and clips them to fit.

There is no tokenizer here. Sizes are UTF-8 bytes, which follow tokens more closely across
languages than characters do, and a provider's own counts correct them wherever there are any.
"""

import re
from collections.abc import Sequence

from agentserve.providers.history_repair import call_arguments
from agentserve.providers.types import AssistantMessage, Message

# English has about four. Guessing low on tokens is the costlier mistake.
BYTES_PER_TOKEN = 3
SHORTEST_CLIP = 160

_FRAME_BYTES = 12
_GAP = "\n[... {} characters left out to fit the context window ...]\n"
_EARLIER_GAP = re.compile(re.escape(_GAP).replace(r"\{\}", r"(\d{1,12})"))


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def message_size(message: Message) -> int:
    total = _FRAME_BYTES + size(message.text)
    if isinstance(message, AssistantMessage):
        total += sum(_FRAME_BYTES + size(c.tool_name + call_arguments(c)) for c in message.calls)
    elif message.files:
        total += sum(file.tokens for file in message.files) * BYTES_PER_TOKEN
    return total


def clip(text: str, most: int) -> str:
    """Keep the start and the end, where a question, an error or a conclusion tends to be."""
    if size(text) <= most:
        return text
    raw, budget = text.encode(), max(most - len(_GAP) - 10, 0)
    start = raw[: budget * 2 // 3].decode(errors="ignore")
    end = raw[len(raw) - budget // 3 :].decode(errors="ignore")
    middle = text[len(start) : len(text) - len(end)]
    earlier = sum(int(gap[1]) - len(gap[0]) for gap in _EARLIER_GAP.finditer(middle))
    return start + _GAP.format(len(middle) + earlier) + end


def fair_share(sizes: Sequence[int], total: int) -> int:
    """Return the largest cap under which `sizes` add up to `total`. Small ones stay whole."""
    for taken, one in enumerate(sorted(sizes)):
        if one > (share := total // (len(sizes) - taken)):
            return share
        total -= one
    return max(sizes, default=total)
