"""Writes outside values and text into Python source, where they stay literals and comments."""

import textwrap
from collections.abc import Iterator
from typing import Any

from agentserve.sdk.users import User

_COMMENT_CHARS = 400


def literal(value: Any) -> str:
    """Python for a JSON value or a user, with double quotes and nothing invisible."""
    if isinstance(value, User):
        details = {"name": value.name, "claims": dict(value.claims)}
        more = "".join(f", {name}={literal(each)}" for name, each in details.items() if each)
        return f"User({literal(value.id)}{more})"
    if isinstance(value, str):
        return '"' + "".join('\\"' if c == '"' else repr(c)[1:-1] for c in value) + '"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return repr(value)


def comment(text: str) -> Iterator[str]:
    shown = "".join(c if c.isprintable() else " " for c in text[:_COMMENT_CHARS])
    shown += "..." * (len(text) > _COMMENT_CHARS)
    return wrapped(shown)


def wrapped(text: str) -> Iterator[str]:
    return (f"# {line}" for line in textwrap.wrap(text, 92))
