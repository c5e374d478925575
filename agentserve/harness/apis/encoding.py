"""Writes an operation's values into a request, so that each stays one value in its own place."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from agentserve.harness.apis.inputs import Values
from agentserve.harness.apis.operations import (
    FORM,
    MULTIPART,
    VARIABLE,
    Argument,
    Operation,
    is_json,
)
from agentserve.harness.apis.transport import Request
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import ToolError

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


def encode(base_url: str, operation: Operation, values: Values) -> Request:
    def at(place: str) -> Values:
        return [(each, value) for each, value in values if each.place == place]

    # Some documents tell two operations at one path apart by a query or a fragment.
    template, _, own_query = operation.path.partition("#")[0].partition("?")
    in_path = {each.name: (each, value) for each, value in at("path")}
    path = "/".join(_segment(each, in_path) for each in template.split("/"))
    own_query = VARIABLE.sub(lambda found: _in_path(*in_path[found[1]]), own_query)
    pairs = [pair for each, value in at("query") for pair in _pairs(each, value)]
    query = "&".join(filter(None, [own_query, urlencode(pairs, quote_via=quote, safe=",")]))
    headers = {"Accept": operation.accept}
    headers |= {each.name: _joined(each, value) for each, value in at("header")}
    if cookies := [f"{each.name}={quote(_joined(each, v), '')}" for each, v in at("cookie")]:
        headers["Cookie"] = "; ".join(cookies)
    content = b""
    if at("field") or at("body") or (operation.needs_body and operation.media_type):
        headers["Content-Type"], content = _body(operation.media_type, at("field"), at("body"))
    return Request(operation.method, f"{base_url}{path}?{query}".rstrip("?"), headers, content)


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _segment(template: str, values: dict[str, tuple[Argument, Any]]) -> str:
    for name in VARIABLE.findall(template):
        text = _joined(*values[name])
        # Many servers decode a path before they route it, so encoding the slashes is not enough.
        steps = {step.partition(";")[0] for step in re.split(r"[/\\]", text)}
        if not text or steps & {".", ".."}:
            why = "it is empty, or has a . or .. that would lead to another address"
            raise ToolError(f"{name} cannot be {text[:100]!r}: {why}. Nothing was sent.")
    return VARIABLE.sub(lambda found: _in_path(*values[found[1]]), template)


def _in_path(argument: Argument, value: Any) -> str:
    items = [quote(item, "") for item in _items(argument, value)]
    starts = {"label": ".", "matrix": f";{quote(argument.name, '')}="}
    start = starts.get(argument.style, "")
    return start + (start if start and argument.explode else ",").join(items)


def _joined(argument: Argument, value: Any) -> str:
    return _SEPARATORS.get(argument.style, ",").join(_items(argument, value))


def _items(argument: Argument, value: Any) -> list[str]:
    if argument.style == "json":
        return [_json(value)]
    if isinstance(value, dict) and argument.explode:
        return [f"{key}={as_text(item)}" for key, item in value.items()]
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in (key, as_text(item))]
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _pairs(argument: Argument, value: Any) -> Iterator[tuple[str, str]]:
    is_object = isinstance(value, dict)
    if argument.style == "deepObject" or (is_object and argument.place == "field"):
        yield from _in_brackets(argument.name, value)
    elif argument.style == "json" or not argument.explode:
        yield argument.name, _joined(argument, value)
    elif is_object:
        for key, item in value.items():
            yield from _pairs(replace(argument, name=key, place="field"), item)
    else:
        yield from ((argument.name, item) for item in _items(argument, value))


def _in_brackets(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict | list):
        yield name, as_text(value)
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _in_brackets(f"{name}[{key}]", item)


def _body(media_type: str, fields: Values, whole: Values) -> tuple[str, bytes]:
    value = whole[0][1] if whole else {each.name: item for each, item in fields}
    if is_json(media_type):
        return media_type, _json(value).encode()
    if isinstance(value, File):
        return value.media_type if "*" in media_type else media_type, value.data
    if not isinstance(value, dict):
        return "text/plain" if "*" in media_type else media_type, as_text(value).encode()
    fields = fields or [(Argument(key, "field", {}), item) for key, item in value.items()]
    if media_type == MULTIPART:
        return _multipart(fields)
    return FORM, urlencode([pair for each, v in fields for pair in _pairs(each, v)]).encode()


def _multipart(fields: Values) -> tuple[str, bytes]:
    parts: list[tuple[str, Any]] = []
    for each, value in fields:
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, File):
                parts.append((each.name, (item.name, item.data, item.media_type)))
            else:
                kind = "application/json" if isinstance(item, dict) else None
                parts.append((each.name, (None, as_text(item).encode(), kind)))
    written = httpx.Request("POST", "/", files=parts)
    return written.headers.get("Content-Type", MULTIPART), written.read()
