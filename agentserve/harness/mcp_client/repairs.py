"""Repairs a server's answers before the SDK checks them, since it refuses each one as a whole."""

from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from agentserve.harness.mcp_client.schema_dialects import standardise
from agentserve.sdk.tools.arguments import Json

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


class Repairs:
    """The SDK's middleware. `left_out` says why for each entry of the last page that it dropped."""

    def __init__(self) -> None:
        self.left_out: list[str] = []

    async def __call__(self, message: Any, call_next: Callable[[Any], Awaitable[Json]], /) -> Json:
        answer = await call_next(message)
        if message.method == "tools/list":
            return answer | {"tools": self._tools(answer.get("tools"))}
        if message.method == "tools/call" and answer.get("resultType", "complete") == "complete":
            content = answer.get("content") or []
            if isinstance(content, list):
                return answer | {"content": [_block(each) for each in content]}
        return answer

    def _tools(self, entries: Any) -> list[Json]:
        self.left_out = []
        if not isinstance(entries, list):
            self.left_out.append("A page of its tools holds no list.")
            return []
        tools = []
        for entry in entries:
            try:
                tools.append(_tool(entry))
            except ValueError as error:
                self.left_out.append(str(error))
        return tools


def _tool(entry: Any) -> Json:
    """Only what this client uses is kept, so nothing else can be at fault."""
    name = entry.get("name") if isinstance(entry, dict) else None
    if not (name and isinstance(name, str)):
        raise ValueError("One of its tools has no name, and is left out.")
    schema = entry.get("inputSchema") or {}
    kind = schema.get("type") or "object" if isinstance(schema, dict) else None
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        raise ValueError(f"The tool {name[:128]!r} is left out: its input is not a JSON object.")
    hints = entry["annotations"] if isinstance(entry.get("annotations"), dict) else {}
    texts = entry.get("description"), entry.get("title")
    return {
        "name": name,
        "description": next((text for text in texts if text and isinstance(text, str)), ""),
        "inputSchema": standardise(schema) | {"type": "object"},
        "annotations": {
            hint: hints.get(hint) in (True, "true") for hint in ("readOnlyHint", "destructiveHint")
        },
    }


def _block(block: Any) -> Json:
    block = block if isinstance(block, dict) else {}
    try:
        _BLOCK.validate_python(block, by_name=False)
    except ValidationError:
        return _replacement(block)
    return dict(block) if "type" in block else _replacement(block)


def _replacement(block: Json) -> Json:
    if isinstance(block.get("text"), str):
        return {"type": "text", "text": block["text"]}
    if isinstance(block.get("data"), str):
        file = {"uri": "", "blob": block["data"], "mimeType": str(block.get("mimeType") or "")}
        return {"type": "resource", "resource": file}
    kind = str(block.get("type", "no type"))[:100]
    return {"type": "text", "text": f"[Content that cannot be read, not shown: {kind}]"}
