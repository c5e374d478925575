"""The steps of a script. Each answers one request, in whichever wire format it came."""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentserve.sdk.events import Usage

USUAL_USAGE = Usage(input_tokens=10, output_tokens=5)


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class Fail:
    status: int
    message: str
    code: str | None = None
    retry_after: float | str | None = None


@dataclass(frozen=True)
class ScriptedReply:
    chunks: Sequence[str] = ()
    calls: Sequence[ScriptedCall] = ()
    reasoning: str | None = None
    delay: float = 0
    hold: threading.Event | None = None
    usage: Usage = USUAL_USAGE
    finish: Literal["stop", "length", "refusal"] = "stop"
    breaks: Fail | Literal["cut", "end"] | None = None


Step = ScriptedReply | Fail


def say(
    text: str,
    *,
    reasoning: str | None = None,
    chunks: int | Sequence[str] | None = None,
    delay: float = 0,
    hold: threading.Event | None = None,
    usage: Usage | Mapping[str, int] = USUAL_USAGE,
    finish: Literal["stop", "length", "refusal"] = "stop",
) -> ScriptedReply:
    """Reply with text, a word at a time unless `chunks` gives the pieces or their number.

    `delay` is the seconds after each piece. With `hold`, the reply pauses after its first piece
    until the event is set.
    """
    if chunks is None:
        chunks = re.findall(r"\S+\s*|\s+", text)
    elif isinstance(chunks, int):
        edges = [len(text) * n // chunks for n in range(chunks + 1)]
        chunks = [text[edges[n] : edges[n + 1]] for n in range(chunks)]
    return ScriptedReply(chunks, (), reasoning, delay, hold, Usage.model_validate(usage), finish)


def call(tool_name: str, /, **input: Any) -> ScriptedReply:
    """Call one tool."""
    return raw_call(tool_name, json.dumps(input))


def raw_call(tool_name: str, arguments: str, *, id: str | None = None) -> ScriptedReply:
    """Call one tool with arguments that need not be JSON, or under an id of your choice."""
    return ScriptedReply(calls=[ScriptedCall(tool_name, arguments, id)])


def calls(
    *steps: ScriptedReply,
    text: str = "",
    reasoning: str | None = None,
    hold: threading.Event | None = None,
    usage: Usage | Mapping[str, int] = USUAL_USAGE,
    finish: Literal["stop", "length", "refusal"] = "stop",
) -> ScriptedReply:
    """Make several calls in one reply, or one call with text or reasoning before it."""
    answer = say(text, reasoning=reasoning, hold=hold, usage=usage, finish=finish)
    return replace(answer, calls=[each for step in steps for each in step.calls])


def fail(
    status: int,
    message: str = "The scripted model failed.",
    *,
    code: str | None = None,
    retry_after: float | str | None = None,
) -> Fail:
    """Answer with an HTTP error. `code` is the provider's own, such as `insufficient_quota`."""
    return Fail(status, message, code, retry_after)


def fail_midway(
    text: str = "", message: str = "Overloaded", *, code: str | None = None
) -> ScriptedReply:
    """Answer 200, stream `text`, then send an error event: an overload, unless `code` says else."""
    return replace(say(text), breaks=Fail(529, message, code))


def cut(text: str = "", *, cleanly: bool = False) -> ScriptedReply:
    """Stream `text`, then drop the connection; or, `cleanly`, end the HTTP body too soon."""
    return replace(say(text), breaks="end" if cleanly else "cut")
