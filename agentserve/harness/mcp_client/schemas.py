"""Makes a server's tool acceptable to every provider, since one refusal fails the whole request."""

import hashlib
import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agentserve.harness.mcp_client.schema_dialects import Schema, with_parts
from agentserve.sdk.tools.signature import MAX_ERRORS, InvalidInput

MAX_NAME_CHARS = 64

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINATIONS, "not", "enum", "const", "$schema", "$ref")
_LOCAL_REFERENCE = re.compile(r"#/(\$defs|definitions)/([^/]+)")


def safe_name(connection: str, tool: str, taken: Container[str]) -> str:
    """A changed name ends in a hash of the real one, so no other tool of the server affects it."""
    name = f"{connection}__{tool}"
    if len(name) <= MAX_NAME_CHARS and not _UNSAFE.search(name) and name not in taken:
        return name
    return hashed_name(connection, tool)


def hashed_name(connection: str, tool: str) -> str:
    name = f"{connection}__{tool}"
    digest = hashlib.sha256(tool.encode(errors="replace")).hexdigest()[:8]
    return f"{_UNSAFE.sub('_', name)[: MAX_NAME_CHARS - 9]}_{digest}"


def for_model(schema: Schema) -> Schema:
    """A plain object at the top. A call is checked against the server's own schema."""
    schema = _valid_part(schema)
    forms: dict[str, list[Any]] = {}
    for branch in _branches(schema, schema, set()):
        for name, part in branch.get("properties", {}).items():
            if part not in forms.setdefault(name, []):
                forms[name].append(part)
    # Branches that differ in a property, such as the tag of a union, offer each of its forms.
    properties = {
        name: ways[0] if len(ways) == 1 else {"anyOf": ways} for name, ways in forms.items()
    }
    kept = _target(schema, schema) | schema
    kept = {key: value for key, value in kept.items() if key not in _NOT_AT_THE_TOP}
    properties |= schema.get("properties", {})
    return _with_items(kept | {"type": "object", "properties": properties})


def _valid_part(schema: Schema) -> Schema:
    """Leave out each keyword that is not valid JSON Schema, and keep the rest."""
    from jsonschema import Draft7Validator

    # Of the drafts, this one is quickest to check and also takes the older form of a tuple.
    is_valid = Draft7Validator(Draft7Validator.META_SCHEMA).is_valid

    def prune(part: Schema) -> Schema:
        return {k: v for k, v in with_parts(part, prune).items() if is_valid({k: v})}

    # That draft does not know `$defs`, and would not look inside.
    inside = {"definitions": schema.get("$defs", {})}
    return schema if is_valid(schema) and is_valid(inside) else prune(schema)


def _branches(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    if schema and isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        yield schema
        combined = (part for key in _COMBINATIONS for part in schema.get(key, ()))
        for part in (_target(schema, root), *combined):
            yield from _branches(part, root, seen)


def _target(schema: Schema, root: Schema) -> Schema:
    reference = _LOCAL_REFERENCE.fullmatch(schema.get("$ref", ""))
    named = reference and root.get(reference[1])
    target = named.get(reference[2]) if reference and isinstance(named, dict) else None
    return target if isinstance(target, dict) else {}


def _with_items(schema: Schema) -> Schema:
    """OpenAI refuses an array that does not say what it holds."""
    repaired, kind = with_parts(schema, _with_items), schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        repaired.setdefault("items", {})
    return repaired


def check_input(schema: Schema, input: object) -> dict[str, Any]:
    """Refuse what cannot fit, so that nobody is asked to approve it. The server checks the rest."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    if not isinstance(input, dict):
        raise InvalidInput("The input must be a JSON object, with one key for each argument.")
    if _has_pattern(schema):
        return input
    reasons = []
    with suppress(Exception):  # A broken schema can raise anything.
        draft = validators.validator_for(schema, Draft202012Validator)
        # An empty registry fetches no `$ref`.
        errors = draft(schema, registry=Registry()).iter_errors(input)
        reasons = [
            f"{'.'.join(map(str, error.absolute_path)) or 'input'}: {error.message[:300]}"
            for error in islice(errors, MAX_ERRORS)
        ]
    if reasons:
        raise InvalidInput("Invalid input. " + "; ".join(reasons))
    return input


def _has_pattern(schema: Schema) -> bool:
    """A stranger's regular expression could hold the event loop for hours."""
    return bool(re.search(r'"pattern": "|"patternProperties"', json.dumps(schema)))
