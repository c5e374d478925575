"""Credentials and the audit trail. Their tables and migrations are the deployments app's."""

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from agentserve.sdk.principals import PERSON


class Token(models.Model):
    """A caller's credential. Only its hash is stored."""

    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("starts with", max_length=12, editable=False)
    agent = models.CharField(max_length=100, blank=True, help_text="Leave empty for every agent.")
    scopes = models.JSONField(default=list)
    groups = models.ManyToManyField("auth.Group", blank=True, related_name="+")
    person = models.CharField(
        max_length=200,
        blank=True,
        db_default="",
        default="",
        editable=False,
        help_text="The staff account that it counts as in approvals, usually its maker's.",
    )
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


class SlackAccount(models.Model):
    """Says which staff account a Slack member is. One person may be in several workspaces."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="slack_accounts"
    )
    member_id = models.CharField(
        "member ID",
        max_length=41,
        unique=True,
        validators=[RegexValidator(r"^[UW][A-Z0-9]{2,40}\Z", "Give an ID such as U0123ABCD.")],
        help_text="Slack shows it in the menu of a profile. This member decides as this user.",
    )

    class Meta:
        app_label = "deployments"
        verbose_name = "Slack account"
        default_permissions = ()

    def __str__(self) -> str:
        return self.member_id


class EndUser(models.Model):
    """A customer or a visitor of one agent, from their first message on."""

    agent = models.CharField(max_length=100)
    principal = models.CharField(max_length=200)
    name = models.CharField(max_length=200, blank=True)
    blocked = models.BooleanField(default=False, db_default=False)
    signed_in = models.BooleanField(
        default=False, db_default=False, help_text="A visitor whose data a customer has taken over."
    )
    created_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "deployments"
        constraints = [
            models.UniqueConstraint(fields=["agent", "principal"], name="one_row_per_end_user")
        ]
        permissions = [("manage_end_users", "Can act as, export and erase end users")]

    def __str__(self) -> str:
        return self.name or self.user_id

    @property
    def user_id(self) -> str:
        """As in `ctx.user.id` and the routes."""
        return self.principal.removeprefix(PERSON)


class Erasure(models.Model):
    """An end user's erasure. Once it has finished, only a keyed hash is left of whose it was."""

    digest = models.CharField(primary_key=True, max_length=64)
    agent = models.CharField(max_length=100)
    principal = models.CharField(max_length=200, blank=True, help_text="Empty once it finishes.")
    began_at = models.DateTimeField(help_text="Tokens that were issued earlier are refused.")
    finished_at = models.DateTimeField(null=True, db_index=True)
    due_at = models.DateTimeField(null=True, db_index=True, help_text="When a node is to go on.")
    recent_sessions = models.JSONField(
        default=dict, help_text="Each with its workspaces outside the state root."
    )
    compacted = models.BooleanField(default=False, help_text="SQLite's file has been, since.")

    class Meta:
        app_label = "deployments"
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest


class VisitorCount(models.Model):
    """How many visitors' tokens one address has had from an agent in one hour."""

    digest = models.CharField(primary_key=True, max_length=64)
    hour = models.PositiveIntegerField(db_index=True, help_text="Counted from 1970.")
    count = models.PositiveIntegerField()

    class Meta:
        app_label = "deployments"
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest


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
