"""Classifies a provider's errors, and says which are worth a retry."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from agentserve.providers.files.file_refusals import is_file_refusal
from agentserve.providers.overflows import is_overflow, stated_window
from agentserve.providers.types import ModelError

# Statuses mislead: an empty account can be a 400 or a 429, and an error in a stream has none.
_OUT_OF_MONEY = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "billing_error",
    "credit balance is too low",
    "specified api usage limits",
    "specified workspace api usage limits",
)
_MALFORMED = ("tool_use_failed", "output_parse_failed", "json_validate_failed")
_FILTERED = ("content_filter", "content_policy", "contentpolicyviolation", "data_inspection_failed")
_FLAGGED = ("was flagged", "content management policy", "content filtering policy")
_BAD_KEY = ("authentication_error", "permission_error", "invalid_api_key", "api_key_invalid")
_RATE_LIMITED = ("rate_limit", "slow_down")
_BAD_REQUEST = ("invalid_", "not_found", "_policy")
_STALE_REASONING = ("signature", "encrypted", "thinking", "reasoning")


class ProviderFailure(ModelError):
    """One attempt failed. A `retryable` failure is worth another, after `wait` seconds if given."""

    def __init__(
        self, code: str, message: str, *, retryable: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(code, message)
        self.retryable = retryable
        self.wait = wait

    @property
    def blames_reasoning(self) -> bool:
        """Whether the provider may have refused the reasoning that was sent back to it."""
        return self.code == "model_error" and _mentions(str(self).lower(), _STALE_REASONING)


class MalformedReply(ProviderFailure):
    """The server could not read what its model wrote. Told so, the model may do better."""

    def __init__(self, message: str) -> None:
        super().__init__("model_error", message)


def from_response(status: int, headers: Mapping[str, str], text: str) -> ProviderFailure:
    try:
        payload = json.loads(text)
    except ValueError:
        payload = text
    if isinstance(payload, list) and payload:  # Gemini wraps its error in a list.
        payload = payload[0]
    error = payload.get("error") if isinstance(payload, dict) else None
    if status < 400 and not error:
        return ProviderFailure(
            "model_error", f"HTTP {status} is not an event stream. Check the model's base URL."
        )
    failure = from_error(error or payload, status if status >= 400 else None)
    failure.wait = _retry_after(headers)
    if failure.code not in ("model_quota", "context_overflow") and "x-should-retry" in headers:
        failure.retryable = headers["x-should-retry"] == "true"
    return failure


def from_error(error: Any, status: int | None = None) -> ProviderFailure:
    """Classify an error object. Inside a stream it comes with no status."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or error or "no reason given")
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # What OpenRouter's provider said.
        message += f": {metadata['raw']}"
    message = " ".join(message.split())
    kind = " ".join(str(fields.get(name)) for name in ("type", "code", "details")).lower()
    said = f"{kind} {message.lower()}"
    if status is not None:
        message = f"HTTP {status}: {message}"
    else:
        status = _stated_status(fields)

    if _mentions(kind, _MALFORMED):
        return MalformedReply(message)
    if status == 402 or _mentions(said, _OUT_OF_MONEY):
        return ProviderFailure("model_quota", message)
    if _mentions(kind, _FILTERED) or _mentions(said, _FLAGGED):
        return ProviderFailure("refused", message)
    if status in (401, 403) or _mentions(kind, _BAD_KEY):
        return ProviderFailure("model_auth", message)
    # No wait helps a request that is larger than a whole minute's allowance.
    too_large = "request too large" in said
    if too_large and "output tokens per" in said:
        return ProviderFailure("model_rate_limited", message)
    if not too_large and (status == 429 or _mentions(kind, _RATE_LIMITED)):
        return ProviderFailure("model_rate_limited", message, retryable=True)
    if too_large or status == 413 or is_overflow(said):
        failure = ProviderFailure("context_overflow", message)
        failure.window = stated_window(said)
        return failure
    lasting = _mentions(kind, _BAD_REQUEST) if status is None else status < 500
    # llama.cpp and Ollama answer 500 to an image that their model cannot take.
    if (lasting and status not in (408, 409)) or is_file_refusal(said):
        return ProviderFailure("model_error", message)
    return ProviderFailure("model_unavailable", message, retryable=True)


def _stated_status(fields: dict[str, Any]) -> int | None:
    codes = (str(fields.get(name)) for name in ("code", "status_code", "http_status_code"))
    return next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), None)


def _mentions(text: str, marks: tuple[str, ...]) -> bool:
    return any(mark in text for mark in marks)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(mktime_tz(date) - time.time(), 0) if date else None
