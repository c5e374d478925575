"""Turns a server's content blocks into what author code and the model get."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from agentserve.harness.calls.result_files import WithFiles
from agentserve.sdk.context_parts.mcp import McpResult
from agentserve.sdk.files import File

_ATTACHED = "attachedAs"


def result_of(blocks: list[dict[str, Any]], data: Any) -> McpResult:
    return McpResult("\n".join(map(_text, blocks)), data, blocks)


def output_of(result: McpResult) -> Any:
    """All of a result for the model, but nothing twice: most servers repeat the data as text."""
    text, blocks = result.text, result.content
    if result.data is None:
        return text
    notes = {_payload(block): _text(block) for block in blocks if _is_binary(block)}
    data = _without_binary(result.data, notes) if notes else result.data
    inner = _unwrapped(result.data)
    payloads = [_payload(block) for block in blocks]
    if isinstance(inner, list) and any(payloads) and [_payload(each) for each in inner] == payloads:
        return text
    inner = _unwrapped(data)
    if text in ("", inner) or (isinstance(inner, list) and len(inner) == len(blocks) > 1):
        return inner
    if isinstance(data, dict) and text in data.values():
        return data
    with suppress(ValueError, RecursionError):
        if json.loads(text) in (data, inner):
            return inner
    return {"text": text, "data": data}


def has_files(result: McpResult) -> bool:
    return any(map(_is_file, result.content))


def with_files(result: McpResult) -> WithFiles:
    """A file is private, like the rest of a tool's output, unless it is marked as for the user."""
    blocks, files = [], []
    for block in result.content:
        file = _file_of(block) if _is_file(block) else None
        blocks.append(block | {_ATTACHED: file.name} if file else block)
        files += [file] if file else []
    return WithFiles(output_of(result_of(blocks, result.data)), files)


def _is_file(block: dict[str, Any]) -> bool:
    return block["type"] in ("image", "resource") and _is_binary(block)


def _file_of(block: dict[str, Any]) -> File | None:
    part = block.get("resource", block)
    name = unquote(str(part.get("uri", "")).partition("?")[0])
    try:
        file = File.from_json(
            {"name": name, "mediaType": part.get("mimeType"), "data": _payload(block)}
        )
    except ValueError:
        return None
    file.private = "user" not in ((block.get("annotations") or {}).get("audience") or ())
    return file


def _unwrapped(data: Any) -> Any:
    """The Python SDK wraps what is not an object in `result`, and other servers in `content`."""
    if isinstance(data, dict) and data.keys() in ({"result"}, {"content"}):
        return next(iter(data.values()))
    return data


def _payload(block: Any) -> Any:
    part = block.get("resource", block) if isinstance(block, dict) and "type" in block else None
    if not isinstance(part, dict):
        return None
    return next((part[key] for key in ("text", "data", "blob") if key in part), None)


def _is_binary(block: dict[str, Any]) -> bool:
    return "text" not in block.get("resource", block) and bool(_payload(block))


def _without_binary(data: Any, notes: dict[str, str]) -> Any:
    if isinstance(data, dict):
        return {key: _without_binary(value, notes) for key, value in data.items()}
    if isinstance(data, list):
        return [_without_binary(value, notes) for value in data]
    return notes.get(data, data) if isinstance(data, str) else data


def _text(block: dict[str, Any]) -> str:
    part = block.get("resource", block)
    if "text" in part:
        return str(part["text"])
    about = ", ".join(str(part[key]) for key in ("name", "uri", "mimeType") if part.get(key))
    if block["type"] == "resource_link":
        return f"[Link: {about}]"
    if _ATTACHED in block:
        return f"[Attached as {block[_ATTACHED]}: {about}]"
    return f"[Binary {block['type']}, not shown: {about}]"
