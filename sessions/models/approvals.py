"""Calls that wait for a person."""

import json
from datetime import datetime
from typing import Any

from django.db import models
from django.utils import timezone

from sessions.models.log import Session


class Approval(models.Model):
    """A call that waits for a person: to be approved, or to be answered."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"

    class By(models.TextChoices):
        STAFF = "staff"
        USER = "user"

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

    # The policy and the tool as they were when it was asked, so a deploy changes no open request.
    requester = models.CharField(max_length=200, blank=True, default="", db_default="")
    sent_by = models.TextField(blank=True, default="", db_default="", help_text="As in its turn.")
    group_names = models.TextField(
        blank=True, default="", db_default="", help_text="Each between two line breaks."
    )
    editable = models.JSONField(default=list, db_default=[], blank=True)
    count = models.PositiveSmallIntegerField(default=1, db_default=1)
    by = models.CharField(max_length=5, choices=By, default=By.STAFF, db_default="staff")
    wait = models.BooleanField(default=True, db_default=True)
    stubbed = models.BooleanField(default=False, db_default=False, help_text="It will not run.")
    summary = models.TextField(blank=True, default="", db_default="", help_text="By `describe`.")
    description = models.TextField(blank=True, default="", db_default="")
    input_schema = models.TextField(default="{}", db_default="{}", help_text="JSON.")
    input_key = models.CharField(max_length=20, blank=True, default="", db_default="")

    requested_input = models.TextField(
        blank=True, default="", db_default="", help_text="JSON. Empty unless it was edited."
    )
    revision = models.PositiveIntegerField(default=0, db_default=0, help_text="Counts the edits.")
    approvers = models.JSONField(
        default=list, db_default=[], blank=True, help_text="Of this revision: by, at and reason."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "call_id"], name="one_approval_per_call")
        ]
        indexes = [models.Index(fields=["decision", "expires_at"], name="approval_pending")]
        permissions = [("decide_approval", "Can approve and deny tool calls")]

    def __str__(self) -> str:
        return f"{self.tool_name} {self.call_id}"

    @property
    def groups(self) -> list[str]:
        return self.group_names.split("\n")[1:-1]

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of `fields`."""
        return dict(json.loads(self.input_schema))

    @property
    def fields(self) -> dict[str, Any]:
        """The tool's own arguments, which are the whole input unless there is an `input_key`."""
        return self._fields_of(self.input)

    @property
    def requested_fields(self) -> dict[str, Any]:
        return self._fields_of(self.requested_input or self.input)

    def is_pending(self, now: datetime) -> bool:
        return not self.decision and (self.expires_at is None or now < self.expires_at)

    def _fields_of(self, input: str) -> dict[str, Any]:
        whole = json.loads(input)
        return dict(whole[self.input_key] if self.input_key else whole)
