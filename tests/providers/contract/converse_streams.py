"""Bedrock's ConverseStream, in AWS's binary event stream."""

import json
import secrets
import struct
import zlib

from agentserve.testing.rules import RequestRefused
from agentserve.testing.steps import Fail

SIGNATURE = "c2lnbmVk"
_ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def check(vendor, body):
    roles = [message["role"] for message in body["messages"]]
    if roles != (["user", "assistant"] * len(roles))[: len(roles)] or roles[-1] != "user":
        raise RequestRefused("A conversation must alternate between user and assistant roles.")
    open_calls = []
    for message in body["messages"]:
        blocks = message["content"]
        if not blocks or any(not block.get("text", "-").strip() for block in blocks):
            raise RequestRefused("The text field in the ContentBlock object is blank.")
        if [b["toolResult"]["toolUseId"] for b in blocks if "toolResult" in b] != open_calls:
            raise RequestRefused("Expected toolResult blocks for the toolUse blocks.")
        open_calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        if open_calls and "toolConfig" not in body:
            raise RequestRefused("The toolConfig field must be defined when using toolUse.")


def error(vendor, step):
    return {"x-amzn-ErrorType": _ERRORS[step.status]}, {"message": step.message}


def stream(vendor, body, step):
    index = 0

    def block(kind, **fields):
        return _event(f"contentBlock{kind}", {"contentBlockIndex": index, **fields})

    yield _event("messageStart", {"role": "assistant"})
    if step.reasoning:
        yield block("Delta", delta={"reasoningContent": {"text": step.reasoning}})
        yield block("Delta", delta={"reasoningContent": {"signature": SIGNATURE}})
        yield block("Stop")
        index += 1
    yield from (block("Delta", delta={"text": piece}) for piece in step.chunks)
    if isinstance(step.breaks, Fail):
        yield _event("serviceUnavailableException", {"message": step.breaks.message}, "exception")
    if step.breaks:
        return
    if step.chunks:
        yield block("Stop")
    for call in step.calls:
        index += 1
        use = {"toolUseId": f"tooluse_{secrets.token_hex(8)}", "name": call.name}
        yield block("Start", start={"toolUse": use})
        for piece in (call.arguments[:4], call.arguments[4:]):
            yield block("Delta", delta={"toolUse": {"input": piece}})
        yield block("Stop")
    done = "tool_use" if step.calls else "end_turn"
    reason = {"length": "max_tokens", "refusal": "guardrail_intervened"}.get(step.finish, done)
    yield _event("messageStop", {"stopReason": reason})
    usage = step.usage
    counts = {
        "inputTokens": usage.input_tokens - usage.cache_read_tokens,
        "cacheReadInputTokens": usage.cache_read_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.input_tokens + usage.output_tokens,
    }
    yield _event("metadata", {"usage": counts, "metrics": {"latencyMs": 1}})


def _event(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    content = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    return _with_checksum(_with_checksum(lengths) + headers + content)


def _with_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))
