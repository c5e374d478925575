"""The scripted model that answers the customers."""

import random
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentserve.testing import call, calls, say
from agentserve.testing.requests import ModelRequest
from agentserve.testing.steps import Step
from benchmarks.crashes.till import NEED_APPROVAL

BASIC_TOOLS = ("look", "save", "charge", "refund", "credit")
# A kill costs least during a plain write. A safe call runs again in a further host, and the server
# starts a process to read each receipt.
ALL_TOOLS = (*("charge",) * 16, *("look", "save", "remember") * 4, *NEED_APPROVAL * 3, "receipt")

_WORDS, _WORD_SECONDS = 8, 0.03
_OUTCOME = re.compile(r"\[This is from the server.+?(call_\w+)")


def topic_of(text: str) -> str:
    """A turn goes by its message, or by the call whose outcome has woken it."""
    if outcome := _OUTCOME.match(text):
        return outcome[1]
    return text.rpartition("\n\n")[2]  # An attachment's text comes first.


@dataclass
class Model:
    """Answers from the message and the step alone, so a repeated request gets the same reply."""

    last_asked: dict[tuple[str, int], float] = field(default_factory=dict)
    tools: Sequence[str] = BASIC_TOOLS
    most_calls: int = 3  # In a reply.
    requests: Counter[str] = field(default_factory=Counter)  # By topic.
    streams_until: float = 0  # Some reply cannot have ended before this.

    def respond(self, request: ModelRequest) -> Step:
        messages = request.messages
        start = max(n for n, message in enumerate(messages) if message["role"] == "user")
        text = topic_of(messages[start]["text"])
        step = sum(message["role"] == "assistant" for message in messages[start:])
        self.last_asked[text, step] = time.time()
        self.requests[text] += 1
        # Woken turns do less, or each would wake more than one other.
        if step >= random.Random(text).randint(0, 1 if text.startswith("call_") else 3):
            self.streams_until = time.time() + _WORDS * _WORD_SECONDS
            return say(f"{text} is settled. " * 5, chunks=_WORDS, delay=_WORD_SECONDS)
        chance, offered = random.Random(f"{text}/{step}"), request.tools
        tools = [tool for tool in self.tools if tool in offered]
        wanted = (
            call(chance.choice(tools), tag=f"{text}/{step}/{n}", seconds=_duration(chance))
            for n in range(chance.randint(1, self.most_calls))
        )
        return calls(*wanted, text="One moment.")


def _duration(chance: random.Random) -> float:
    return round(chance.uniform(0.05, 0.3), 3)
