"""Converts old JSON Schema drafts and OpenAPI 3.0 schemas to the current draft."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

MAX_DEPTH = 32

_ONE = ("items", "additionalProperties", "additionalItems", "contains", "not", "if", "then", "else")
_LISTED = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_OLD_DRAFTS = ("draft-03", "draft-04")


def with_parts(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which each schema that is directly inside has been through `change`."""

    def changed(part: Any) -> Any:
        return change(part) if isinstance(part, dict) else part

    copy = dict(schema)
    for key, value in schema.items():
        if key in _LISTED and isinstance(value, list):
            copy[key] = [changed(part) for part in value]
        elif key in _NAMED and isinstance(value, dict):
            copy[key] = {name: changed(part) for name, part in value.items()}
        elif key in _ONE:
            copy[key] = changed(value)
    return copy


def standardise(schema: Schema, depth: int = 0) -> Schema:
    """What lies deeper than `MAX_DEPTH` is left open, for the server to check."""
    if depth > MAX_DEPTH:
        return {}
    # Serialisers write null for a keyword that is not set.
    new = {k: v for k, v in schema.items() if v is not None or k in ("default", "const")}
    draft = new.pop("$schema", None)
    if isinstance(draft, str) and not any(old in draft for old in _OLD_DRAFTS):
        new["$schema"] = draft
    for exclusive, bound in _BOUNDS.items():
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    if new.pop("nullable", None) is True and isinstance(new.get("type"), str):
        new["type"] = list(dict.fromkeys([new["type"], "null"]))
    return with_parts(_with_required(new), lambda part: standardise(part, depth + 1))


def _with_required(schema: Schema) -> Schema:
    """Draft 3 marks each property with `required: true`. PHP writes no properties as `[]`."""
    properties, listed = schema.pop("properties", None), schema.pop("required", None)
    required = [name for name in listed if type(name) is str] if isinstance(listed, list) else []
    if isinstance(properties, dict):
        parts = {k: part if isinstance(part, dict | bool) else {} for k, part in properties.items()}
        marked = {k: part.get("required") for k, part in parts.items() if isinstance(part, dict)}
        required += [name for name, mark in marked.items() if mark is True]
        schema["properties"] = parts
    return schema | {"required": list(dict.fromkeys(required))} if required else schema
