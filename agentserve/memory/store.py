"""`ctx.kv` in the database. Writes share the sessions' group commit."""

from functools import partial
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.models.functions import Collate, Left
from django.utils import timezone

from agentserve import SessionInfo
from agentserve.access.end_users.user_data import Subject, being_erased
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.memory.models import DryRunEntry, Entry
from agentserve.sdk.context_parts.kv import Condition
from agentserve.sdk.principals import PEER, is_end_user
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from sessions.log.transaction import Transaction, no_session
from sessions.log.writer import writer
from sessions.models import Session

_LOCK = 0x6D656D6F7279


def lock(tx: Transaction) -> None:
    """Keep other nodes from changing memory. A lock for each key could deadlock two batches."""
    if tx.postgres:
        tx.execute("SELECT pg_advisory_xact_lock(%s)", _LOCK)


class DatabaseKvStore:
    def __init__(self, agent: str, session: SessionInfo) -> None:
        self.agent = agent
        self.session_id = session.id or ""
        self.dry_run = session.dry_run

    async def read(self, owner: str, key: str) -> str | None:
        return await in_pool(self._read, owner, key)

    async def scan(self, owner: str, prefix: str, after: str, limit: int | None) -> dict[str, str]:
        return await in_pool(self._scan, owner, prefix, after, limit)

    async def write(self, owner: str, key: str, text: str | None, only_if: Condition) -> bool:
        change = partial(self._write, owner, key, text, only_if)
        try:
            return await writer.arun(change, self.session_id if self.dry_run else "")
        except Refusal as refusal:
            raise ValueError(str(refusal)) from None

    def _entries(self, owner: str) -> QuerySet[Entry]:
        return Entry.objects.filter(agent=self.agent, owner=owner)

    def _dry_run_entries(self, owner: str) -> QuerySet[DryRunEntry]:
        rows = DryRunEntry.objects
        return rows.filter(session=self.session_id, owner=owner) if self.dry_run else rows.none()

    def _read(self, owner: str, key: str) -> str | None:
        for rows in (self._dry_run_entries(owner), self._entries(owner)):
            for text in rows.filter(key=key).values_list("value", flat=True):
                return text or None
        return None

    def _scan(self, owner: str, prefix: str, after: str, limit: int | None) -> dict[str, str]:
        pretended = dict(_in_order(self._dry_run_entries(owner), prefix, after))
        real = _in_order(self._entries(owner), prefix, after)[: limit and limit + len(pretended)]
        found = sorted((key, text) for key, text in (dict(real) | pretended).items() if text)
        return dict(found[:limit])

    def _write(
        self, owner: str, key: str, text: str | None, only_if: Condition, tx: Transaction
    ) -> bool:
        # A plain `def` may outlive its agent or its session, and must leave nothing behind.
        catalog.get(self.agent)
        if self.dry_run:
            tx.open(self.session_id)
        else:
            lock(tx)
            self._check_not_erased(owner)
        now = self._read(owner, key)
        if not only_if(now):
            return False
        if now is None and text:
            self._check_quota(owner)
        if self.dry_run:
            names = {"session_id": self.session_id, "owner": owner, "key": key}
            if not DryRunEntry.objects.filter(**names).update(value=text or ""):
                DryRunEntry.objects.create(**names, value=text or "")
        elif text is None:
            self._entries(owner).filter(key=key).delete()
        else:
            fields = {"value": text, "session_id": self.session_id, "updated_at": timezone.now()}
            if not self._entries(owner).filter(key=key).update(**fields):
                Entry.objects.create(agent=self.agent, owner=owner, key=key, **fields)
        return True

    def _check_not_erased(self, owner: str) -> None:
        if not (is_end_user(owner) or owner.startswith(PEER)):
            return
        if self.session_id and not Session.objects.filter(id=self.session_id).exists():
            raise no_session(self.session_id)
        if Subject(self.agent, owner).is_being_erased():
            raise being_erased()

    def _check_quota(self, owner: str) -> None:
        limit, pretended = get_config().max_memory_keys, self._dry_run_entries(owner)
        real = self._entries(owner).exclude(key__in=pretended.values("key"))
        if real.count() + pretended.exclude(value="").count() >= limit:
            whose = "This caller's" if owner else "The shared"
            message = f"{whose} memory is at its limit of {limit:,} keys. Delete some."
            raise Refusal("too_large", message)


def _in_order(rows: QuerySet[Any], prefix: str, after: str) -> QuerySet[Any, tuple[str, str]]:
    """SQLite's LIKE ignores case, and PostgreSQL's order follows its locale, so use neither."""
    exact = Collate("key", "C" if connection.vendor == "postgresql" else "BINARY")
    rows = rows.alias(exact=exact).filter(exact__gt=after, exact__gte=prefix)
    if prefix:
        rows = rows.alias(start=Left("key", len(prefix))).filter(start=prefix)
    return rows.order_by("exact").values_list("key", "value")
