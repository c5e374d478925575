"""Chooses a form's controls from a tool's JSON Schema, and reads what a person typed into them."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_WHOLE = re.compile(r"([-+]?[0-9]{1,300})(\.0*)?")
_NULL = {"type": "null"}


@dataclass(frozen=True)
class Field:
    """`control` is `text`, `choice`, `number` or `json`. A choice holds its value as JSON."""

    name: str
    control: str
    type: str
    description: str
    required: bool
    placeholder: str
    choices: list[tuple[str, str]]
    nullable: bool

    def write(self, value: Any) -> str:
        """Return what the control holds for this value."""
        if value is None:
            return ""
        if isinstance(value, str) and self.control in ("text", "number"):
            return value
        return json.dumps(value, ensure_ascii=False, indent=2 if self.control == "json" else None)

    def read(self, text: str) -> Any:
        """Return the value that a person typed, or raise a `ValueError` that is fit to show."""
        if self.control == "text" and (text or not self.nullable):
            return _with_plain_breaks(text)
        if not (text := text.strip()):
            if self.nullable:
                return None
            raise ValueError("Enter a value.")
        return self._read_number(text) if self.control == "number" else _read_json(text)

    def _read_number(self, text: str) -> int | float | str:
        whole = _WHOLE.fullmatch(text)
        if self.type == "integer" and not whole:
            raise ValueError("Enter a whole number, such as 1200, with no separators.")
        if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise ValueError("Enter a number, such as 1200.50, with no separators.")
        # A float would round an amount of money.
        if self.type == "decimal":
            return text
        return int(whole[1]) if whole else float(text)


class UnreadableFields(ValueError):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {problem}" for name, problem in problems.items()))
        self.problems = problems


def fields_of(schema: Schema) -> list[Field]:
    required = schema.get("required", [])
    return [
        _field(name, _plain(part, schema), name in required)
        for name, part in schema.get("properties", {}).items()
    ]


def read_edits(
    fields: Iterable[Field], shown: Mapping[str, Any], typed: Mapping[str, str]
) -> dict[str, Any]:
    """Return the values that a person changed. A control that they left alone changes nothing."""
    edits, problems = {}, {}
    for field in fields:
        before = field.write(shown.get(field.name))
        text = typed.get(field.name, before)
        if _with_plain_breaks(text) == _with_plain_breaks(before):
            continue
        try:
            edits[field.name] = field.read(text)
        except ValueError as problem:
            problems[field.name] = str(problem)
    if problems:
        raise UnreadableFields(problems)
    return edits


def _field(name: str, schema: Schema, required: bool) -> Field:
    kinds = _kinds(schema)
    plain = [kind for kind in kinds if kind != "null"]
    # This pair is how pydantic describes a Decimal.
    kind = "decimal" if plain == ["number", "string"] else plain[0] if len(plain) == 1 else "any"
    values = [True, False] if kind == "boolean" else schema.get("enum", [])
    controls = {"string": "text", "integer": "number", "number": "number", "decimal": "number"}
    control = "choice" if values else controls.get(kind, "json")
    placeholder = {"array": "[ … ]", "object": "{ … }"}.get(kind, "")
    if schema.get("default") is not None:
        placeholder = _label(schema["default"])
    return Field(
        name=name,
        control=control,
        type=schema.get("format", kind) if kind == "string" else kind,
        description=schema.get("description", ""),
        required=required,
        placeholder=placeholder,
        choices=[(json.dumps(v, ensure_ascii=False), _label(v)) for v in values if v is not None],
        nullable="null" in kinds or _NULL in schema.get("anyOf", []),
    )


def _kinds(schema: Schema) -> list[str]:
    if named := schema.get("type"):
        return [str(kind) for kind in (named if isinstance(named, list) else [named])]
    options = schema.get("anyOf", [])
    return [str(each.get("type", "any")) if isinstance(each, dict) else "any" for each in options]


def _plain(part: Schema | bool, root: Schema) -> Schema:
    """See through `X | None` and a reference, keeping the parameter's own description."""
    if isinstance(part, bool):
        return {}
    options = [option for option in part.get("anyOf", []) if option != _NULL]
    single = len(options) == 1 and isinstance(options[0], dict)
    schema: Schema = options[0] | part if single else part
    target: Schema = root.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], {})
    return target | schema


def _label(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _with_plain_breaks(text: str) -> str:
    """A browser sends every line break of a form as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_json(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"Enter valid JSON: {error}.") from None
    return value
