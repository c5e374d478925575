"""Credentials and the audit trail. Their tables and migrations are the deployments app's."""

from django.conf import settings
from django.db import models
from django.utils import timezone


class Token(models.Model):
    """A caller's credential. Only its hash is stored."""

    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("starts with", max_length=12, editable=False)
    agent = models.CharField(max_length=100, blank=True, help_text="Leave empty for every agent.")
    scopes = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        app_label = "deployments"

    def __str__(self) -> str:
        return self.name

    @property
    def principal(self) -> str:
        """Names can repeat, so the row's number tells two tokens apart."""
        return f"token:{self.name}#{self.pk}"


class FirstCredential(models.Model):
    """When the first token or staff login was made. Its one row outlasts them all."""

    at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "deployments"
        default_permissions = ()

    def __str__(self) -> str:
        return self.at.isoformat()


class StaffPrincipal(models.Model):
    """What an account owns things as. The row stays when the account goes, to keep it taken."""

    principal = models.CharField(primary_key=True, max_length=200)
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )

    class Meta:
        app_label = "deployments"
        default_permissions = ()

    def __str__(self) -> str:
        return self.principal


class AuditEntry(models.Model):
    """Who changed what. It outlives the thing that it is about, and never holds a secret."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=40)
    agent = models.CharField(max_length=100, blank=True)
    detail = models.JSONField(default=dict)

    class Meta:
        app_label = "deployments"
        indexes = [models.Index(fields=["agent", "id"], name="audit_by_agent")]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor} {self.action}"
