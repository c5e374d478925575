"""Changes to users and groups: the last administrator stays, and the audit trail has the rest."""

import pytest
from django.contrib.auth.models import Group, User

from agentserve.access.models import AuditEntry
from agentserve.testing import say
from tests.console.admin.staff import PASSWORD, SESSIONS, words

USERS, GROUPS = "/admin/auth/user/", "/admin/auth/group/"
FORM = {
    "date_joined_0": "2026-01-01",
    "date_joined_1": "00:00",
    "slack_accounts-TOTAL_FORMS": 0,
    "slack_accounts-INITIAL_FORMS": 0,
}
FLAGS = {"is_active": "on", "is_staff": "on", "is_superuser": "on"}
WAYS_OUT = {
    **{
        f"untick {flag}": ("{}/change/", FORM | {"username": "root"} | FLAGS | {flag: ""})
        for flag in FLAGS
    },
    "delete": ("{}/delete/", {"post": "yes"}),
    "delete selected": ("", {"action": "delete_selected", "post": "yes"}),
    "disable the password": ("{}/password/", {"usable_password": "false", "unset-password": "1"}),
}


@pytest.fixture
def root(client, db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    root = User.objects.create_superuser("root", password=PASSWORD)
    client.force_login(root, "django.contrib.auth.backends.ModelBackend")
    return root


def is_administrator(user):
    found = User.objects.filter(pk=user.pk, **dict.fromkeys(FLAGS, True)).first()
    return bool(found and found.has_usable_password())


@pytest.mark.parametrize("way", WAYS_OUT)
def test_an_administrator_can_step_down_only_while_another_can_sign_in(client, root, way):
    route, fields = WAYS_OUT[way]
    url, fields = USERS + route.format(root.pk), fields | {"_selected_action": root.pk}
    User.objects.create_superuser("no-password")
    other = User.objects.create_superuser("other", password=PASSWORD, is_active=False)

    text = words(client.post(url, fields, follow=True))

    assert "Make someone else a superuser first" in text and "uccessfully" not in text
    assert is_administrator(root) and not AuditEntry.objects.exists()
    User.objects.filter(pk=other.pk).update(is_active=True)
    client.post(url, fields)
    assert not is_administrator(root)


def test_changes_to_users_and_groups_are_audited_without_passwords(client, root):
    viewer, operator = (Group.objects.get(name=name).pk for name in ("viewer", "operator"))
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    client.post(f"{USERS}add/", {"username": "ann", "groups": viewer, **passwords})
    ann = f"{USERS}{User.objects.get(username='ann').pk}"
    client.post(f"{ann}/change/", FORM | FLAGS | {"username": "ann", "groups": operator})
    client.post(f"{ann}/password/", passwords | {"usable_password": "true"})
    client.post(f"{ann}/delete/", {"post": "yes"})
    client.post(f"{GROUPS}add/", {"name": "finance"})
    group = Group.objects.get(name="finance").pk
    right = Group.objects.get(name="approver").permissions.get()
    client.post(f"{GROUPS}{group}/change/", {"name": "finance", "permissions": right.pk})
    client.post(GROUPS, {"action": "delete_selected", "post": "yes", "_selected_action": group})
    new = dict.fromkeys(("new_password1", "new_password2"), PASSWORD[::-1])
    client.post("/admin/password_change/", {"old_password": PASSWORD, **new})

    entries = list(AuditEntry.objects.filter(actor="user:root").order_by("id"))

    assert [entry.action for entry in entries] == [
        *("staff.add", "staff.change", "staff.password", "staff.delete"),
        *("group.add", "group.change", "group.delete", "staff.password"),
    ]
    assert entries[1].detail.items() >= {"staff": "ann", "is_superuser": "no → yes"}.items()
    assert entries[1].detail["groups added"] == ["operator"]
    assert entries[1].detail["groups removed"] == entries[0].detail["groups added"] == ["viewer"]
    assert entries[5].detail == {"group": "finance", "permissions added": [str(right)]}
    assert PASSWORD not in str([entry.detail for entry in entries])


def test_a_deleted_session_is_audited_without_its_words(staff, shop, model):
    model.add(say("Hello."), say("Hello."))
    by_staff, by_api = (shop.start("My secret recipe") for _ in range(2))
    for chat in (by_staff, by_api):
        chat.settle()
    staff("operator").submit(f"{SESSIONS}erase/", ids=by_staff.id)
    shop.delete(by_api.path)

    trail = staff("root").read("/admin/deployments/auditentry/", kind="sessions")

    assert f"user:operator session.delete shop session: {by_staff.id}" in trail
    assert f"loopback session.delete shop session: {by_api.id}" in trail
    assert "recipe" not in trail
