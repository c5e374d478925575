"""Decides which of an operation's arguments the model gives, and under what names."""

import re
from collections.abc import Mapping
from typing import Any

from agentserve.harness.apis.document import Json
from agentserve.harness.apis.fixed_fields import FixedFields, ValueOf, typed
from agentserve.harness.apis.operations import MULTIPART, Argument, Operation, is_json
from agentserve.harness.mcp_client.schemas import check_input
from agentserve.sdk.apis import Api
from agentserve.sdk.tools.decorator import InvalidInput
from agentserve.text.error_hints import hint

IDEMPOTENCY_KEY = re.compile(r"(x-)?idempotency[-_]?key", re.IGNORECASE)

# With one of these a model could change where a request goes, what it does or who it is from.
_RESERVED_HEADER = re.compile(
    r"host|accept(-encoding)?|content-(type|length|encoding)|transfer-encoding|connection|upgrade"
    r"|te|expect|cookie|(proxy-)?authorization|forwarded|x-forwarded-.*|x-(original|rewrite)-url"
    r"|x-(http-)?method(-override)?",
    re.IGNORECASE,
)
_A_FILE = "The name or id of a file in this conversation."

Values = list[tuple[Argument, Any]]


class Inputs:
    def __init__(self, operation: Operation, api: Api) -> None:
        self.operation, self._fixed = operation, FixedFields(api.fixed)
        self._set: list[tuple[Argument, str]] = []
        self._given: dict[str, Argument] = {}
        for each in operation.arguments:
            if each.place != "body" and (name := self._fixed.name_of(each.name)):
                self._set.append((each, name))
            elif not _is_the_servers(each, api):
                self._given[self._key(each)] = each
        self.schema: Json = {
            "type": "object",
            "properties": {key: self._shown(each) for key, each in self._given.items()},
            "required": [key for key, each in self._given.items() if each.required],
            "additionalProperties": False,
        }

    @property
    def fixed_names(self) -> set[str]:
        """The fixed fields that this operation has."""
        inside = (self._fixed.named_in(each.schema) for each in self._given.values())
        return {name for _, name in self._set}.union(*inside)

    def checked(self, input: object) -> Json:
        """The input less what it says of fixed fields, so that an approver sees what is sent."""
        if not isinstance(input, dict):
            return check_input(self.schema, input)
        kept = {}
        for key, value in input.items():
            if argument := self._given.get(key):
                # Models write null for what they leave out. In a JSON body it may clear a field.
                if value is not None or self._takes_null(argument):
                    kept[key] = self._fixed.removed_from(value)
            elif not self._fixed.name_of(key):
                advice = hint(key, self._given)
                raise InvalidInput(f"Invalid input. There is no field {key[:100]!r}; {advice}")
        return check_input(self.schema, kept)

    def values(self, input: Mapping[str, Any], value_of: ValueOf) -> Values:
        """Each argument that is sent, with its value. `input` has been checked."""
        values = [(each, typed(value_of(name), each.schema)) for each, name in self._set]
        owed = self.fixed_names - {name for _, name in self._set}
        for key, each in self._given.items():
            value = self._fixed.filled(each.schema, input.get(key), value_of, owed)
            if value is not None or key in input:
                values.append((each, value))
        return values

    def takes_file(self, argument: Argument) -> bool:
        kind = self.operation.media_type
        is_raw = argument.place == "body" and not is_json(kind)
        is_part = argument.place == "field" and kind == MULTIPART
        schema = argument.schema.get("items", argument.schema)
        return (is_raw or is_part) and schema.get("format") == "binary"

    def _takes_null(self, argument: Argument) -> bool:
        if argument.place != "field" or not is_json(self.operation.media_type):
            return False
        schema = argument.schema
        return any("null" in each.get("type", "") for each in (schema, *schema.get("anyOf", ())))

    def _shown(self, argument: Argument) -> Json:
        schema = self._fixed.hidden_in(argument.schema)
        if not self.takes_file(argument):
            return schema
        said = {"description": f"{schema.get('description', '')} {_A_FILE}".strip()}
        text = {"type": "string"}
        return said | ({"type": "array", "items": text} if "items" in schema else text)

    def _key(self, argument: Argument) -> str:
        """Providers take only these characters in a field's name."""
        own = re.sub(r"[^A-Za-z0-9_.-]+", "_", argument.name.strip("$[]"))[:50] or "value"
        place = argument.place.replace("field", "body")
        numbered = (f"{place}_{own}_{n}" for n in range(2, len(self._given) + 3))
        if free := [key for key in (own, f"{place}_{own}") if key not in self._given]:
            return free[0]
        return next(key for key in numbered if key not in self._given)


def _is_the_servers(argument: Argument, api: Api) -> bool:
    name = argument.name.lower()
    if argument.place == "header":
        is_set = name in map(str.lower, api.headers) or IDEMPOTENCY_KEY.fullmatch(name)
        return bool(is_set or _RESERVED_HEADER.fullmatch(name))
    if argument.place == "cookie":
        return "cookie" in map(str.lower, api.headers)
    return argument.place == "query" and name in map(str.lower, api.query)
