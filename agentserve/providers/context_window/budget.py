"""Measures how full a context window is, and works out the budget for messages."""

from dataclasses import dataclass

from agentserve.providers.context_window.sizes import BYTES_PER_TOKEN
from agentserve.sdk.agent import Model

MODEST_OUTPUT = 16_000

OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_ANTHROPIC_OUTPUT = 64_000  # Every current model allows it, and thinking can take most of it.
_MIN_BUDGET = 600
_DENSEST, _SPARSEST = 1, 5  # Bytes per token.


@dataclass(frozen=True, slots=True)
class ContextUsage:
    """A request of `tokens`, with `prompt_size` bytes of instructions and tools."""

    tokens: int
    prompt_size: int
    messages_size: int

    @property
    def density(self) -> float:
        """Bytes per token. A count beyond these bounds is of something unseen, like reasoning."""
        seen = (self.prompt_size + self.messages_size) / max(self.tokens, 1)
        return min(max(seen, _DENSEST), _SPARSEST)

    @property
    def prompt_tokens(self) -> int:
        """A prompt is prose, so a high count is put down to the messages, which can be cut."""
        return round(self.prompt_size / max(self.density, BYTES_PER_TOKEN))

    @property
    def used_bytes(self) -> int:
        """The bytes that the messages take, with what is unseen in them."""
        return max(round((self.tokens - self.prompt_tokens) * self.density), self.messages_size)

    @property
    def min_budget(self) -> int:
        """With a smaller budget the prompt is too large, and cutting messages would not help."""
        return max(self.prompt_size // 10, _MIN_BUDGET)

    def tokens_with(self, messages_size: int) -> int:
        return self.prompt_tokens + round(messages_size / self.density)

    def prompt_exceeds(self, window: int) -> bool:
        return self.prompt_size > window * _SPARSEST

    def message_budget(self, model: Model, window: int) -> int:
        """Return the bytes that messages may take. Beside a large prompt, the reply gets less."""
        free = window - self.prompt_tokens
        return int(max(free - _reply_tokens(model, window), free / 2) * self.density)


def estimate(size: int) -> int:
    return size // BYTES_PER_TOKEN


def anthropic_output_tokens(model: Model, most: int | None = None) -> int:
    """Anthropic requires a limit on the reply, and counts thinking towards it.

    `most` is what a server that refused the usual limit is taken to allow.
    """
    budget = thinking_budget(model)
    if most:
        return most if most > budget else most + budget
    return max(_ANTHROPIC_OUTPUT, MODEST_OUTPUT + budget)


def thinking_budget(model: Model) -> int:
    thinking = model.params.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    return budget if isinstance(budget, int) else 0


def _reply_tokens(model: Model, window: int) -> int:
    """Leave a fifth for the reply, or as much as the reply is likely to take."""
    usual = MODEST_OUTPUT + thinking_budget(model) if model.wire == "anthropic" else 0
    limits = (model.params.get(name) for name in OUTPUT_LIMITS)
    reply = max((limit for limit in limits if isinstance(limit, int)), default=usual)
    # A window that is smaller than the default limit was set by hand, and is not the real one.
    return max(reply if reply < window else 0, window // 5)
