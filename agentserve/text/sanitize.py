"""Makes outside text safe to store and to send: no NUL, no lone surrogate."""

import json
import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_BEYOND_ASCII = re.compile("[^\x00-\x7e]")


def clean(value: Any) -> Any:
    """Return a JSON value with U+FFFD in place of each character that PostgreSQL refuses."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item) for item in value]
    return value


def finite_schema(schema: Any) -> Any:
    """Return a schema without its defaults, bounds and lists that hold infinity or NaN.

    JSON has no way to write those numbers.
    """
    if isinstance(schema, dict):
        return {key: finite_schema(item) for key, item in schema.items() if _is_finite(item)}
    return list(map(finite_schema, schema)) if isinstance(schema, list) else schema


def _is_finite(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


def visible_json(value: Any, indent: int | None = None) -> str:
    """JSON with nothing invisible in it: an approver sees all of an input."""
    return _BEYOND_ASCII.sub(
        lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1],
        json.dumps(value, indent=indent, ensure_ascii=False),
    )


Text = Annotated[str, BeforeValidator(clean)]
Json = Annotated[Any, BeforeValidator(clean)]
