"""Reads YAML as OpenAPI means it: JSON's values only, so a date or `no` is text.

PyYAML's own loader follows YAML 1.1, and its C version crashes the process on deep nesting.
"""

import re
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_VALUES = 5_000_000

_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


@dataclass
class _Open:
    value: Any
    anchor: str | None
    counted_before: int
    key: str | None = None

    def add(self, value: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            if isinstance(value, dict | list):
                raise ValueError("a key must be text")
            self.key = str(value)
        elif self.key == "<<":
            for merged in value if isinstance(value, list) else [value]:
                self.value = (merged if isinstance(merged, dict) else {}) | self.value
            self.key = None
        else:
            self.value[self.key], self.key = value, None

    @property
    def wants_key(self) -> bool:
        return self.key is None and isinstance(self.value, dict)


def read_yaml(text: str) -> Any:
    """Raises `yaml.YAMLError` or `ValueError`. An alias counts as all that it stands for."""
    stack, count = [_Open([], None, 0)], 0
    anchors: dict[str | None, tuple[Any, int]] = {}
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.ScalarEvent):
            is_plain = event.implicit[0] and not stack[-1].wants_key
            value = _plain(event.value) if is_plain else event.value
            size = 1 + len(event.value) // 100
            anchors[event.anchor] = value, size
            count += size
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise ValueError("it is nested too deeply")
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            stack.append(_Open(empty, event.anchor, count))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            closed, count = stack.pop(), count + 1
            value = closed.value
            anchors[closed.anchor] = value, count - closed.counted_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} comes before its anchor is complete")
            value, size = anchors[event.anchor]
            count += size
        else:
            continue
        if count > MAX_VALUES:
            raise ValueError(f"it stands for more than {MAX_VALUES:,} values")
        stack[-1].add(value)
    return next(iter(stack[0].value), None)


def _plain(text: str) -> Any:
    if len(text) < 6 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
