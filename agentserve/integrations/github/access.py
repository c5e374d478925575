"""An agent's GitHub permissions, and the names of its credentials' settings."""

import re
from collections.abc import Mapping
from typing import Literal

Level = Literal["read", "pull-request-write", "contents-write"]
Permissions = Level | Mapping[str, Literal["read", "write"]]
DEFAULT_LEVEL: Level = "pull-request-write"

PUBLIC_API = "https://api.github.com"
API_URL, TOKEN, WEBHOOK_SECRET = "GITHUB_API_URL", "GITHUB_TOKEN", "GITHUB_WEBHOOK_SECRET"
APP_ID, APP_KEY = "GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY"
REPOSITORIES = "GITHUB_REPOSITORIES"
REPOSITORY = re.compile(r"[A-Za-z0-9][\w-]*/(?!\.\.?(?![\w.-]))[\w.-]+", re.ASCII)

_CONVERSATION = ("pull_requests", "issues", "statuses", "checks")
_READ = dict.fromkeys(("metadata", "contents", "actions", *_CONVERSATION), "read")
LEVELS = {
    "read": _READ,
    "pull-request-write": _READ | dict.fromkeys(_CONVERSATION, "write"),
    "contents-write": _READ | dict.fromkeys((*_CONVERSATION, "contents"), "write"),
}


def spelled_out(permissions: Permissions) -> dict[str, str]:
    if isinstance(permissions, str):
        return dict(LEVELS[permissions])
    return {"metadata": "read", **permissions}


def narrowed(wanted: Mapping[str, str], granted: Mapping[str, str]) -> dict[str, str]:
    """What both allow. GitHub refuses a token that asks for more than its installation has."""
    return {
        name: "read" if granted[name] == "read" else level
        for name, level in wanted.items()
        if name in granted
    }
