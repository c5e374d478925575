"""The two pages on the API list every route under `/v1` that the server has, and no other."""

import re

from django.urls import URLResolver, get_resolver

from agentserve.manual.pages import pages

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# The ASGI application answers this one before Django's router is asked.
OUTSIDE_DJANGO = {("POST", "/v1/mcp")}


def views(patterns, prefix="/"):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from views(each.url_patterns, f"{prefix}{each.pattern}")
        else:
            yield f"{prefix}{each.pattern}".removeprefix("/<slug:slug>"), each.callback


def served():
    return OUTSIDE_DJANGO | {
        (method, re.sub(r"<.+?>", "*", path))
        for path, view in views(get_resolver().url_patterns)
        for method in METHODS
        if path.startswith("/v1/") and hasattr(view.view_class, method.lower())
    }


def listed():
    text = pages()["api"].text + pages()["management-api"].text
    return {
        (method, re.sub(r":\w+", "*", path))
        for methods, path in re.findall(r"`([A-Z, ]+) (/v1/[^`?]+)", text)
        for method in methods.split(", ")
    }


def test_every_route_is_listed():
    assert served() - listed() == set()


def test_every_listed_route_is_served():
    assert listed() - served() == set()
