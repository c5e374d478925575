"""Serializes validated arguments as JSON, with defaults filled in, for an approver.

A model's own serializers are not asked, since they could hide or change a value that the tool gets.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python


def spell_fields(
    values: Mapping[str, Any], fields: Mapping[str, FieldInfo], given: Any
) -> dict[str, Any]:
    """Each value goes under the key by which an input gives it. `given` is what the input had."""
    given = given if isinstance(given, dict) else {}
    keys = {name: _key(name, fields.get(name), given) for name in values}
    return {keys[name]: _spell(value, given.get(keys[name])) for name, value in values.items()}


def _key(name: str, field: FieldInfo | None, given: dict[str, Any]) -> str:
    alias = field and field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    keys = [*(choice for choice in choices if isinstance(choice, str)), name]
    return next((key for key in keys if key in given), keys[0])


def _spell(value: Any, given: Any) -> Any:
    # A secret default stays hidden, and reading an iterator would leave the tool nothing.
    if isinstance(value, Secret | SecretStr | SecretBytes | Iterator):
        return f"<{type(value).__name__}>" if given is None else given
    if isinstance(value, RootModel):
        return _spell(value.root, given)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        values = {name: getattr(value, name) for name in fields} | (value.model_extra or {})
        return spell_fields(values, fields, given)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        values = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return spell_fields(values, getattr(value, "__pydantic_fields__", {}), given)
    if isinstance(value, Mapping):
        return spell_fields({_as_key(key): item for key, item in value.items()}, {}, given)
    if isinstance(value, set | frozenset):
        return sorted((_spell(item, None) for item in value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        alike = isinstance(given, list) and len(given) == len(value)
        return [_spell(item, given[n] if alike else None) for n, item in enumerate(value)]
    try:
        return json.loads(json.dumps(to_jsonable_python(value)), parse_constant=str)
    except ValueError:  # Its repr could hold an address, which differs after a restart.
        return repr(value) if isinstance(value, bytes) else f"<{type(value).__name__}>"


def _as_key(key: Any) -> str:
    spelled = _spell(key, None)
    return spelled if isinstance(spelled, str) else json.dumps(spelled)
