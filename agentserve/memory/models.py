from django.db import models
from django.utils import timezone

from agentserve.sdk.context_parts.kv import MAX_KEY_CHARS


class Entry(models.Model):
    agent = models.CharField(max_length=100)
    owner = models.CharField(max_length=200, blank=True, help_text="Empty when all share it.")
    key = models.CharField(max_length=MAX_KEY_CHARS)
    value = models.TextField(help_text="JSON.")
    session_id = models.CharField(max_length=40, blank=True, help_text="Which wrote it last.")
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "owner", "key"], name="one_entry_a_key")
        ]
        default_permissions = ("view", "delete")
        verbose_name = "memory entry"
        verbose_name_plural = "memory entries"

    def __str__(self) -> str:
        return self.key


class DryRunEntry(models.Model):
    """What a dry run wrote. It hides the real entry from that session alone, and goes with it."""

    session = models.ForeignKey(
        "agent_sessions.Session", models.CASCADE, related_name="+", db_index=False
    )
    owner = models.CharField(max_length=200, blank=True)
    key = models.CharField(max_length=MAX_KEY_CHARS)
    value = models.TextField(blank=True, help_text="JSON, or empty for a key that was deleted.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "owner", "key"], name="one_dry_entry_a_key")
        ]
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
