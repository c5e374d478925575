"""Adapts a request after a server has refused one of its parameters.

A host's name would not tell: the same model is served by its maker, by gateways and on a laptop.
"""

import re
from dataclasses import replace

from agentserve.hosted_providers import BY_PREFIX
from agentserve.providers.context_window.budget import MODEST_OUTPUT
from agentserve.providers.failures import ProviderFailure
from agentserve.providers.types import Quirks, Request
from agentserve.sdk.agent import Model

_SHORT_IDS = re.compile(r"length (?:of )?9\b|9[ -](?:alphanumeric|char)").search
_STRICT_ROLES = re.compile(
    r"after role|must alternate|message_order|expected last role|successive user"
).search
_REASONING_WANTED = re.compile(
    r"reasoning_content.{0,60}(?:passed back|missing|required)|missing.{0,20}reasoning_content"
).search
_SIGNATURE_WANTED = re.compile(r"missing.{0,20}thought[_ ]?signature").search
_OUTPUT_FORMAT = re.compile(
    r"response[_ ](?:format|schema|mime)|json[_ ](?:schema|mode|object)|structured output|grammar"
    r"|output_(?:config|format)|text\.format|union types|optional parameters|schema is too complex"
).search
_OUTPUT_TOKENS = re.compile(r"max_(?:new_|completion_)?tokens|output tokens|the completion").search
_STATED_OUTPUT = re.compile(r"(?:max_tokens: \d+ > |at most |\[1, ?)(\d{3,9})\b").search


def usual(model: Model, request: Request) -> Quirks:
    """Return the quirks of a first request, which follow from the model's prefix."""
    if model.provider == "local":
        return request.quirks
    quirks = replace(request.quirks, **BY_PREFIX[model.provider].quirks)
    if model.wire == "chat" and request.tools and request.output_schema:
        # Some servers take both, and the schema's grammar then keeps every tool from a call.
        return replace(quirks, output="prompt")
    return quirks


def adapted(model: Model, request: Request, failure: ProviderFailure) -> Quirks | None:
    """Return the quirks under which to ask again, or None if the failure suggests no new one."""
    quirks, said = request.quirks, str(failure).lower()
    # llama.cpp answers 500 when a chat template refuses the history.
    if failure.code not in ("model_error", "model_unavailable", "context_overflow"):
        return None
    is_chat = model.wire == "chat"
    ours = model.wire == "anthropic" and "max_tokens" not in model.params
    if ours and not failure.retryable and _OUTPUT_TOKENS(said):
        stated = _STATED_OUTPUT(said) if failure.code == "model_error" else None
        most = int(stated[1]) if stated else quirks.max_tokens or MODEST_OUTPUT
        quirks = replace(quirks, max_tokens=min(most, quirks.max_tokens or most))
    elif request.output_schema is not None and _OUTPUT_FORMAT(said):
        # JSON mode keeps many models from calling tools, so with tools only the prompt asks.
        modest = quirks.output == "schema" and not request.tools and is_chat
        quirks = replace(quirks, output="json" if modest else "prompt")
    elif is_chat:
        quirks = _for_chat(quirks, said)
    return None if quirks == request.quirks else quirks


def _for_chat(quirks: Quirks, said: str) -> Quirks:
    if _SHORT_IDS(said):
        return replace(quirks, short_ids=True)
    if _STRICT_ROLES(said):
        return replace(quirks, strict_roles=True)
    if _REASONING_WANTED(said):  # Moonshot takes an empty one for a missing one.
        return replace(quirks, least_reasoning="" if quirks.least_reasoning is None else " ")
    if _SIGNATURE_WANTED(said):
        return replace(quirks, signed_calls=True)
    if "stream_options" in said:
        return replace(quirks, stream_options=False)
    return quirks
