"""Reads a request's body or query into a pydantic model, or refuses it with the cause."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from agentserve.config import get_config
from agentserve.text.error_hints import first_faults, too_many_faults
from agentserve.text.json_size import JsonTooLarge, check_value_count
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal


class Body(BaseModel):
    """A JSON body. Types are exact, and an unknown field is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, defer_build=True
    )


class Query(BaseModel):
    """A query string. Its values arrive as text, and an unknown name is an error."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", defer_build=True)


Shape = TypeVar("Shape", bound=BaseModel)


class AlwaysJson(DefaultContentNegotiation):
    """The API has one format, so `Accept` cannot turn an answer into a 406."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def read_body(shape: type[Shape], raw: bytes) -> Shape:
    value = parse_json(raw or b"{}")
    if not isinstance(value, dict):
        raise Refusal("invalid_request", "The body must be a JSON object.")
    return read_fields(shape, value)


def check_json_size(raw: bytes) -> None:
    try:
        check_value_count(raw, get_config().max_json_values)
    except JsonTooLarge as error:
        raise Refusal("too_large", str(error)) from None


def parse_json(raw: bytes) -> Any:
    check_json_size(raw)
    limit = get_config().max_json_depth
    too_deep = Refusal("invalid_request", f"The JSON is nested deeper than {limit} levels.")
    try:
        value = json.loads(raw, parse_constant=_no_constant, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError:
        message = "The body is not valid JSON. Send it as UTF-8 text, without compression."
        raise Refusal("invalid_request", message) from None
    except ValueError as error:
        raise Refusal("invalid_request", f"The body is not valid JSON: {error}.") from None
    if isinstance(value, dict | list) and _deeper_than(limit, value):
        raise too_deep
    return value


def read_query(shape: type[Shape], query: Mapping[str, Any]) -> Shape:
    return read_fields(shape, {name: query[name] for name in query})


def read_fields(shape: type[Shape], value: dict[str, Any]) -> Shape:
    try:
        return shape.model_validate(clean(value))
    except ValidationError as error:
        problems = [_explain(shape, detail) for detail in first_faults(error)]
        raise unfit(problems, too_many_faults(error)) from None


def unfit(problems: list[dict[str, str]], otherwise: str = "") -> Refusal:
    if not problems:
        return Refusal("invalid_request", otherwise)
    message = " ".join(f"{problem['field']}: {problem['message']}." for problem in problems)
    return Refusal("invalid_request", message, problems=problems)


def _explain(shape: type[BaseModel], detail: ErrorDetails) -> dict[str, str]:
    field = ".".join(map(str, detail["loc"]))[:200]
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        known = [info.alias or name for name, info in shape.model_fields.items()]
        nearest = get_close_matches(field, known, n=1)
        advice = f"use {nearest[0]}" if nearest else f"the fields are {', '.join(known) or 'none'}"
        message = f"Unknown field; {advice}"
    return {"field": field, "message": message}


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _finite(text: str) -> float:
    number = float(text)
    return number if abs(number) != float("inf") else _no_constant(text[:40])


def _deeper_than(limit: int, value: Any) -> bool:
    level = [value]
    for _ in range(limit):
        children = (c for item in level for c in (item.values() if type(item) is dict else item))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True
