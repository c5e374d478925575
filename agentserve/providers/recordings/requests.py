"""Converts a model request to its recorded form, and compares two of those."""

import difflib
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from agentserve.providers.types import AssistantMessage, Message, Request, UserMessage
from agentserve.sdk.agent import Model

_DIFF_LINES = 40
_LINE_CHARS = 200


def what_is_new(
    request: Request, model: Model | None, last: tuple[Request, Model | None] | None
) -> dict[str, Any]:
    """Leave out what the last request had, and the reply to it. `model` is the declared one."""
    before, messages = _prompt(*last) if last else {}, request.messages
    sent = {
        name: value for name, value in _prompt(request, model).items() if value != before.get(name)
    }
    known = len(last[0].messages) if last else 0
    if last and list(messages[:known]) != list(last[0].messages):
        sent["restart"], known = True, 0
    elif last and len(messages) > known and isinstance(messages[known], AssistantMessage):
        known += 1
    tools = {
        call.call_id: call.tool_name
        for message in messages
        if isinstance(message, AssistantMessage)
        for call in message.calls
    }
    return sent | {"messages": [_message(each, tools) for each in messages[known:]]}


def _prompt(request: Request, model: Model | None) -> dict[str, Any]:
    """A model's address is left out: it may hold a password, and it is not part of the question."""
    tools = {t.name: {"description": t.description, "input": t.schema} for t in request.tools}
    return {
        "model": model and model.model_dump(include={"id", "params"}, exclude_defaults=True),
        "instructions": request.instructions.split("\n"),
        "tools": dict(sorted(tools.items())) or None,
        "outputSchema": request.output_schema,
    }


def _message(message: Message, tools: dict[str, str]) -> dict[str, Any]:
    if isinstance(message, UserMessage):
        # A tool's files are only named in its text, since they often hold the time they were made.
        files = [file.digest for file in message.files]
        return {"user": message.text} | ({"files": files} if files else {})
    if isinstance(message, AssistantMessage):
        calls = [{"tool": call.tool_name, "input": call.input} for call in message.calls]
        return {"assistant": message.text} | ({"calls": calls} if calls else {})
    kind = "error" if message.is_error else "result"
    return {"tool": tools.get(message.call_id, ""), kind: message.text}


def as_text(sent: dict[str, Any], builtins: Collection[str] = ()) -> str:
    """Lines to compare and to read. The order of keys makes no difference.

    Tools in `builtins` count by name alone, so that a release may reword them.
    """
    return "\n".join(_lines(sent, builtins))


def _lines(sent: dict[str, Any], builtins: Collection[str]) -> Iterator[str]:
    for name, value in sorted(sent.items(), key=lambda item: (item[0] == "messages", item[0])):
        if name == "instructions" and isinstance(value, list):
            yield from (f"instructions: {line}" for line in value)
        elif name == "tools" and isinstance(value, dict):
            for tool, parts in sorted(value.items()):
                yield from _fields(
                    f"tool {tool}", {"kind": "built in"} if tool in builtins else parts
                )
        elif name == "messages" and isinstance(value, list):
            for message in value:
                yield from _fields("message", message)
        else:
            yield f"{name}: {_json(value)}"


def _fields(label: str, value: Any) -> Iterator[str]:
    for name, part in sorted(value.items()) if isinstance(value, dict) else [("", value)]:
        lines = part.split("\n") if isinstance(part, str) else [_json(part)]
        yield from (f"{label}, {name}: {line}" for line in lines)


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def difference(recorded: str, sent: str) -> str:
    old, new = recorded.split("\n"), sent.split("\n")
    lines = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            lines += [f"- {_excerpt(line, new[c:d], n)}" for n, line in enumerate(old[a:b])]
            lines += [f"+ {_excerpt(line, old[a:b], n)}" for n, line in enumerate(new[c:d])]
    more = [f"and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES)
    return "\n".join(lines[:_DIFF_LINES] + more)


def _excerpt(line: str, others: Sequence[str], number: int) -> str:
    """A long line is shown from just before where it differs from its counterpart."""
    if len(line) <= _LINE_CHARS:
        return line
    label, other = line.partition(": ")[0], "".join(others[number : number + 1])
    pairs = enumerate(zip(line, other, strict=False))
    start = next((n for n, (a, b) in pairs if a != b), min(len(line), len(other))) - 60
    text = line if start <= len(label) + 2 else f"{label}: ...{line[start:]}"
    return text[:_LINE_CHARS] + "..." * (len(text) > _LINE_CHARS)
