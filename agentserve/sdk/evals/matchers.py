"""Matchers for the expected values of checks, such as `includes` and `satisfies`."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentserve.text.error_hints import summarise

_SHOWN_CHARS = 2000


@dataclass(frozen=True, repr=False)
class Matcher:
    description: str
    accepts: Callable[[Any], bool]

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def __bool__(self) -> bool:
        raise TypeError(f"A matcher checks nothing by itself. Write t.check(value, {self!r}).")


def includes(part: Any, *, ignore_case: bool = False) -> Matcher:
    """Text that has this text or pattern, a list that has this item, or a dict that has these."""
    if isinstance(part, str | Mapping) and not part:
        raise ValueError(f"includes({part!r}) would accept anything.")

    def accepts(value: Any) -> bool:
        if isinstance(value, list | tuple | set):
            return any(matches(item, part) or (ignore_case and same(item)) for item in value)
        if isinstance(value, Mapping):
            return matches(value, part) if isinstance(part, Mapping) else part in value
        if not isinstance(value, str):
            return False
        if isinstance(part, re.Pattern):
            return bool(re.search(part.pattern, value, part.flags | re.I * ignore_case))
        return str(part).casefold() in value.casefold() if ignore_case else str(part) in value

    def same(item: Any) -> bool:
        return isinstance(item, str) and item.casefold() == str(part).casefold()

    return Matcher(f"includes {show(part)}{', in any case' * ignore_case}", accepts)


def satisfies(predicate: Callable[[Any], object], description: str | None = None) -> Matcher:
    """A value for which the function returns something true."""
    if inspect.iscoroutinefunction(predicate):
        raise TypeError("satisfies() takes a plain function, not an async one.")
    name = getattr(predicate, "__name__", "<lambda>")
    words = description or ("the condition" if name == "<lambda>" else name)
    return Matcher(f"satisfies {words}", lambda value: bool(predicate(value)))


def matches(value: Any, expected: Any) -> bool:
    """A dict needs only the keys that are named. A matcher may stand for any part."""
    if isinstance(expected, Matcher):
        return expected.accepts(value)
    if isinstance(expected, re.Pattern):
        return isinstance(value, str) and bool(expected.search(value))
    if isinstance(expected, Mapping):
        return isinstance(value, Mapping) and all(
            key in value and matches(value[key], part) for key, part in expected.items()
        )
    if isinstance(expected, list | tuple):
        alike = isinstance(value, list | tuple) and len(value) == len(expected)
        return alike and all(map(matches, value, expected))
    # To Python, True is 1.
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def show(value: Any) -> str:
    try:
        return cut(repr(value))
    except Exception as error:
        return f"<{summarise(error)}>"


def cut(text: str, most: int = _SHOWN_CHARS) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"
