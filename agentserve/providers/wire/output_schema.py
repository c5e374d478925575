"""Rewrites a JSON schema in the subset that OpenAI and Anthropic can both enforce."""

import json
from typing import Any

from agentserve.providers.types import Request
from agentserve.sdk.tools.arguments import Json

_KEPT = ("type", "enum", "const", "title", "description")
_STRUCTURE = ("properties", "required", "additionalProperties", "items", "anyOf", "oneOf", "$defs")
_UNSAID = ("default", "discriminator")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


class _Inexpressible(Exception):
    """The subset has no free-form object, untyped value, tuple or recursion."""


def enforceable(schema: Json) -> Json | None:
    """Return the schema with every object closed, or None if that would change its meaning.

    Bounds move into descriptions. The server still checks the answer against the original.
    """
    try:
        rewritten = _rewrite(schema, schema.get("$defs", {}), ())
    except _Inexpressible:
        return None
    return rewritten if rewritten.get("type") == "object" else None


def _rewrite(node: Any, definitions: Json, inside: tuple[str, ...]) -> Json:
    if not isinstance(node, dict):
        raise _Inexpressible
    if "$ref" in node:
        name = node["$ref"].removeprefix("#/$defs/")
        if name in inside or name not in definitions:
            raise _Inexpressible
        beside = {key: value for key, value in node.items() if key != "$ref"}
        return _rewrite(definitions[name] | beside, definitions, (*inside, name))

    result = {key: node[key] for key in _KEPT if key in node}
    if choices := node.get("anyOf") or node.get("oneOf"):
        result["anyOf"] = [_rewrite(choice, definitions, inside) for choice in choices]
    elif node.get("type") == "object":
        if "properties" not in node or node.get("additionalProperties"):
            raise _Inexpressible
        fields = {
            name: _rewrite(field, definitions, inside) for name, field in node["properties"].items()
        }
        result |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    elif node.get("type") == "array":
        result["items"] = _rewrite(node.get("items"), definitions, inside)
    elif "type" not in node:
        raise _Inexpressible
    if node.get("format") in _FORMATS:
        result["format"] = node["format"]
    bounds = {key: node[key] for key in node if key not in (*result, *_STRUCTURE, *_UNSAID)}
    if bounds:
        result["description"] = f"{node.get('description', '')} {json.dumps(bounds)}".strip()
    return result


def unions(schema: Json) -> int:
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    return ("anyOf" in schema) + sum(map(unions, filter(None, [*children, schema.get("items")])))


def in_words(schema: Json) -> str:
    """Return what to add to the instructions where the server cannot be given the schema."""
    return f"\n\nGive your final answer as JSON alone, in this schema: {json.dumps(schema)}"


def openai_instructions(request: Request) -> str:
    if request.output_schema is None or request.quirks.output == "schema":
        return request.instructions
    return request.instructions + in_words(request.output_schema)


def openai_format(schema: Json) -> Json:
    strict = enforceable(schema)
    return {"name": "output", "schema": strict or schema, "strict": strict is not None}
