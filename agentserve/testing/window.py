"""A context window for the scripted model: it counts tokens, and refuses as the services do."""

import json
import re
from dataclasses import replace

from agentserve.sdk.events import Usage
from agentserve.testing.requests import ModelRequest
from agentserve.testing.steps import USUAL_USAGE, Fail, ScriptedReply, Step

_BYTES_PER_TOKEN = 4
_TOKENS_A_FILE = 1500
_FILE_DATA = re.compile(r'(?:;base64,|"media_type":"[\w/]+","data":")[\w+/=]+')
_OVERFLOW = {
    "chat": "This model's maximum context length is {window} tokens. You sent {tokens} tokens.",
    "responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: {tokens} tokens > {window} maximum",
}


def prompt_tokens(request: ModelRequest) -> int:
    fields = ("system", "instructions", "tools", "messages", "input")
    prompt = [request.body[name] for name in fields if name in request.body]
    text = _FILE_DATA.sub("", json.dumps(prompt, ensure_ascii=False, separators=(",", ":")))
    return _count(text) + len(request.files) * _TOKENS_A_FILE


def overflow(request: ModelRequest, tokens: int, window: int) -> Fail:
    message = _OVERFLOW[request.format].format(tokens=tokens, window=window)
    return Fail(400, message, None if request.format == "anthropic" else "context_length_exceeded")


def counted(step: Step, tokens: int) -> Step:
    """Report the real counts, unless the step has a `usage` of its own."""
    if not isinstance(step, ScriptedReply) or step.usage is not USUAL_USAGE:
        return step
    written = [step.reasoning or "", *step.chunks, *(c.name + c.arguments for c in step.calls)]
    return replace(step, usage=Usage(input_tokens=tokens, output_tokens=_count("".join(written))))


def _count(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
