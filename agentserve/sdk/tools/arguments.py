"""Reads the arguments of a tool call from the text that a model wrote."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from agentserve.text.sanitize import clean

Json = dict[str, Any]


def join(pieces: Iterable[str]) -> str:
    """Join deltas, repairing the surrogate pairs that were split between them."""
    raw = "".join(pieces).encode("utf-16-le", "surrogatepass")
    return raw.decode("utf-16-le", "surrogatepass")


def call_input(arguments: str) -> Json | str:
    """Return the arguments as an object, or as they came if they cannot be stored as one."""
    try:
        value = json.loads(arguments.strip() or "{}")
        if isinstance(value, str):  # Some servers encode the arguments twice.
            value = json.loads(value)
        # The round trip refuses NaN, overflowing numbers and nesting too deep to serialise.
        value = from_json(json.dumps(clean(value), allow_nan=False))
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


def with_strings_decoded(input: Json | str, schema: Json) -> Json | str:
    """Decode each list or object that came as a JSON string, where no string would fit."""
    if isinstance(input, str):
        return input
    try:
        decoded = _decoded(input, [schema], schema)
        storable = input if decoded == input else call_input(json.dumps(decoded))
    except (RecursionError, LookupError, TypeError, AttributeError):
        return input  # An MCP server's schema can be anything. The tool's own check decides.
    return storable if isinstance(storable, dict) else input


def _decoded(value: Any, schemas: list[Any], root: Json) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    choices = [choice for schema in schemas for choice in _choices(schema, root)]
    if isinstance(value, str):
        kind = {"[": "array", "{": "object"}.get(value.lstrip()[:1])
        if not kind or _allowing("string", choices) or not _allowing(kind, choices):
            return value
        try:
            value = json.loads(value)
        except ValueError:
            return value
    if isinstance(value, list):
        lists = _allowing("array", choices)
        return [
            _decoded(item, [_item(each, place) for each in lists], root)
            for place, item in enumerate(value)
        ]
    objects = _allowing("object", choices)
    return {
        name: _decoded(item, [_field(each, name) for each in objects], root)
        for name, item in value.items()
    }


def _choices(schema: Any, root: Json) -> Iterator[Json]:
    if not isinstance(schema, dict):
        if schema:
            yield {}
    elif reference := schema.get("$ref"):
        target = root
        for name in reference.split("/")[1:]:
            target = target[name]
        yield from _choices(target, root)
    elif "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
        for option in options:
            yield from _choices(option, root)
    else:
        yield schema


def _allowing(kind: str, choices: list[Json]) -> list[Json]:
    return [choice for choice in choices if kind in choice.get("type", kind)]


def _item(schema: Json, place: int) -> Any:
    fixed = schema.get("prefixItems", ())
    return fixed[place] if place < len(fixed) else schema.get("items", True)


def _field(schema: Json, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties", True))
