"""Sends a large answer in pieces, so that the server never has to parse it."""

import asyncio
import json
from typing import Any

from agentserve.host.child.server_link import ServerLink
from agentserve.host.notices import MAX_ANSWER_BYTES, PIECE_BYTES, Piece


async def send(server: ServerLink, value: Any, *, as_json: bool) -> None:
    """Without `as_json`, the value is text or bytes. Raises ValueError if it is too large."""
    await asyncio.to_thread(_send, server, value, as_json)


def _send(server: ServerLink, value: Any, as_json: bool) -> None:
    value = json.dumps(value, ensure_ascii=False) if as_json else value
    data = value.encode(errors="replace") if isinstance(value, str) else value
    if len(data) > MAX_ANSWER_BYTES:
        raise ValueError(f"It is {len(data):,} bytes, and the limit is {MAX_ANSWER_BYTES:,}.")
    for start in range(0, len(data), PIECE_BYTES):
        server.notify(Piece(data[start : start + PIECE_BYTES]))
