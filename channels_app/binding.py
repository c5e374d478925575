"""Finds a request's route, and reads the request into the arguments of the route's function."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

from django.core.files.uploadhandler import MemoryFileUploadHandler, TemporaryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from pydantic import TypeAdapter, ValidationError

from agentserve.sdk.channels import Channel
from agentserve.sdk.hints import reason
from agentserve.sdk.requests import Request
from agentserve.sdk.routes import Route
from agentserve.sdk.text import clean
from agentserve.sdk.text_files import ENCODING
from agentserve.web.errors import Refusal
from agentserve.web.json import parse_json, unfit


def match(channel: Channel, method: str, path: str) -> tuple[Route, dict[str, str]]:
    """A plain word wins over a `{name}` in the same place."""
    routes = sorted(channel.routes, key=lambda route: route.pattern.groups)
    fitting = [(route, found) for route in routes if (found := route.pattern.fullmatch(path))]
    for wanted in (method, "GET" if method == "HEAD" else method):
        for route, found in fitting:
            if route.method == wanted:
                return route, found.groupdict()
    if fitting:
        allowed = " or ".join(dict.fromkeys(route.method for route, _ in fitting))
        raise Refusal("method_not_allowed", f"This route takes {allowed}.")
    known = ", ".join(f"{route.method} {route.path}" for route in channel.routes) or "none"
    raise Refusal("not_found", f"The channel has no route {path[:200]}. Its routes are: {known}.")


def arguments(route: Route, request: Request) -> dict[str, Any]:
    found = {
        name: _valid(name, adapter.validate_python, request.params[name])
        for name, adapter in route.params.items()
    }
    if route.query:
        fields = _fields(route.query, QueryDict(request.query_string))
        found["query"] = _valid("query", route.query.validate_python, fields)
    if route.body and (request.body or route.body_required):
        found["body"] = _body(route.body, request)
    return found


def _body(adapter: TypeAdapter[Any], request: Request) -> Any:
    raw, schema = request.body, adapter.json_schema()
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if schema.get("format") == "binary":
        return _valid("body", adapter.validate_python, raw)
    if schema.get("type") == "string" and not kind.endswith("json"):
        return _valid("body", adapter.validate_python, clean(raw.decode(ENCODING, "replace")))
    # `curl -d` calls JSON a form.
    if kind == "application/x-www-form-urlencoded" and raw.lstrip()[:1] not in (b"{", b"["):
        return _valid("body", adapter.validate_python, _fields(adapter, QueryDict(raw)))
    if kind == "multipart/form-data":
        return _valid("body", adapter.validate_python, _fields(adapter, _parts(request)))
    return _valid("body", adapter.validate_json, json.dumps(clean(parse_json(raw or b"{}"))))


def _parts(request: Request) -> QueryDict:
    """A file's field gets its text."""
    meta = {"CONTENT_TYPE": request.headers["Content-Type"], "CONTENT_LENGTH": len(request.body)}
    keepers = [MemoryFileUploadHandler(), TemporaryFileUploadHandler()]
    try:
        fields, files = MultiPartParser(meta, BytesIO(request.body), keepers).parse()
    except MultiPartParserError as error:
        raise Refusal("invalid_request", f"The form cannot be read: {error}") from None
    form = fields.copy()
    for name, uploads in files.lists():
        for upload in uploads:
            with upload:
                form.appendlist(name, upload.read().decode(ENCODING, "replace"))
    return form


def _fields(adapter: TypeAdapter[Any], form: QueryDict) -> Any:
    """A form cannot say that one value is a list, so the schema does."""
    schema = adapter.json_schema()
    listed = {
        name
        for shape in (schema, *schema.get("$defs", {}).values())
        for name, field in shape.get("properties", {}).items()
        if any(each.get("type") == "array" for each in (field, *field.get("anyOf", ())))
    }
    return clean({name: form.getlist(name) if name in listed else form[name] for name in form})


def _valid(whole: str, validate: Callable[[Any], Any], value: Any) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        problems = [
            {
                "field": ".".join(map(str, each["loc"]))[:200] or whole,
                "message": "Unknown field" if each["type"] == "extra_forbidden" else reason(each),
            }
            for each in error.errors()[:10]
        ]
        raise unfit(problems) from None
