"""A key-value store in which a channel's driver keeps its state across restarts."""

import json
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agentserve.masking import maskers
from agentserve.web.pool import in_pool
from channels_app.deliveries import rows
from channels_app.models import Value
from sessions.log.transaction import Transaction
from sessions.log.writer import writer

_KEY_CHARS = 500


class DriverStore:
    def __init__(self, agent: str, channel: str) -> None:
        self._own: dict[str, Any] = {"agent": agent, "channel": channel}
        self._masker = maskers.for_agent(agent)

    async def get(self, key: str, default: Any = None) -> Any:
        live = self._row(key).exclude(expires_at__lte=timezone.now())
        text = await in_pool(live.values_list("value", flat=True).first)
        return default if text is None else json.loads(text)

    async def set(
        self,
        key: str,
        value: Any,
        *,
        session_id: str | None = None,
        ttl: float | None = None,
        restorable: bool = True,
    ) -> None:
        """A value is erased with its session. A restore drops one that is not `restorable`."""
        text = self._text(value)

        def change(tx: Transaction) -> None:
            if session_id is None or session_id in tx.logs:
                self._write(key, text, ttl, session_id=session_id, restorable=restorable)

        await writer.arun(change, session_id or "")

    def lock(self, key: str) -> Any:
        """Read a value that no other transaction may change before this one does, with `write`."""
        locking = Value.objects.select_for_update()
        row, _ = locking.get_or_create({"value": "null"}, key=self._key(key), **self._own)
        return (
            None if row.expires_at and row.expires_at <= timezone.now() else json.loads(row.value)
        )

    def write(self, key: str, value: Any, *, ttl: float) -> None:
        self._write(key, self._text(value), ttl)

    async def delete(self, key: str) -> None:
        await writer.arun(lambda tx: self._row(key).delete())

    def _write(self, key: str, text: str, ttl: float | None, **fields: Any) -> None:
        now = timezone.now()
        fields |= {
            "value": text,
            "expires_at": None if ttl is None else now + timedelta(seconds=ttl),
        }
        if ttl is not None:
            Value.objects.filter(expires_at__lte=now, **self._own).delete()
        Value.objects.update_or_create(fields, key=self._key(key), **self._own)

    def _text(self, value: Any) -> str:
        with maskers.using(self._masker):
            return rows.stored(value)

    def _key(self, key: str) -> str:
        with maskers.using(self._masker):
            return rows.fit(key, _KEY_CHARS)

    def _row(self, key: str) -> QuerySet[Value]:
        return Value.objects.filter(key=self._key(key), **self._own)
