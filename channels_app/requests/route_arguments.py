"""Finds a request's route, and reads the request into the input of the route's function."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from agentserve.sdk.channels.channel import Channel
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.channels.route_input import Body, Form, Part, RouteInput
from agentserve.sdk.channels.routes import Route
from agentserve.sdk.files import JSON_SCHEMA
from agentserve.text.sanitize import clean
from agentserve.text.text_files import ENCODING
from agentserve.web.errors import Refusal
from agentserve.web.json import parse_json, unfit
from agentserve.web.multipart import as_file, read_form

Schema = dict[str, Any]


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


def read(route: Route, request: Request) -> RouteInput:
    """Decode what the route takes, by its schemas. The route's own types check it, in the host."""
    given = RouteInput(dict(request.params))
    if (schema := route.query_schema) is not None:
        given.query = _fields(schema, _form("query", request.query_string.encode()))
    if (schema := route.body_schema) is not None and (request.body or route.body_required):
        given.body = _body(schema, request)
    return given


def _body(schema: Schema, request: Request) -> Body:
    raw = request.body
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if schema.get("format") == "binary":
        return Body(whole=Part.of(raw))
    if schema.get("type") == "string" and not kind.endswith("json"):
        return Body(whole=Part.of(_text("body", raw)))
    # `curl -d` calls JSON a form.
    if kind == "application/x-www-form-urlencoded" and raw.lstrip()[:1] not in (b"{", b"["):
        return Body(form=_fields(schema, _form("body", raw)))
    if kind == "multipart/form-data":
        return Body(form=_fields(schema, _parts(request, schema)))
    return Body(json=json.dumps(clean(parse_json(raw or b"{}"))))


def _text(field: str, content: bytes) -> str:
    try:
        return content.decode(ENCODING)
    except UnicodeDecodeError:
        message = "It is not UTF-8 text. Send UTF-8, or have the route take bytes"
        raise unfit([{"field": field[:200], "message": message}]) from None


def _form(whole: str, raw: bytes) -> QueryDict:
    _text(whole, unquote_to_bytes(raw))  # Django would replace what it cannot decode.
    return QueryDict(raw)


def _parts(request: Request, schema: Schema) -> MultiValueDict[str, Any]:
    fields, files = read_form(request.headers["Content-Type"], request.body)
    parts: list[tuple[str, bytes, UploadedFile[bytes] | None]] = [
        (name, each.encode("latin-1"), None) for name in fields for each in fields.getlist(name)
    ]
    for name, uploads in files.lists():
        for upload in uploads:
            with upload:
                parts.append((name, upload.read(), upload))
    form: MultiValueDict[str, Any] = MultiValueDict()
    for sent_name, content, sent_file in parts:
        name = _text("body", sent_name.encode("latin-1"))
        shapes = list(_shapes(schema, name))
        if sent_file is not None and JSON_SCHEMA["properties"] in [
            s.get("properties") for s in shapes
        ]:
            form.appendlist(name, as_file(sent_file, content))
        else:
            form.appendlist(name, _part(name, content, sent_file is not None, shapes))
    return form


def _part(name: str, content: bytes, is_file: bool, shapes: list[Schema]) -> str | bytes:
    """The field's type chooses between bytes and text. With no type, the content does."""
    if any(shape.get("format") == "binary" for shape in shapes):
        return content
    if not is_file or any("type" in shape for shape in shapes):
        return _text(name, content)
    try:
        return content if b"\x00" in content else content.decode(ENCODING)
    except UnicodeDecodeError:
        return content


def _fields(schema: Schema, form: MultiValueDict[str, Any]) -> Form:
    """A form cannot say that one value is a list, so the schema does."""
    listed = {
        name for name in form if any(each.get("type") == "array" for each in _shapes(schema, name))
    }
    return {
        clean(name): [*map(Part.of, form.getlist(name))] if name in listed else Part.of(form[name])
        for name in form
    }


def _shapes(schema: Schema, name: str) -> Iterator[Schema]:
    """Yield all that a form's field may be, and for a list all that its items may be."""
    for body in _alternatives(schema, schema):
        field = body.get("properties", {}).get(name, body.get("additionalProperties"))
        for shape in _alternatives(schema, field):
            yield shape
            yield from _alternatives(schema, shape.get("items"))


def _alternatives(schema: Schema, shape: object) -> Iterator[Schema]:
    if isinstance(shape, dict):
        yield shape
        named = schema.get("$defs", {}).get(shape.get("$ref", "").rpartition("/")[2])
        for each in (named, *shape.get("anyOf", ()), *shape.get("oneOf", ())):
            yield from _alternatives(schema, each)
