"""Turns the choice of how to sign in to an API into its settings, and back."""

import hashlib
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentserve.console.editor.apis.draft_api import Settings

KINDS = [
    ("none", "None"),
    ("bearer", "A bearer token"),
    ("header", "A key in a header"),
    ("query", "A key in the query"),
    ("basic", "A user name and password (basic)"),
    ("oauth", "OAuth client credentials"),
]

_OWN_SECRET = re.compile(r"\$\{API_\w+_[0-9A-F]{10}_\d+\}")


def new_secret_name(api: str, given: Mapping[str, Any], stored: Collection[str]) -> str:
    """Each key gets a name of its own, so the live agent keeps its key until the next publish."""
    stem = _stem(api, given)
    return f"{stem}_{max(_numbered(stem, stored), default=0) + 1}"


def last_secret_name(api: str, given: Mapping[str, Any], names: Collection[str]) -> str | None:
    numbered = _numbered(_stem(api, given), names)
    return numbered[max(numbered)] if numbered else None


def _numbered(stem: str, names: Collection[str]) -> dict[int, str]:
    matches = (re.fullmatch(rf"{re.escape(stem)}_(\d+)", name) for name in names)
    return {int(found[1]): found[0] for found in matches if found}


def _stem(api: str, given: Mapping[str, Any]) -> str:
    """It depends on where the value is sent, so a stored key never follows to a new host."""
    urls = [given["base_url"], given["token_url"]]
    places = [given["auth"], *("{}://{}".format(*urlsplit(url)).lower() for url in urls)]
    digest = hashlib.sha256(" ".join(places).encode()).hexdigest()[:10]
    return f"API_{api}_{digest}".upper().replace("-", "_")


def split_scheme(kind: str, credential: str) -> tuple[str, str]:
    """A word such as `Token` before a key is no secret, and the key may turn up without it."""
    found = re.fullmatch(r"([A-Za-z-]{1,20} )(\S+)", credential)
    return (found[1], found[2]) if found and kind in ("bearer", "header") else ("", credential)


def auth_settings(given: Mapping[str, Any], secret: str, scheme: str) -> Settings:
    reference = f"${{{secret}}}"
    match given["auth"]:
        case "bearer":
            return {"headers": {"Authorization": f"Bearer {reference}"}}
        case "header":
            return {"headers": {given["key_name"]: scheme + reference}}
        case "query":
            return {"query": {given["key_name"]: reference}}
        case "basic" if given["username"]:
            return {"basic": {"username": given["username"], "password": reference}}
        case "basic":
            return {"basic": {"username": reference}}
        case "oauth":
            named = {
                key: given[key] for key in ("token_url", "client_id", "audience") if given[key]
            }
            scopes = given["scopes"].replace(",", " ").split()
            return {"oauth": named | {"client_secret": reference, "scopes": scopes}}
    return {}


def auth_as_typed(settings: Settings) -> dict[str, str]:
    """It has `headers` too: those that are not the credential's."""
    typed, others = {"auth": "none"}, []
    for name, value in settings.get("headers", {}).items():
        if not _OWN_SECRET.search(value):
            others.append(f"{name}: {value}")
        elif (name, scheme := value.partition("$")[0]) == ("Authorization", "Bearer "):
            typed = {"auth": "bearer"}
        else:
            typed = {"auth": "header", "key_name": name, "scheme": scheme}
    if query := settings.get("query"):
        typed = {"auth": "query", "key_name": next(iter(query))}
    elif basic := settings.get("basic"):
        typed = {"auth": "basic", "username": _OWN_SECRET.sub("", basic["username"])}
    elif oauth := settings.get("oauth"):
        typed = {"auth": "oauth", **oauth, "scopes": " ".join(oauth.get("scopes", ()))}
    return typed | {"headers": "\n".join(others)}
