"""Reads a function's signature and docstring as a JSON schema and a validator."""

import inspect
import json
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, cast, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from agentserve.sdk.context import Context
from agentserve.sdk.files import JSON_SCHEMA as FILE_SCHEMA
from agentserve.sdk.tools.whole_input import spell_fields
from agentserve.text.error_hints import explain, summarise
from agentserve.text.sanitize import clean, finite_schema

MAX_ERRORS = 20
# The parameter for a script's context. No input can have this name.
SCRIPT_CONTEXT = "\0ctx"


class InvalidInput(ValueError):
    """A call's input does not fit the tool. The message names each field."""


class Signature:
    """The inputs of one function. Raises TypeError if JSON cannot carry them."""

    _fields: Mapping[str, FieldInfo] = {}

    def __init__(self, function: Callable[..., Any]) -> None:
        self.description, notes = _read_docstring(inspect.getdoc(function) or "")
        self.context_parameter: str | None = None
        fields = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"parameter {name!r}: a tool takes named parameters only")
            annotation = resolve_annotation(function, parameter)
            if annotation in (Context, Context | None) or (name == "ctx" and annotation is Any):
                self.context_parameter = name
                continue
            for note in get_args(annotation) if get_origin(annotation) is Annotated else ():
                if isinstance(note, str):
                    notes[name] = note
            fields[name] = _with_default(annotation, parameter.default)
        try:
            self._adapter = _adapter(fields)
            self.schema = without_titles(finite_schema(self._adapter.json_schema()))
        except PydanticUserError as error:
            raise TypeError(_bad_field_message(fields) or error.message) from None
        if repr(FILE_SCHEMA["properties"]) in repr(self.schema):
            fix = "Take its name as a str, and get it with ctx.files.get(name)"
            raise TypeError(f"a parameter is a File, which a model cannot write. {fix}")
        self._fields = {name: FieldInfo.from_annotation(each) for name, each in fields.items()}
        for name, schema in self.schema["properties"].items():
            if name in notes:
                schema.setdefault("description", notes[name])

    def validate(self, input: object) -> dict[str, Any]:
        if not isinstance(input, dict):
            raise InvalidInput("The input must be a JSON object, with one key for each argument.")
        try:
            # Through JSON, so that strict types accept their JSON spelling of a date or a tuple.
            return self._adapter.validate_json(json.dumps(clean(input)))
        except ValidationError as invalid:
            names = list(self.schema["properties"])
            reasons = [explain(error, names) for error in invalid.errors()[:MAX_ERRORS]]
            if invalid.error_count() > MAX_ERRORS:
                reasons.append(f"and {invalid.error_count() - MAX_ERRORS} more")
            raise InvalidInput(clean("Invalid input. " + "; ".join(reasons))) from None
        except Exception as error:
            # An author's validator may raise anything, and that must not take the turn down.
            raise InvalidInput(clean(f"Invalid input. {summarise(error)}")) from error

    def whole_input(self, input: object, arguments: dict[str, Any]) -> dict[str, Any]:
        return spell_fields(arguments, self._fields, input)


class _NoInput(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ModelSignature(Signature):
    """A script's inputs are a model's fields, and its arguments their JSON form."""

    def __init__(self, input: type[BaseModel] | None, description: str) -> None:
        self.description = description
        self.context_parameter = SCRIPT_CONTEXT
        self._adapter = TypeAdapter[Any](input or _NoInput)
        schema = finite_schema(self._adapter.json_schema())
        # A model that contains itself is only referred to, and providers want an object on top.
        if reference := schema.pop("$ref", None):
            schema |= schema["$defs"][reference.rpartition("/")[2]]
        self.schema = without_titles(schema)

    def validate(self, input: object) -> dict[str, Any]:
        model = super().validate(input)
        return dict(self._adapter.dump_python(model, mode="json", by_alias=True))


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    if "\n" not in text:
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse("\n" + text)
    notes = {
        each.arg_name: " ".join(each.description.split())
        for each in parsed.params
        if each.description
    }
    if not notes:
        return text, {}
    parsed.meta = [each for each in parsed.meta if each not in parsed.params]
    return docstring_parser.compose(parsed).strip(), notes


def resolve_annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    # One at a time, since the return type and `Context` may be imported for type checkers only.
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    names = {"Context": Context, **getattr(inspect.unwrap(function), "__globals__", {})}
    try:
        return get_type_hints(holder, names, {}, include_extras=True)[parameter.name]
    except NameError as error:
        raise TypeError(f"parameter {parameter.name!r}: {error}") from None


def _with_default(annotation: Any, default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return annotation
    return Annotated[annotation, default if isinstance(default, FieldInfo) else Field(default)]


def _adapter(fields: dict[str, Any]) -> TypeAdapter[dict[str, Any]]:
    # Unlike a model, a TypedDict allows fields named `schema`, `json` or `_private`.
    shape = cast(Any, TypedDict)("Input", fields)
    shape.__pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)
    return TypeAdapter(shape)


def _bad_field_message(fields: dict[str, Any]) -> str | None:
    for name, annotation in fields.items():
        try:
            _adapter({name: annotation}).json_schema()
        except PydanticUserError:
            return (
                f"parameter {name!r}: its type has no JSON form. "
                "Use plain types, a dataclass or a pydantic model"
            )
    return None


def without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles repeat the names and cost tokens. A property called `title` stays."""
    schema.pop("title", None)
    children = [schema.get(key) for key in ("items", "additionalProperties", "propertyNames")]
    for key in ("properties", "patternProperties", "$defs"):
        children += schema.get(key, {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        children += schema.get(key, [])
    for child in children:
        if isinstance(child, dict):
            without_titles(child)
    return schema
