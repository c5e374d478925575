"""Brings the tokens and staff that exist under the new rules of access."""

from typing import Any

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import migrations
from django.db.models import Q

# Every column in which a staff principal owns something, or is recorded as having acted.
_NAMED_IN = (
    ("agent_sessions.Session", "owner"),
    ("agent_sessions.Approval", "decided_by"),
    ("memory.Entry", "owner"),
    ("channels_app.Delivery", "principal"),
    ("deployments.AuditEntry", "actor"),
)


def give_chat_tokens_tools(apps: Any, editor: Any) -> None:
    for token in apps.get_model("deployments.Token").objects.all():
        if "chat" in token.scopes:
            token.scopes = sorted({*token.scopes, "tools"})
            token.save(update_fields=["scopes"])


def end_trust_in_loopback(apps: Any, editor: Any) -> None:
    staff = apps.get_model("auth.User").objects.filter(is_staff=True)
    logins = staff.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if logins.exists() or apps.get_model("deployments.Token").objects.exists():
        apps.get_model("deployments.FirstCredential").objects.get_or_create(pk=1)


def assign_principals(apps: Any, editor: Any) -> None:
    """Accounts keep the principals that they have, and those of deleted ones stay taken."""
    principals = apps.get_model("deployments.StaffPrincipal").objects
    for user in apps.get_model("auth.User").objects.all():
        principal = f"user:{user.username}"
        principals.get_or_create(principal=principal, user=user)
        _disown_what_is_older(apps, principal, user.date_joined)
    for model, column in _NAMED_IN:
        rows = apps.get_model(model).objects.filter(**{f"{column}__startswith": "user:"})
        for principal in rows.order_by().values_list(column, flat=True).distinct():
            principals.get_or_create(principal=principal)


def _disown_what_is_older(apps: Any, principal: str, joined: Any) -> None:
    """What is older than an account belongs to an earlier one of the same name."""
    former = f"{principal}#former"
    sessions = apps.get_model("agent_sessions.Session").objects.filter(owner=principal)
    older = sessions.filter(created_at__lt=joined).values("id")
    sessions.filter(Q(id__in=older) | Q(root_id__in=older)).update(owner=former)
    memory = apps.get_model("memory.Entry").objects
    memory.filter(owner=principal, updated_at__lt=joined).update(owner=former)


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0004_access"),
        ("agent_sessions", "0006_node_loaded"),
        ("channels_app", "0003_leases"),
        ("memory", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (give_chat_tokens_tools, end_trust_in_loopback, assign_principals)
    ]
