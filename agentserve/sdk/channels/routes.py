"""One route of a channel: its path, and what its function takes."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter

from agentserve.sdk.channels.route_input import RouteInput, form_values, valid
from agentserve.sdk.tools.signature import resolve_annotation
from agentserve.text.sanitize import finite_schema

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")

_PARAMETER = re.compile(r"\{([A-Za-z_]\w*)(:path)?\}")
_LITERAL = re.compile(r"[\w.~@:+-]+")
_OWN_NAMES = ("ctx", "body", "query")

Schema = dict[str, Any]


class Route:
    """With no `function`, the channel's driver answers. Raises ValueError or TypeError if unfit."""

    def __init__(
        self, method: str, path: str, function: Callable[..., Any] | None, description: str = ""
    ) -> None:
        if method not in METHODS:
            raise ValueError(f"{method!r} is no HTTP method; choose from: {', '.join(METHODS)}")
        if not (isinstance(path, str) and path.startswith("/")):
            raise ValueError('a route takes a path that starts with /, as in post("/ticket")')
        self.method, self.path, self.function = method, path.rstrip("/") or "/", function
        self.description = description or (function and inspect.getdoc(function)) or ""
        self.pattern = re.compile("/".join(map(_segment, self.path.split("/"))), re.DOTALL)
        self.takes_context = False
        self.body: TypeAdapter[Any] | None = None
        self.body_required = False
        self.query: TypeAdapter[Any] | None = None
        self.params: dict[str, TypeAdapter[Any]] = {}
        self.body_schema: Schema | None = None
        self.query_schema: Schema | None = None
        self.param_schemas: dict[str, Schema] = {}
        for parameter in inspect.signature(function).parameters.values() if function else ():
            self._take(parameter)

    def _take(self, parameter: inspect.Parameter) -> None:
        assert self.function
        name = parameter.name
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"parameter {name!r}: a route takes named parameters only")
        if name == "ctx":
            self.takes_context = True
            return
        if name not in (*_OWN_NAMES, *self.pattern.groupindex):
            raise TypeError(
                f"parameter {name!r}: a route takes ctx, body, query and its path's {{names}}"
            )
        annotation = resolve_annotation(self.function, parameter)
        if name == "query" and not (
            isinstance(annotation, type) and issubclass(annotation, BaseModel)
        ):
            raise TypeError("parameter 'query': its type must be a pydantic model")
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            schema = finite_schema(adapter.json_schema())
        except PydanticUserError:
            raise TypeError(f"parameter {name!r}: its type has no JSON form") from None
        if name == "body":
            self.body, self.body_required = adapter, parameter.default is parameter.empty
            self.body_schema = schema
        elif name == "query":
            self.query, self.query_schema = adapter, schema
        else:
            self.params[name], self.param_schemas[name] = adapter, schema

    def arguments(self, given: RouteInput) -> dict[str, Any]:
        """Return the function's arguments other than `ctx`, or raise UnfitRequest."""
        found = {
            name: valid(name, adapter.validate_python, given.params[name])
            for name, adapter in self.params.items()
        }
        if self.query and given.query is not None:
            found["query"] = valid("query", self.query.validate_python, form_values(given.query))
        if self.body and (body := given.body):
            if body.json is not None:
                found["body"] = valid("body", self.body.validate_json, body.json)
            else:
                value = body.whole.value if body.whole else form_values(body.form or {})
                found["body"] = valid("body", self.body.validate_python, value)
        return found

    def describe(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "path": self.path,
            "description": self.description,
            "bodySchema": self.body_schema,
            "querySchema": self.query_schema,
            "paramSchemas": {
                name: self.param_schemas.get(name) or {"type": "string"}
                for name in self.pattern.groupindex
            },
        }


def _segment(text: str) -> str:
    if (parameter := _PARAMETER.fullmatch(text)) and parameter[1] not in _OWN_NAMES:
        return f"(?P<{parameter[1]}>{'.+' if parameter[2] else '[^/]+'})"
    if text and not _LITERAL.fullmatch(text):
        raise ValueError(
            f"{text!r} cannot be part of a path: use plain words, {{name}} or {{name:path}}, "
            "with any name but ctx, body and query"
        )
    return re.escape(text)
