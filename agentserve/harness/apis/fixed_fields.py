"""Keeps `fixed` fields from the model, at any depth of an input, and fills in their values."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentserve.harness.apis.document import Json
from agentserve.harness.mcp_client.schema_dialects import with_parts

ValueOf = Callable[[str], Any]
"""Gives the value of a fixed field, by its name in the settings."""


def _folded(name: str) -> str:
    """Servers take `customerId`, `Customer_ID` and `customer_id[]` for the same field."""
    name = name.removesuffix("[]")
    return re.sub(r"[\s_.-]", "", name).casefold()


class FixedFields:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_folded(name): name for name in names}

    def name_of(self, field: str) -> str | None:
        innermost = field.removesuffix("[]").rpartition("[")[2].removesuffix("]")
        return self._names.get(_folded(field)) or self._names.get(_folded(innermost))

    def named_in(self, schema: Any) -> set[str]:
        found: set[str] = set()
        for branch in _branches(schema) if self._names else ():
            properties = branch.get("properties", {})
            found.update(filter(None, map(self.name_of, properties)))
            inside = (branch.get("items"), branch.get("additionalProperties"))
            found.update(*map(self.named_in, (*properties.values(), *inside)))
        return found

    def hidden_in(self, schema: Json) -> Json:
        """The schema that the model sees."""
        if not self._names:
            return schema
        shown = with_parts(schema, self.hidden_in)
        if "properties" in shown:
            kept = shown["properties"].items()
            shown["properties"] = {name: part for name, part in kept if not self.name_of(name)}
        if "required" in shown:
            shown["required"] = [name for name in shown["required"] if not self.name_of(name)]
        return shown

    def removed_from(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.removed_from(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {k: self.removed_from(item) for k, item in value.items() if not self._reaches(k)}

    def filled(self, schema: Any, value: Any, value_of: ValueOf, owed: set[str]) -> Any:
        """Set each fixed field that the schema declares in the objects of `value`.

        An object that was left out is made if it holds a field in `owed`, which are those that the
        request would otherwise lack. Else a model could leave out a filter that limits its view.
        """
        for branch in _branches(schema) if self._names else ():
            if isinstance(value, list):
                value = [self.filled(branch.get("items"), each, value_of, owed) for each in value]
            elif isinstance(value, dict):
                value = self._filled_object(branch, value, value_of, owed)
            elif value is None and "properties" in branch and self.named_in(branch) & owed:
                value = self._filled_object(branch, {}, value_of, owed) or None
        return value

    def _filled_object(self, schema: Json, given: Json, value_of: ValueOf, owed: set[str]) -> Json:
        properties, whole = schema.get("properties", {}), dict(given)
        owed = owed - set(map(self.name_of, properties))
        for key in dict.fromkeys([*given, *properties]):
            part = properties.get(key, schema.get("additionalProperties"))
            if key in properties and (name := self.name_of(key)):
                whole[key] = typed(value_of(name), part)
            elif (item := self.filled(part, given.get(key), value_of, owed)) is not None:
                whole[key] = item
        return whole

    def _reaches(self, key: str) -> bool:
        """In a query or a form, the key `customer_id[ne]` would be read as that field."""
        return any(map(self.name_of, (key, *re.split(r"[\[\]]", key))))


def typed(value: Any, schema: Json) -> Any:
    """A user's id is always text, and an API may want it as a number or in a list."""
    declared = schema.get("type")
    kinds = declared if isinstance(declared, list) else [declared]
    if "array" in kinds and not isinstance(value, list):
        return [typed(value, schema.get("items", {}))]
    is_whole = isinstance(value, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,99}", value)
    wants_number = "string" not in kinds and ("integer" in kinds or "number" in kinds)
    return int(value) if is_whole and wants_number else value


def _branches(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for each in (*schema.get("anyOf", ()), *schema.get("allOf", ())):
            yield from _branches(each)
