"""The signing keys of OpenID Connect providers. The event loop fetches them, and threads read them.

PyJWT's own `PyJWKClient` would hold a request thread for as long as a provider is silent.
"""

import asyncio
import json
import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, Any

from agentserve.sdk.users import is_secure_url
from agentserve.web.errors import Refusal

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger("agentserve.access")

PAUSE_SECONDS = 3
"""The least time between two fetches, however many tokens name a key that is not known."""
FRESH_SECONDS = 300
USABLE_SECONDS = 24 * 3600
"""How long keys outlast a provider that is down."""
_FETCH_SECONDS = 5
_MAX_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Key:
    id: object
    algorithm: object
    public: Any


class IssuerKeys:
    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self._keys: tuple[Key, ...] = ()
        self._fetched_at = self._tried_at = -math.inf
        self._failed = False
        self._fetching: asyncio.Task[None] | None = None

    async def prepare(self, key_id: str | None) -> None:
        """Return once `find` can give the right answer for this key."""
        age, known = monotonic() - self._fetched_at, bool(self._named(key_id))
        if known and age < FRESH_SECONDS:
            return
        if self._failed and monotonic() < self._tried_at + PAUSE_SECONDS:
            return
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._refresh())
        # After a long quiet the key may have been withdrawn, so then the request waits too.
        if not (known and (age < 2 * FRESH_SECONDS or self._failed)):
            await asyncio.shield(self._fetching)

    def find(self, key_id: str | None, algorithm: object) -> Key:
        named = self._named(key_id)
        if not named and (self._failed or not self._keys):
            raise Refusal("unavailable", "The keys of the token's issuer cannot be fetched.")
        for key in named:
            if key.algorithm in (None, algorithm):
                return key
        raise Refusal("unauthenticated", "The token is not valid. Its issuer has no such key.")

    def _named(self, key_id: str | None) -> list[Key]:
        keys = self._keys if monotonic() - self._fetched_at < USABLE_SECONDS else ()
        return [key for key in keys if key.id == key_id or (key_id is None and len(keys) == 1)]

    async def _refresh(self) -> None:
        await asyncio.sleep(max(0, self._tried_at + PAUSE_SECONDS - monotonic()))
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                self._keys = await _fetch(self._issuer)
            self._fetched_at, self._failed = monotonic(), False
        except Exception as error:  # Whatever a provider sends, its last keys stay.
            self._failed = True
            logger.warning("The keys of %s cannot be fetched: %r", self._issuer, error)
        self._tried_at = monotonic()


@lru_cache(maxsize=1000)
def of(issuer: str) -> IssuerKeys:
    return IssuerKeys(issuer)


async def _fetch(issuer: str) -> tuple[Key, ...]:
    async with await asyncio.to_thread(_client, issuer) as http:
        found = await _get(http, issuer.rstrip("/") + "/.well-known/openid-configuration")
        if found["issuer"] != issuer:
            raise ValueError(f"its own name is {found['issuer']!r:.200}, so set issuer to that")
        url = found["jwks_uri"]
        if not (is_secure_url(url) and url.startswith(("https:", issuer.partition("/")[0]))):
            raise ValueError("its jwks_uri is not an https:// address")
        return await asyncio.to_thread(_signing_keys, (await _get(http, url))["keys"])


def _client(issuer: str) -> "httpx.AsyncClient":
    """Loading the certificates takes too long for the event loop. No proxy reaches loopback."""
    import httpx

    plain = {"Accept-Encoding": "identity"}
    return httpx.AsyncClient(headers=plain, trust_env=issuer.startswith("https:"))


async def _get(http: "httpx.AsyncClient", url: str) -> Any:
    body = bytearray()
    async with http.stream("GET", url) as response:
        async for chunk in response.raise_for_status().aiter_bytes():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise ValueError(f"{url} is larger than {_MAX_BYTES:,} bytes")
    return json.loads(body)


def _signing_keys(listed: list[dict[str, Any]]) -> tuple[Key, ...]:
    import jwt

    keys = []
    for each in listed:
        # A symmetric key that is published is known to everyone.
        if each.get("use", "sig") == "sig" and each.get("kty") != "oct":
            with suppress(jwt.PyJWTError, ValueError, TypeError):
                keys.append(Key(each.get("kid"), each.get("alg"), jwt.PyJWK(each).key))
    if not keys:
        raise ValueError("it lists no signing key that can be used")
    return tuple(keys)
