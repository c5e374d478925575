"""Gemini's streamGenerateContent, as Google's API and Vertex AI both send it."""

import json

from agentserve.testing.rules import RequestRefused
from agentserve.testing.steps import Fail

SIGNATURE = "c2lnbmVk"
_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def check(vendor, body):
    open_calls = []
    for content in body["contents"]:
        parts = content["parts"]
        if [p["functionResponse"]["name"] for p in parts if "functionResponse" in p] != open_calls:
            raise RequestRefused("There must be as many function responses as function calls.")
        open_calls = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and not first_call.get("thoughtSignature"):
            raise RequestRefused("Function call is missing a thought_signature.")


def error(vendor, step):
    fields = {"code": step.status, "message": step.message, "status": _ERRORS[step.status]}
    if step.status == 401 and vendor.prefix == "gemini":
        why = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        fields |= {"code": 400, "status": _ERRORS[400], "details": [why]}
    return {}, {"error": fields}


def stream(vendor, body, step):
    def chunk(*parts, usage=None, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, **fields}
        event = {"candidates": [candidate], "modelVersion": vendor.name, "responseId": "one"}
        return _frame(event | ({"usageMetadata": usage} if usage else {}))

    if step.reasoning:
        yield chunk({"text": step.reasoning, "thought": True})
    yield from (chunk({"text": piece}) for piece in step.chunks)
    if isinstance(step.breaks, Fail):
        yield _frame(error(vendor, Fail(503, step.breaks.message))[1])
    if step.breaks:
        return
    parts = [
        {"functionCall": {"name": call.name, "args": json.loads(call.arguments)}}
        for call in step.calls
    ] or [{"text": ""}]
    if step.reasoning:
        parts[0]["thoughtSignature"] = SIGNATURE
    usage = step.usage
    counts = {
        "promptTokenCount": usage.input_tokens,
        "cachedContentTokenCount": usage.cache_read_tokens,
        "candidatesTokenCount": usage.output_tokens - 1,
        "thoughtsTokenCount": 1,
        "totalTokenCount": usage.input_tokens + usage.output_tokens,
    }
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[step.finish]
    yield chunk(*parts, usage=counts, finishReason=reason)


def _frame(event):
    return f"data: {json.dumps(event)}\r\n\r\n".encode()
