"""The form that describes one request by hand, for a new API or one that exists."""

import re
from dataclasses import replace
from typing import Any, get_args

from django import forms
from django.http import HttpRequest

from agentserve.console.editor.apis.base_form import PRIVATE, choice, lines
from agentserve.console.editor.apis.draft_api import DraftApi
from agentserve.console.editor.apis.source_form import NamedForm
from agentserve.console.hosting.forms.fields import line, tick
from agentserve.harness.apis.operations import VARIABLE
from agentserve.sdk.apis import Method
from agentserve.web.errors import Refusal

TYPES = [
    ("string", "Text"),
    ("integer", "Whole number"),
    ("number", "Number"),
    ("boolean", "Yes or no"),
    ("array", "List"),
    ("object", "Object"),
]
PLACES = [("", "Usual place"), ("query", "Query"), ("body", "JSON body"), ("header", "Header")]
_COLUMNS = ("name", "type", "place", "required", "description")


class RequestForm(NamedForm):
    private = tick(PRIVATE)
    operation = line("Request name", "The model calls it by this.", "getOrder", required=True)
    description = lines("What it does", "The model reads this to decide when to use it.")
    method = choice("Method", [(each, each) for each in get_args(Method)])
    path = line("Path", "The model fills in each {name}.", "/orders/{id}", required=True)

    def __init__(self, request: HttpRequest, before: DraftApi, taken: list[str], key: str) -> None:
        saved = before.settings.get("requests", {}).get(key, {})
        super().__init__(request, before, {"operation": key, **saved})
        self.fields["base_url"].required = True
        self.for_new_api(taken)
        self.key = key
        self.rows = [{"name": name, **each} for name, each in saved.get("fields", {}).items()]
        if before.name:
            self.fields.pop("private", None)
        if key:
            del self.fields["operation"]
        if self.is_bound:
            typed = zip(*(request.POST.getlist(f"field_{c}") for c in _COLUMNS), strict=False)
            self.rows = [dict(zip(_COLUMNS, map(str.strip, row), strict=True)) for row in typed]

    def clean_operation(self) -> str:
        name: str = self.cleaned_data["operation"]
        if not re.fullmatch(r"(?!.{65})[A-Za-z0-9]([\w-]*[A-Za-z0-9])?", name, re.ASCII):
            raise forms.ValidationError("Use up to 64 letters and digits, with _ or - inside.")
        if self.before.name and name in self.before.tools.inputs:
            raise forms.ValidationError("The API has an operation of this name.")
        return name

    def clean_path(self) -> str:
        path: str = self.cleaned_data["path"]
        if "://" in path:
            raise forms.ValidationError("Give only what follows the base URL, such as /orders.")
        return "/" + path.removeprefix("/")

    def changed(self) -> DraftApi:
        given = self.cleaned_data
        begun, key = self.begun(given.get("base_url", "")), self.key or given["operation"]
        described = {name: given[name] for name in ("method", "path", "description")}
        requests = begun.settings.get("requests", {}) | {
            key: described | {"fields": self._fields()}
        }
        ticked = begun.settings["tools"] + ([] if self.key else [key])
        return replace(begun, settings=begun.settings | {"requests": requests, "tools": ticked})

    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for row in (row for row in self.rows if row["name"] or row["description"]):
            name = VARIABLE.sub(r"\1", row["name"])
            if not name or name in fields:
                raise Refusal("invalid_request", "Each field needs a name of its own.")
            values = row | {"name": "", "required": bool(row["required"])}
            fields[name] = {column: value for column, value in values.items() if value}
        return fields
