"""Maps each provider's finish reasons to ours. An unknown one is a failure."""

from agentserve.providers.failures import MalformedReply, ProviderFailure
from agentserve.sdk.events import FinishReason

_WORDS: dict[FinishReason, tuple[str, ...]] = {
    "stop": ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    "tool_call": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "token_limit"),
        *("model_length", "model_context_window_exceeded"),
    ),
    "refusal": (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "error_toxic"),
    ),
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words}
_SERVER_FAULTS = ("error", "abort", "network_error", "insufficient_system_resource")


def meaning_of(reason: str) -> FinishReason:
    """Return what `reason` means, or raise if another attempt may well end better."""
    word = reason.lower().partition(":")[0]  # Gemini adds its own reason after a colon.
    if "malformed_function_call" in reason.lower():
        raise MalformedReply(f"The reply ended with {reason!r}.")
    if word in _SERVER_FAULTS:
        raise ProviderFailure(
            "model_unavailable", f"The reply ended with {reason!r}.", retryable=True
        )
    return _MEANINGS.get(word, "other")
