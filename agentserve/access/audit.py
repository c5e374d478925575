from typing import Any

from agentserve.access.models import AuditEntry


def record(actor: str, action: str, agent: str = "", **detail: Any) -> None:
    """Add to the audit trail. Call it in the transaction that makes the change."""
    AuditEntry.objects.create(actor=actor, action=action, agent=agent, detail=detail)
