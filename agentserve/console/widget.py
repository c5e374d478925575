"""Serves `<agent-chat>` as one script, joined from the modules in `static/widget/`."""

import gzip
import hashlib
import json
import posixpath
import re
from functools import cache
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe

from agentserve.config import get_config
from sessions.api.downloads import PICTURE_TYPES

_ENTRY = "widget/agent_chat.js"
_SERVED = "widget/served.js"  # No file has this module, which holds what only the server knows.
_STYLES = ("agentserve/theme.css", "agentserve/markdown.css", "widget/widget.css")
# The modules import and export in these forms only.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)


@require_safe
def script(request: HttpRequest, slug: str) -> HttpResponseBase:
    """It is the same for every slug, so it tells nobody which agents there are."""
    plain, packed, version = _script()
    response = HttpResponse(plain, content_type="text/javascript; charset=utf-8")
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        response.content, response["Content-Encoding"] = packed, "gzip"
    response["ETag"], response["Vary"] = version, "Accept-Encoding"
    response["Cache-Control"] = "public, max-age=300"
    answer = get_conditional_response(request, etag=version, response=response) or response
    # A module is fetched with CORS. Which sites may chat is decided by the agent's `origins`.
    answer["Access-Control-Allow-Origin"] = "*"
    return answer


@cache
def _script() -> tuple[bytes, bytes, str]:
    modules: dict[str, str] = {}
    _add_module(_ENTRY, modules)
    plain = "\n".join(["const modules = {};", *modules.values()]).encode()
    return plain, gzip.compress(plain), f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"'


def _add_module(path: str, modules: dict[str, str]) -> None:
    """Add it after those that it imports, in a block of its own."""

    def imported(match: re.Match[str]) -> str:
        other = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
        if other not in modules:
            _add_module(other, modules)
        return f'const {match[1]} = modules["{other}"];'

    source = _IMPORT.sub(imported, _served() if path == _SERVED else _read(path))
    names = ", ".join(name for _, name in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", source)
    modules[path] = f'{{\n{body}\nmodules["{path}"] = {{ {names} }};\n}}'


def _served() -> str:
    config = get_config()
    values = {
        "STYLES": "".join(map(_read, _STYLES)),
        "SETTINGS": {
            "maxFiles": config.max_attachments,
            "maxBytes": config.max_attachment_bytes,
            "maxBodyBytes": config.max_body_bytes,
            "pictures": sorted(PICTURE_TYPES),
        },
    }
    return "\n".join(f"export const {name} = {json.dumps(each)};" for name, each in values.items())


def _read(path: str) -> str:
    return Path(str(finders.find(path))).read_text("utf-8")
