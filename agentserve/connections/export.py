"""Writes the admin's connections as the files that an exported agent needs in their place."""

from typing import Any

import tomli_w

from agentserve.connections.models import SharedConnection
from agentserve.connections.registry import CREDENTIAL


def attached_to(slug: str) -> list[SharedConnection]:
    return [row for row in SharedConnection.objects.order_by("name") if slug in row.agents]


def attached_files(slug: str, **signal: Any) -> dict[str, str]:
    return {f"agent/mcp_connections/{row.name}.toml": _text(row) for row in attached_to(slug)}


def _text(row: SharedConnection) -> str:
    """The credential stays on the server, so the file names a secret for it."""
    secret = f"MCP_{row.name.upper().replace('-', '_')}"
    text = tomli_w.dumps(_without_nulls(row.settings))
    named = text.replace(f"${{{CREDENTIAL}}}", f"${{{secret}}}")
    note = f"# The agent must declare the secret {secret}. Set it to this server's credential.\n"
    return named if named == text else note + named


def _without_nulls(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if value is not None
    }
