"""Erasing memory, by a person or with its agent, and moving it to another owner."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Count, Exists, OuterRef, QuerySet

from agentserve.access import audit
from agentserve.catalog import catalog
from agentserve.memory.models import Entry
from agentserve.memory.store import lock
from sessions.log.transaction import Transaction
from sessions.log.writer import writer


def erase(entries: QuerySet[Entry], actor: str) -> int:
    """Return how many went. The audit trail gets no key and no value: either may be personal."""
    chosen = Entry.objects.filter(id__in=entries.order_by().values("id"))

    def change(tx: Transaction) -> int:
        lock(tx)
        for agent, owner, count in chosen.values_list("agent", "owner").annotate(n=Count("id")):
            audit.record(actor, "memory.erase", agent, owner=owner or "shared", entries=count)
        return chosen.delete()[0]

    return writer.run(change)


def erase_agent(slug: str, **signal: Any) -> None:
    Entry.objects.filter(agent=slug).delete()


def erase_last_writes(slug: str, actor: str, **signal: Any) -> None:
    """Remove what the agent's turns wrote between its deletion and their end."""
    erase(Entry.objects.filter(agent=slug), actor)


def follow_sign_in(tx: Transaction, agent: str, renamed: Mapping[str, str], **signal: Any) -> None:
    """Where both have a key, the customer's value stays."""
    lock(tx)
    for old, new in renamed.items():
        # Naming the agents lets the query use its index.
        theirs = Entry.objects.filter(agent__in={agent, *catalog.mounts}, owner=old)
        taken = Entry.objects.filter(agent=OuterRef("agent"), owner=new, key=OuterRef("key"))
        theirs.filter(Exists(taken)).delete()
        theirs.update(owner=new)
