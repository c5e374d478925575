"""Masks an answer that came in pieces. It stays text, since parsing it would stall the server."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.text.json_size import check_value_count
from agentserve.text.sanitize import clean

# Longer than any secret, so that one which spans two pieces is found.
_OVERLAP_BYTES = 2**14


@dataclass(frozen=True)
class JsonText:
    data: bytes

    async def parsed(self, max_values: int) -> Any:
        """Raises JsonTooLarge, or ValueError if the host did not send JSON."""
        return await asyncio.to_thread(self._parse, max_values)

    def _parse(self, max_values: int) -> Any:
        check_value_count(self.data, max_values)
        return mask(clean(json.loads(self.data)))


async def joined(pieces: list[bytes]) -> bytes:
    return await asyncio.to_thread(b"".join, pieces)


async def masked_json(pieces: list[bytes]) -> JsonText:
    return JsonText(await asyncio.to_thread(_masked, pieces))


def _masked(pieces: list[bytes]) -> bytes:
    """The host has masked the secrets that it knows, so a find is rare and may be slow."""
    before = b""
    for piece in pieces:
        text = (before + piece).decode(errors="replace")
        if mask(text) != text:
            return json.dumps(mask(json.loads(b"".join(pieces)))).encode()
        before = piece[-_OVERLAP_BYTES:]
    return b"".join(pieces)
