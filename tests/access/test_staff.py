"""A staff account owns what its principal owns, and no other account ever gets that principal."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.utils import timezone

from agentserve.access import loopback
from agentserve.access.models import FirstCredential, StaffPrincipal, Token
from agentserve.access.staff import principal_of
from agentserve.memory.models import Entry
from agentserve.testing import say
from sessions.models import Session
from tests.console.admin.staff import PASSWORD, log_in_as
from tests.servers import error_of, ok

ADD = f"""
from django.contrib.auth.models import Permission, User
def add(name):
    user = User.objects.create_user(name, password={PASSWORD!r}, is_staff=True)
    chat = {{"content_type__app_label": "agent_sessions", "codename": "add_session"}}
    user.user_permissions.add(Permission.objects.get(**chat))
"""
REUSE = f"""{ADD}
User.objects.get(username="leaver").delete()
User.objects.filter(username="maiden").update(username="married")
add("leaver"), add("maiden")
"""


def api_of(site, name):
    cookies = log_in_as(site, name).cookies
    [csrf] = [value for key, value in cookies.items() if key.endswith("_csrf")]
    sent = "; ".join(f"{key}={value}" for key, value in cookies.items())
    return site.bare_agent(Cookie=sent, **{"X-CSRFToken": csrf, "Idempotency-Key": "the-same"})


def test_a_name_used_again_inherits_nothing_and_a_renamed_user_keeps_their_own(site, model):
    model.add(*[say("Hi.")] * 4)
    site.run_python(ADD + "add('leaver'), add('maiden')")
    old = {name: api_of(site, name).start("Hello") for name in ("leaver", "maiden")}
    for chat in old.values():
        chat.settle()

    site.run_python(REUSE)

    for name, chat in old.items():
        heir = api_of(site, name)
        assert error_of(heir.get(chat.path)) == (403, "forbidden")
        assert ok(heir.get("/sessions"))["sessions"] == []
        own = heir.start("Hello")
        own.settle()
        assert own.id != chat.id and own.get()["owner"].startswith(f"user:{name}#")
    listed = ok(api_of(site, "married").get("/sessions"))["sessions"]
    assert [each["sessionId"] for each in listed] == [old["maiden"].id]


@pytest.mark.django_db
def test_the_migration_carries_existing_callers_over():
    def session(id, owner, created_at, **fields):
        place = {"agent": "shop", "channel": "http", "key": id, "status": "waiting"}
        Session.objects.create(id=id, owner=owner, created_at=created_at, **place, **fields)

    ann = User.objects.create_user("ann", is_staff=True)
    now = timezone.now()
    earlier = now - timedelta(days=1)
    session("own", "user:ann", now)
    session("inherited", "user:ann", earlier)
    session("child", "user:ann", now, root_id="inherited")
    session("orphan", "user:gone", earlier)
    for key, owner, at in (("a", "ann", now), ("b", "ann", earlier), ("c", "forgotten", now)):
        Entry.objects.create(agent="shop", owner=f"user:{owner}", key=key, value="1", updated_at=at)
    for scopes in (["approve", "chat"], ["deploy"]):
        Token.objects.create(name="old", digest=scopes[0], scopes=scopes)
    for new in (FirstCredential, StaffPrincipal):
        new.objects.all().delete()

    migration = import_module("agentserve.deployments.migrations.0005_existing_callers")
    for operation in migration.Migration.operations:
        operation.code(apps, None)

    scopes = Token.objects.order_by("id").values_list("scopes", flat=True)
    assert list(scopes) == [["approve", "chat", "tools"], ["deploy"]]
    assert not loopback.is_trusted()
    assert principal_of(ann) == "user:ann"
    assert [each.id for each in Session.objects.filter(owner="user:ann")] == ["own"]
    assert [each.key for each in Entry.objects.filter(owner="user:ann")] == ["a"]
    for name in ("gone", "forgotten"):
        user = User.objects.create_user(name)
        assert principal_of(user) == f"user:{name}#{user.pk}"
