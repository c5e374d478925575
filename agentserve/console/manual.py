"""The manual at /docs/. It says nothing about this server, so anyone may read it."""

import re
from functools import cache
from typing import TYPE_CHECKING

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from agentserve.console.playground import markdown
from agentserve.console.playground.pages import page, show
from agentserve.manual.pages import FOLDER, INDEX, Page, headings, pages
from agentserve.manual.search import search
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of

if TYPE_CHECKING:
    from markdown_it.token import Token

_OWN_LINK = re.compile(r"([\w-]+)\.md(#.*)?")


@require_safe
@page
def read(request: HttpRequest, name: str = INDEX) -> HttpResponse:
    shown, query = _find(name), request.GET.get("q", "").strip()[:200]
    context = {"pages": list(pages().values())[1:], "query": query}
    if query:
        return show(request, "manual", context | {"results": search(query)})
    return show(request, "manual", context | {"shown": shown, "html": _render(shown)})


@require_safe
@page
def source(request: HttpRequest, name: str) -> HttpResponse:
    return HttpResponse(_find(name).text, content_type="text/markdown; charset=utf-8")


@require_safe
def for_models(request: HttpRequest) -> HttpResponse:
    """The index in the llms.txt format."""
    lines, group = ["# agentserve", "", "> A self-hosted Django server for AI agents."], ""
    for each in list(pages().values())[1:]:
        heading = f"{each.kind}: {each.group}" if each.group else each.kind
        if heading != group:
            lines += ["", f"## {(group := heading)}", ""]
        url = origin_of(request) + reverse("manual-source", args=[each.name])
        lines.append(f"- [{each.title}]({url}): {each.topic}")
    return HttpResponse("\n".join(lines) + "\n", content_type="text/plain; charset=utf-8")


@require_safe
@page
def image(request: HttpRequest, name: str) -> HttpResponse:
    file = FOLDER / "images" / f"{name}.png"
    if file not in file.parent.iterdir():
        raise Refusal("not_found", "The manual has no such image.")
    return HttpResponse(file.read_bytes(), content_type="image/png")


def _find(name: str) -> Page:
    if found := pages().get(name):
        return found
    raise Refusal("not_found", f"The manual has no page {name!r}. /docs/ lists them.")


@cache
def _render(shown: Page) -> SafeString:
    parser = markdown.new_parser(breaks=False)
    tokens = parser.parse(shown.text)
    for token, _, anchor in headings(tokens):
        token.attrSet("id", anchor)
    for token in tokens:
        for child in token.children or ():
            _point_here(child)
    return SafeString(parser.renderer.render(tokens, parser.options, {}))


def _point_here(token: "Token") -> None:
    """The pages link to each other as files, so that they also read well in the repository."""
    target = str(token.attrs.get("href", ""))
    if token.type == "image":
        token.attrSet("src", f"{reverse('manual')}/{token.attrs['src']}")
    elif own := _OWN_LINK.fullmatch(target):
        token.attrSet("href", reverse("manual", args=[own[1]]) + (own[2] or ""))
    elif target.startswith("../"):
        token.attrs = {"title": f"{target.removeprefix('../')}, in the repository"}


urlpatterns = [
    path("docs", read, name="manual"),
    path("docs/llms.txt", for_models),
    path("docs/images/<slug:name>.png", image),
    path("docs/<slug:name>.md", source, name="manual-source"),
    path("docs/<slug:name>", read, name="manual"),
]
