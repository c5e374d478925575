"""Finds the markers with which a reply cites passages: [3], [3, 5] or [3][5]."""

import re
from collections.abc import Mapping
from typing import Any

# Code is matched so that it is passed over, since `rows[1]` cites nothing.
_MARKER = re.compile(r"```.*?```|`[^`\n]*`|\[(\d{1,6}(?: ?[,;] ?\d{1,6})*)\](?!\()", re.DOTALL)


def cited_numbers(text: str) -> list[int]:
    """Each number once, in the order of its first mention."""
    return list(dict.fromkeys(n for found in _MARKER.finditer(text) for n in _numbers(found)))


def with_sources(value: Any, places: Mapping[int, str]) -> Any:
    """Write out where each marker points, in a text or in the strings of a JSON value."""

    def written(found: re.Match[str]) -> str:
        named = [places[number] for number in _numbers(found) if number in places]
        return f"(source: {'; '.join(named)})" if named else found[0]

    if isinstance(value, dict):
        return {key: with_sources(each, places) for key, each in value.items()}
    if isinstance(value, list):
        return [with_sources(each, places) for each in value]
    return _MARKER.sub(written, value) if isinstance(value, str) else value


def _numbers(found: re.Match[str]) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", found[1] or "")]
