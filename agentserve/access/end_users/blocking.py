"""Blocks and unblocks end users. `admission` refuses those who are blocked."""

from django.db import transaction
from django.db.models import QuerySet

from agentserve.access import audit
from agentserve.access.models import EndUser
from agentserve.web.errors import Refusal

MAX_AT_ONCE = 1000


def set_blocked(users: QuerySet[EndUser], blocked: bool, actor: str) -> int:
    """Return how many it changed."""
    chosen = list(users.exclude(blocked=blocked)[: MAX_AT_ONCE + 1])
    if len(chosen) > MAX_AT_ONCE:
        raise Refusal("too_large", f"This takes at most {MAX_AT_ONCE:,} users. Select fewer.")
    action, count = "user.block" if blocked else "user.unblock", 0
    with transaction.atomic():
        for user in sorted(chosen, key=lambda each: each.pk):
            if EndUser.objects.filter(pk=user.pk, blocked=not blocked).update(blocked=blocked):
                audit.record(actor, action, user.agent, user=user.principal)
                count += 1
    return count
