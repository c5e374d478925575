"""The ready-made groups. Each is made once, and gets each of its permissions once."""

from typing import Any

from django.apps import apps as installed
from django.db import transaction

_VIEW = (
    "agent_sessions.view_session",
    "agent_sessions.view_turn",
    "agent_sessions.view_approval",
    "channels_app.view_delivery",
    "experiments.view_experiment",
    "schedules.view_schedule",
    "schedules.view_reminder",
)
_WATCH = (
    *_VIEW,
    "memory.view_entry",
    "deployments.view_enduser",
    "evals.view_run",
    "deployments.view_deployment",
    "agent_sessions.view_node",
)
_DECIDE = ("agent_sessions.decide_approval",)
_OPERATE = (
    "agent_sessions.add_session",
    "agent_sessions.change_session",
    "agent_sessions.delete_session",
    "memory.delete_entry",
    "deployments.change_enduser",
    "deployments.manage_end_users",
    "channels_app.retry_delivery",
    "schedules.change_schedule",
    "schedules.run_schedule",
    "schedules.cancel_reminder",
    "evals.add_run",
    "evals.delete_run",
    "deployments.view_auditentry",
)
# Deployed code gets any stored secret that it declares, so no other group may have these.
_DEPLOY = ("deployments.deploy", "deployments.view_secret", "deployments.change_secret")
_CONNECT = ("connections.view_sharedconnection", "connections.change_sharedconnection")

# A name added here reaches existing servers with their next migration. None may concern staff
# accounts, groups or tokens: any of those lets its holder raise their own rights.
GROUPS = {
    "viewer": _WATCH,
    "approver": _DECIDE,
    "operator": _WATCH + _DECIDE + _OPERATE,
    "deployer": _WATCH + _DECIDE + _OPERATE + _DEPLOY + _CONNECT,
}


def grant_new_permissions(apps: Any = installed, **signal: Any) -> None:
    try:
        records = apps.get_model("console", "ReadyMadeGroup").objects
    except LookupError:  # Only some other app was migrated.
        return
    groups = apps.get_model("auth", "Group").objects
    rows = apps.get_model("auth", "Permission").objects
    existing = {
        f"{app}.{codename}": pk
        for app, codename, pk in rows.values_list("content_type__app_label", "codename", "pk")
    }
    with transaction.atomic():
        for name, permissions in GROUPS.items():
            record, is_new = records.get_or_create(name=name)
            if is_new:
                record.group, _ = groups.get_or_create(name=name)
            new = sorted(existing.keys() & set(permissions) - set(record.granted))
            if record.group:
                record.group.permissions.add(*(existing[permission] for permission in new))
            record.granted += new
            record.save()
