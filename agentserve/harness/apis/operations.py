"""Reads a document's operations. One that cannot be used is skipped, with the reason."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agentserve.harness.apis.document import Document, Json, Unusable
from agentserve.harness.apis.schemas import MAX_DESCRIPTION_CHARS, input_schema, short
from agentserve.sdk.apis import ApiRequest, RequestField
from agentserve.text.sanitize import clean, finite_schema

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
VARIABLE = re.compile(r"\{([^{}]+)\}")

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_MEDIA_TYPE = re.compile(r"[!-~][ -~]{0,200}")
_DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}


@dataclass(frozen=True)
class Argument:
    """`place` is a parameter's, `field` for one of the body's fields, or `body` for all of it."""

    name: str
    place: str
    schema: Json
    required: bool = False
    style: str = "form"
    explode: bool = True


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    summary: str = ""
    description: str = ""
    arguments: tuple[Argument, ...] = ()
    media_type: str = ""
    needs_body: bool = False
    accept: str = "*/*"
    server: str = ""
    """Where it is served, if that is not where the rest of the API is."""


@dataclass(frozen=True)
class Skipped:
    name: str
    method: str
    path: str
    reason: str


@dataclass(frozen=True)
class Description:
    """What a document says of an API. `server` may be relative to the document's own URL."""

    title: str = ""
    server: str = ""
    operations: list[Operation] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def plain_name(name: str) -> str:
    """An operation's id in the characters of a tool's name. A pattern keeps its marks."""
    return re.sub(r"[^A-Za-z0-9_*?\[\]!-]+", "_", name).strip("_")


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def describe(document: Document) -> Description:
    info, servers = document.root.get("info"), _servers(document.root)
    title = short(info.get("title"), 200) if isinstance(info, dict) else ""
    found = Description(clean(title), clean(next(iter(servers), "")))
    names: set[str] = set()
    for path, given in document.root["paths"].items():
        if path.startswith("x-"):
            continue
        try:
            item = document.resolved(given)
        except Unusable as why:
            found.skipped.append(
                Skipped(_name("", "", path, names), "", clean(path), clean(str(why)))
            )
            continue
        for method in (each for each in _METHODS if isinstance(item, dict) and each in item):
            listed = item[method].get("operationId") if isinstance(item[method], dict) else ""
            begun = Operation(_name(listed, method, path, names), method.upper(), clean(path))
            try:
                found.operations.append(_operation(document, begun, item, servers))
                continue
            except Unusable as why:
                reason = clean(str(why))
            except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
                reason = "its description is not valid OpenAPI"
            found.skipped.append(Skipped(begun.name, begun.method, begun.path, reason))
    return found


def by_hand(name: str, request: ApiRequest) -> Operation:
    in_path = VARIABLE.findall(request.path)
    usual = "query" if request.method in ("GET", "HEAD", "DELETE") else "body"
    arguments = []
    for key, each in (dict.fromkeys(in_path, RequestField()) | request.fields).items():
        place = "path" if key in in_path else (each.place or usual).replace("body", "field")
        schema = {"type": each.type} | (
            {"description": each.description} if each.description else {}
        )
        style = _DEFAULT_STYLES.get(place, "form")
        required = each.required or key in in_path
        arguments.append(Argument(key, place, schema, required, style, style == "form"))
    has_body = any(each.place == "field" for each in arguments)
    begun = Operation(name, request.method, request.path, request.description, "", tuple(arguments))
    return replace(begun, media_type="application/json", needs_body=True) if has_body else begun


def _name(listed: Any, method: str, path: str, taken: set[str]) -> str:
    own, made = (
        re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")[:200]
        for text in (listed if isinstance(listed, str) else "", f"{method} {path}")
    )
    name, number = own or made, 1
    while name in taken:
        number += 1
        name = f"{own or made}_{number}"
    taken.add(name)
    return name


def _servers(part: Json) -> list[str]:
    def address(server: Json) -> str:
        variables = server.get("variables")
        url: str = server["url"]
        for name, each in variables.items() if isinstance(variables, dict) else ():
            if isinstance(each, dict) and "default" in each:
                url = url.replace(f"{{{name}}}", str(each["default"])[:200])[:2000]
        return url.rstrip("/") or "/"

    listed = part["servers"] if isinstance(part.get("servers"), list) else []
    return [address(s) for s in listed if isinstance(s, dict) and isinstance(s.get("url"), str)]


