"""Gives a customer the entries that are stored under an older owner, such as a backend's token."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from agentserve.access import audit
from agentserve.access.models import EndUser
from agentserve.config import get_config
from agentserve.memory.models import Entry
from agentserve.memory.store import lock
from agentserve.sdk.context_parts.kv import SHARED
from agentserve.sdk.principals import PEER, PERSON, VISITOR
from agentserve.web.errors import Refusal
from sessions.log.transaction import Transaction
from sessions.log.writer import writer

MAX_AT_ONCE = 1000


def transferable(entries: QuerySet[Entry]) -> QuerySet[Entry]:
    """What is one end user's must never reach another, and what is shared is everyone's."""
    personal = (Q(owner__startswith=prefix) for prefix in (PERSON, VISITOR, PEER))
    return entries.exclude(Q(*personal, owner=SHARED, _connector=Q.OR))


def give(entries: QuerySet[Entry], customer: str, actor: str) -> int:
    """Return how many moved. An entry whose key the customer has stays with its owner."""
    ids = list(entries.values_list("id", flat=True)[: MAX_AT_ONCE + 1])
    if len(ids) > MAX_AT_ONCE:
        raise Refusal("too_large", f"This takes at most {MAX_AT_ONCE:,} entries. Select fewer.")
    chosen = transferable(Entry.objects.filter(id__in=ids)).order_by("updated_at")

    def change(tx: Transaction) -> int:
        lock(tx)
        # Of several owners' entries with one key, the newest is kept here.
        moving: dict[str, dict[str, int]] = defaultdict(dict)
        for agent, key, entry_id in chosen.values_list("agent", "key", "id"):
            moving[agent][key] = entry_id
        for agent, by_key in moving.items():
            own = list(Entry.objects.filter(agent=agent, owner=customer).values_list("key"))
            for (key,) in own:
                by_key.pop(key, None)
            if by_key and len(own) + len(by_key) > (limit := get_config().max_memory_keys):
                raise Refusal("too_large", f"A user has at most {limit:,} keys. Select fewer.")
        for agent, by_key in moving.items():
            if count := Entry.objects.filter(id__in=by_key.values()).update(owner=customer):
                # The admin exports and erases only the users whom it lists.
                EndUser.objects.get_or_create(agent=agent, principal=customer)
                audit.record(actor, "memory.give", agent, owner=customer, entries=count)
        return sum(map(len, moving.values()))

    return writer.run(change)
