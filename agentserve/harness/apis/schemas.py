"""Turns an OpenAPI schema into a JSON Schema for a model: whole in itself, and of bounded size."""

from contextlib import suppress
from typing import Any

from agentserve.harness.apis.document import Document, Json
from agentserve.harness.mcp_client.schema_dialects import standardise

MAX_DEPTH = 10
MAX_PARTS = 600
MAX_DESCRIPTION_CHARS = 500

_KEPT = {
    *("type", "format", "enum", "const", "default", "nullable", "required", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems"),
}
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


class _TooLarge(Exception):
    pass


def input_schema(document: Document, schema: Any) -> Json:
    """A schema that is too large or holds itself is left open below, for the API to check."""
    for depth in range(MAX_DEPTH, 1, -1):
        with suppress(_TooLarge):
            return standardise(_Inliner(document, MAX_PARTS).part(schema, depth, ()))
    with suppress(_TooLarge):
        return standardise(_Inliner(document, 20 * MAX_PARTS).part(schema, 1, ()))
    return {}


def short(given: Any, most: int) -> str:
    text = given.strip() if isinstance(given, str) else ""
    return text if len(text) <= most else text[: most - 1] + "…"


class _Inliner:
    def __init__(self, document: Document, parts: int) -> None:
        self._document, self._left = document, parts

    def part(self, given: Any, depth: int, above: tuple[str, ...]) -> Json:
        self._left -= 1
        if self._left < 0:
            raise _TooLarge
        schema = self._document.resolved(given)
        if not isinstance(schema, dict):
            return {}
        new = _own_keywords(schema)
        if isinstance(reference := given.get("$ref"), str):
            if reference in above:
                return new
            above = (*above, reference)
        if depth > 0:
            new |= self._members(schema, depth - 1, above)
        # `oneOf` is read as `anyOf`, because the choices of real documents often overlap.
        if isinstance(choices := schema.get("oneOf") or schema.get("anyOf"), list) and choices:
            new["anyOf"] = [self.part(each, depth, above) for each in choices]
            new["anyOf"] += [{"type": "null"}] if schema.get("nullable") is True else []
        for each in schema["allOf"] if isinstance(schema.get("allOf"), list) else ():
            new = _merged(self.part(each, depth, above), new)
        return _without_read_only(new)

    def _members(self, schema: Json, depth: int, above: tuple[str, ...]) -> Json:
        members: Json = {}
        if isinstance(properties := schema.get("properties"), dict):
            members["properties"] = {
                name: {"readOnly": True}
                if self._is_read_only(each)
                else self.part(each, depth, above)
                for name, each in properties.items()
            }
        if isinstance(schema.get("items"), dict):
            members["items"] = self.part(schema["items"], depth, above)
        more = schema.get("additionalProperties")
        if isinstance(more, dict):
            members["additionalProperties"] = self.part(more, depth, above)
        elif more is True:
            members["additionalProperties"] = {}
        return members

    def _is_read_only(self, given: Any) -> bool:
        schema = self._document.resolved(given)
        return isinstance(schema, dict) and schema.get("readOnly") is True


def _own_keywords(schema: Json) -> Json:
    new = {key: value for key, value in schema.items() if key in _KEPT}
    kinds = new.get("type")
    if not all(kind in _TYPES for kind in (kinds if isinstance(kinds, list) else [kinds])):
        new.pop("type", None)
    if not isinstance(new.get("required"), list):
        new.pop("required", None)
    if new.get("nullable") is True and isinstance(new.get("enum"), list):
        new["enum"] = [*(each for each in new["enum"] if each is not None), None]
    if "contentMediaType" in schema and "contentEncoding" not in schema:
        new["format"] = "binary"
    said = short(schema.get("description"), MAX_DESCRIPTION_CHARS)
    # The model reads a pattern and we never run it, since it could hold the server for hours.
    if pattern := short(schema.get("pattern"), 200):
        said = f"{said} Pattern: {pattern}".strip()
    return new | {"description": said} if said else new


def _merged(base: Json, more: Json) -> Json:
    whole = base | more
    if "properties" in base and "properties" in more:
        whole["properties"] = dict(base["properties"])
        for name, each in more["properties"].items():
            whole["properties"][name] = _merged(base["properties"].get(name, {}), each)
    if "required" in base and "required" in more:
        whole["required"] = [*base["required"], *more["required"]]
    if "anyOf" in base and "anyOf" in more:
        whole["allOf"] = [*whole.get("allOf", ()), {"anyOf": base["anyOf"]}]
    return whole


def _without_read_only(schema: Json) -> Json:
    properties = schema.get("properties", {})
    if not (gone := [name for name, each in properties.items() if each.get("readOnly")]):
        return schema
    return schema | {
        "properties": {name: each for name, each in properties.items() if name not in gone},
        "required": [name for name in schema.get("required", ()) if name not in gone],
    }
