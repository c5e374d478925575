"""Calls that wait for a person."""

from django.db import models
from django.utils import timezone

from sessions.models.log import Session


class Approval(models.Model):
    """A call that waits for a person: to be approved, or to be answered."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"

    session = models.ForeignKey(Session, models.CASCADE, related_name="approvals", db_index=False)
    turn_uid = models.CharField("turn id", max_length=40)
    call_id = models.CharField(max_length=60)
    kind = models.CharField(max_length=12, choices=Kind)
    tool_name = models.CharField(max_length=200)
    input = models.TextField(help_text="JSON, exactly as it will run.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    decision = models.CharField(max_length=12, blank=True, help_text="Empty while pending.")
    decided_by = models.CharField(max_length=200, blank=True)
    decided_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "call_id"], name="one_approval_per_call")
        ]
        indexes = [models.Index(fields=["decision", "expires_at"], name="approval_pending")]
        permissions = [("decide_approval", "Can approve and deny tool calls")]

    def __str__(self) -> str:
        return f"{self.tool_name} {self.call_id}"
