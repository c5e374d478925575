"""Stores the MCP SDK's OAuth tokens in the database, for all processes to share."""

from datetime import timedelta
from typing import TYPE_CHECKING

from django.utils import timezone

from agentserve.connections.models import OAuthRecord
from agentserve.secrets.encryption import decrypt, encrypt
from agentserve.web.pool import in_pool

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey


class DatabaseOAuthStore:
    def __init__(self, owner: str, name: str) -> None:
        self._whose = {"owner": owner, "name": name}

    async def get(self, key: "StoreKey", /) -> str | None:
        return await in_pool(lambda: decrypt(_ciphertext(str(key)) or ""))

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await in_pool(self._swap, str(key), expected, value, ttl)

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        OAuthRecord.objects.filter(expires_at__lte=timezone.now()).delete()
        seen = _ciphertext(key)
        if decrypt(seen or "") != expected:
            return False
        # No two encryptions are alike, so this matches only if nobody has written since.
        unchanged = OAuthRecord.objects.filter(key=key, ciphertext=seen)
        if value is None:
            return bool(unchanged.delete()[0])
        expires_at = None if ttl is None else timezone.now() + timedelta(seconds=ttl)
        fields = {"ciphertext": encrypt(value), "expires_at": expires_at, **self._whose}
        if seen is None:
            return OAuthRecord.objects.get_or_create(key=key, defaults=fields)[1]
        return bool(unchanged.update(**fields))


def _ciphertext(key: str) -> str | None:
    live = OAuthRecord.objects.filter(key=key).exclude(expires_at__lte=timezone.now())
    return live.values_list("ciphertext", flat=True).first()