def _operation(document: Document, begun: Operation, item: Json, servers: list[str]) -> Operation:
    if not begun.path.startswith("/"):
        raise Unusable("its path does not start with /")
    given = document.resolved(item[begun.method.lower()])
    listed = [*(item.get("parameters") or ()), *(given.get("parameters") or ())]
    parameters = (_parameter(document, document.resolved(each)) for each in listed)
    arguments = {(each.place, each.name): each for each in parameters}
    in_path = VARIABLE.findall(begun.path)
    for name in in_path:
        arguments.setdefault(
            ("path", name), Argument(name, "path", {"type": "string"}, True, "simple")
        )
    used = [each for each in arguments.values() if each.place != "path" or each.name in in_path]
    body = document.resolved(given.get("requestBody")) or {}
    needs_body = body.get("required") is True
    media_type = ""
    if body.get("content") and (needs_body or begun.method not in ("GET", "HEAD")):
        media_type, fields = _body(document, body["content"], needs_body)
        used += fields
    own = _servers(given) or _servers(item)
    return replace(
        begun,
        summary=clean(short(given.get("summary"), 300)),
        description=clean(short(given.get("description"), 1500)),
        arguments=tuple(replace(a, name=clean(a.name), schema=_sound(a.schema)) for a in used),
        media_type=media_type,
        needs_body=needs_body,
        accept=_accept(given.get("responses")),
        server="" if not own or set(own) & set(servers) else own[0],
    )


def _sound(schema: Json) -> Json:
    sound: Json = clean(finite_schema(schema))
    return sound


def _parameter(document: Document, given: Json) -> Argument:
    name, place = str(given["name"]), given["in"]
    if place not in _DEFAULT_STYLES:
        raise Unusable(
            f"its parameter {name[:100]} is in {str(place)[:50]!r}, which OpenAPI 3 lacks"
        )
    if place in ("header", "cookie") and not _HEADER_NAME.fullmatch(name):
        raise Unusable(f"its {place} {name[:100]!r} has a name that HTTP does not allow")
    style, declared = given.get("style", _DEFAULT_STYLES[place]), given.get("schema")
    for media_type, content in list((given.get("content") or {}).items())[:1]:
        style, declared = "json" if is_json(media_type) else style, content.get("schema")
    schema = input_schema(document, declared)
    if said := short(given.get("description"), MAX_DESCRIPTION_CHARS):
        schema["description"] = said
    required = place == "path" or given.get("required") is True
    explode = given.get("explode", style == "form") is True
    return Argument(name, place, schema, required, str(style), explode)


def _body(document: Document, content: Json, required: bool) -> tuple[str, list[Argument]]:
    def rank(kind: str) -> list[bool]:
        return [kind == "application/json", is_json(kind), FORM in kind, MULTIPART in kind]

    listed = max(content, key=rank)
    if not _MEDIA_TYPE.fullmatch(listed):
        raise Unusable(f"its body has the type {listed[:100]!r}, which is no media type")
    media = content[listed] or {}
    schema = input_schema(document, media.get("schema"))
    is_object = schema.get("type") == "object" or "properties" in schema
    if "*" in listed and (is_json(listed) or is_object):
        listed = "application/json"
    media_type = next((kind for kind in (FORM, MULTIPART) if kind in listed), listed.strip())
    if not (is_json(media_type) or media_type in (FORM, MULTIPART)):
        if is_object:
            raise Unusable(f"its body is {listed}, and only JSON, forms, text and files are sent")
        is_text = re.search(r"^text/|xml|yaml|json", listed) or schema.get("type") == "string"
        whole = {"type": "string"} | ({} if is_text else {"format": "binary"})
        return media_type, [Argument("body", "body", schema | whole, required)]
    if not schema.get("properties") or schema.keys() & {"anyOf", "additionalProperties"}:
        is_empty = schema.get("properties") == {} and media_type == FORM
        return media_type, [] if is_empty else [Argument("body", "body", schema, required)]
    return media_type, list(_fields(schema, media.get("encoding") or {}))


def _fields(schema: Json, encodings: Mapping[str, Json]) -> Iterator[Argument]:
    for name, part in schema["properties"].items():
        encoding = encodings.get(name, {})
        style, required = encoding.get("style", "form"), name in schema.get("required", ())
        explode = encoding.get("explode", style == "form") is True
        yield Argument(name, "field", part, required, str(style), explode)


def _accept(responses: Any) -> str:
    """JSON is asked for where it is on offer, because many APIs would otherwise send XML."""
    answers = responses.items() if isinstance(responses, dict) else ()
    for status, answer in answers:
        content = answer.get("content") if isinstance(answer, dict) else None
        if status.startswith("2") and isinstance(content, dict) and content:
            kind = max(content, key=is_json)
            return f"{kind}, */*;q=0.5" if _MEDIA_TYPE.fullmatch(kind) else "*/*"
    return "application/json, */*;q=0.5"
