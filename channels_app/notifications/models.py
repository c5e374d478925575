"""Where requests for approval are announced."""

from collections.abc import Collection

from django.contrib.auth.models import Group
from django.db import models


class Target(models.Model):
    """One place that is told of the requests of an agent and a group."""

    class Kind(models.TextChoices):
        EMAIL = "email", "Email"
        SLACK = "slack", "Slack"
        WEBHOOK = "webhook", "Webhook"

    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=12, choices=Kind)
    agent = models.CharField(max_length=100, blank=True)
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    address = models.CharField(max_length=2000, blank=True)
    via = models.CharField(max_length=200, blank=True, help_text="The agent's Slack channel.")
    secret = models.TextField(blank=True, help_text="Encrypted. It signs a webhook.")
    enabled = models.BooleanField(default=True)

    class Meta:
        verbose_name = "notification"

    def __str__(self) -> str:
        return self.name

    @property
    def is_personal(self) -> bool:
        """Whether it mails each approver, and not one address that many may read."""
        return self.kind == self.Kind.EMAIL and not self.address

    def covers(self, agent: str, groups: Collection[str]) -> bool:
        """A request that names groups goes to a shared address only if that is one of theirs."""
        if not self.enabled or self.agent not in ("", agent):
            return False
        return self.group.name in groups if self.group else self.is_personal or not groups
