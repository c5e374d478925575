"""Checks an answer against a JSON Schema that came with a request, in bounded time."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from agentserve.harness.tools.patterns import compile_regex
from agentserve.sdk.tools.decorator import ToolError
from agentserve.sdk.validation.output import CheckedAnswer, OutputType, misfit_of, without_fence

Schema = dict[str, Any]

MAX_CHARS = 50_000
_MAX_PARTS = 5000
_CHECK_SECONDS = 2
_MAX_FAULTS = 10
# Each would run a pattern with no timeout, or change what a `$ref` or a keyword means.
_UNSUPPORTED = ("patternProperties", "$dynamicRef", "$id", "$schema")


def usable_schema(given: Schema) -> Schema:
    """Return the schema as it is to be stored, or raise `ValueError` with what is wrong."""
    from jsonschema import Draft202012Validator, SchemaError
    from referencing.jsonschema import DRAFT202012

    schema = {key: value for key, value in given.items() if key not in ("$schema", "$id")}
    if len(json.dumps(schema)) > MAX_CHARS:
        raise ValueError(f"The limit is {MAX_CHARS:,} characters of JSON")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.absolute_path)) or "its top"
        raise ValueError(f"It is no JSON Schema, at {where}: {error.message[:200]}") from None
    named = {"#": schema} | {
        f"#/{group}/{name}": part
        for group in ("$defs", "definitions")
        for name, part in schema.get(group, {}).items()
    }
    # A provider is sent each reference written out, which can multiply a schema's size.
    parts: list[tuple[Any, tuple[str, ...]]] = [(schema, ("#",))]
    left = _MAX_PARTS
    while parts:
        part, inside = parts.pop()
        if (left := left - 1) < 0 or len(inside) > 20:
            raise ValueError("It is too large or too deep once its references are written out")
        if isinstance(part, dict):
            _check_keywords(part, named)
            parts += [(each, inside) for each in DRAFT202012.subresources_of(part)]
            if (name := part.get("$ref")) and name not in inside:
                parts.append((named[name], (*inside, name)))
    return schema


def _check_keywords(part: Schema, named: Schema) -> None:
    if found := next((key for key in _UNSUPPORTED if key in part), None):
        raise ValueError(f"{found} is not supported")
    if "$ref" in part and part["$ref"] not in named:
        raise ValueError(f"The $ref {part['$ref'][:100]!r} names nothing in its own $defs")
    if "pattern" in part:
        try:
            compile_regex(part["pattern"], ignore_case=False)
        except ToolError as error:
            raise ValueError(str(error).rstrip(".")) from None


class CallerSchema(OutputType):
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    async def check(self, text: str) -> CheckedAnswer:
        return await asyncio.to_thread(self.check_here, text)

    def check_here(self, text: str) -> CheckedAnswer:
        text = without_fence(text)
        try:
            answer = json.loads(text)
            json.dumps(answer, allow_nan=False)
            faults = [
                f"{'.'.join(map(str, error.absolute_path)) or 'answer'}: {error.message[:300]}"
                for error in islice(_timed_validator(self.schema).iter_errors(answer), _MAX_FAULTS)
            ]
        except ValueError as error:
            faults = [f"answer: Invalid JSON: {error}"]
        except (TimeoutError, RecursionError):
            faults = ["answer: Checking it against this schema takes too long"]
        return (
            CheckedAnswer(text, misfit=misfit_of(faults)) if faults else CheckedAnswer(text, answer)
        )


def _timed_validator(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators
    from referencing import Registry

    deadline = time.monotonic() + _CHECK_SECONDS

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        search = compile_regex(wanted, ignore_case=False).search
        if isinstance(value, str) and not search(value, timeout=_CHECK_SECONDS, concurrent=True):
            yield ValidationError(f"It does not match {wanted!r}")

    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def check(*arguments: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError
            return keyword(*arguments)

        return check

    keywords = {**Draft202012Validator.VALIDATORS, "pattern": pattern}
    draft = validators.extend(  # type: ignore[no-untyped-call]
        Draft202012Validator, {name: timed(keyword) for name, keyword in keywords.items()}
    )
    return draft(schema, registry=Registry())  # An empty registry fetches no `$ref`.
