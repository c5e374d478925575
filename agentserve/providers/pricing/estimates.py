"""What a request may cost before it is sent, and how to keep its reply within an amount."""

import json
import math
from bisect import bisect_right
from dataclasses import dataclass

from agentserve.hosted_providers import BY_PREFIX, origin
from agentserve.providers.context_window import budget
from agentserve.providers.context_window.sizes import message_size
from agentserve.providers.pricing.prices import Rates
from agentserve.providers.request_memo import MemoizedMessages
from agentserve.providers.types import Request
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Usage

_LONGEST_REPLY = 128_000
# A server refuses an output limit above its model's own, and the price list does not give that.
_LIMIT_MOST_MODELS_TAKE = 16_000
_SHORTEST_USEFUL_REPLY = 256
_TOKENS_A_SECOND = 50


def request_size(request: Request) -> int:
    def measure_prompt() -> int:
        schemas = [[tool.name, tool.description, tool.schema] for tool in request.tools]
        fixed = request.instructions + json.dumps([schemas, request.output_schema])
        return len(fixed.encode(errors="replace"))

    messages = request.messages
    if not isinstance(messages, MemoizedMessages):
        return measure_prompt() + sum(map(message_size, messages))
    prompt = request.instructions, request.tools, request.output_schema
    return messages.memo.prompt_size(prompt, measure_prompt) + messages.size


def estimated_usage(sent: int, received: int) -> Usage:
    """Count tokens from bytes, where the provider gave no counts."""
    return Usage(input_tokens=budget.estimate(sent), output_tokens=budget.estimate(received))


@dataclass(frozen=True, slots=True)
class Estimate:
    """A request of `sent` bytes, to one model at `url`. Its rates must be known."""

    model: Model
    url: str
    rates: Rates
    sent: int

    def cost(self, output_tokens: int) -> float:
        usage = Usage(input_tokens=budget.estimate(self.sent), output_tokens=output_tokens)
        return self.rates.cost(usage) or 0

    @property
    def most(self) -> float:
        """The highest possible cost. It counts a token a byte, since none is shorter."""
        return self.rates.cost(Usage(input_tokens=self.sent, output_tokens=self._longest)) or 0

    def tokens_in(self, seconds: float) -> int:
        """Guess how much the model has written in this time, whether or not any of it arrived."""
        return min(math.ceil(seconds * _TOKENS_A_SECOND), self._longest)

    def within(self, usd: float) -> Model | None:
        """Return the model with no longer a reply than `usd` pays for, or None if it is too few."""
        longest = self._own_limit or self._accepted_limit
        if self.cost(longest) <= usd:
            return self.model
        tokens = bisect_right(range(longest), usd, key=self.cost) - 1
        if tokens < _SHORTEST_USEFUL_REPLY + budget.thinking_budget(self.model):
            return None
        params = self.model.params | {self._limit_param: tokens}
        return self.model.model_copy(update={"params": params})

    @property
    def _longest(self) -> int:
        return self._own_limit or _LONGEST_REPLY

    @property
    def _own_limit(self) -> int | None:
        limit = self.model.params.get(self._limit_param)
        if isinstance(limit, int):
            return limit
        listed = self.model.wire == "anthropic" and self.rates.window
        return budget.anthropic_output_tokens(self.model) if listed else None

    @property
    def _accepted_limit(self) -> int:
        recent = (self.rates.window or 0) >= 400_000 and not self.model.name.startswith("gpt-4")
        if self.model.wire == "responses" and recent:
            return _LONGEST_REPLY
        return _LIMIT_MOST_MODELS_TAKE + budget.thinking_budget(self.model)

    @property
    def _limit_param(self) -> str:
        if given := [name for name in budget.OUTPUT_LIMITS if self.model.params.get(name)]:
            return given[0]
        if self.model.wire == "responses":
            return "max_output_tokens"
        at_openai = origin(self.url) == origin(BY_PREFIX["openai"].default_url)
        return "max_completion_tokens" if at_openai else "max_tokens"
