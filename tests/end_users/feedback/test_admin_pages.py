"""The admin's list of end users, the page of one, and giving them old notes."""

import re
from io import BytesIO
from zipfile import ZipFile

from tests.console.admin.staff import SESSIONS, words
from tests.end_users.conftest import new_id
from tests.end_users.feedback.conftest import END_USERS, rate
from tests.servers import ok

MEMORY = "/admin/memory/entry/"
AUDIT = "/admin/deployments/auditentry/"


def remember(site, *entries):
    rows = [{"agent": "shop", "owner": o, "key": k, "value": f'"{v}"'} for o, k, v in entries]
    script = f"for row in {rows!r}: print(Entry.objects.create(**row).pk)"
    return site.run_python(f"from agentserve.memory.models import Entry\n{script}").split()


def test_a_users_page_has_their_own_data_and_not_that_of_a_longer_id(
    users_site, answered, with_claims, staff, page_of_user
):
    user_id = new_id()
    chat, other = answered(client=with_claims(user_id)), answered(user_id=f"{user_id}0")
    ok(rate(chat, "down", "Far too late"))
    ok(rate(other, "up", "Not theirs"))
    remember(users_site, (f"person:{user_id}", "size", "large"), (f"person:{user_id}0", "a", "b"))

    page = staff("viewer").read(f"{page_of_user(user_id)}change/")

    for shown in ("Ada <b>", "Conversations (1)", "Feedback (1)", "Memory (1)", "Model calls 1"):
        assert shown in page
    assert "Far too late" in page
    assert 'size "large"' in page
    assert user_id in staff("viewer").read(END_USERS, q="ada")


def test_blocking_needs_its_permission_and_is_audited(answered, staff, page_of_user):
    chat = answered()
    path = page_of_user(chat.user_id)

    assert staff("approver").get(END_USERS).status_code == 403
    assert staff("approver").get(f"{path}change/").status_code == 403
    assert staff("viewer").submit(f"{path}block/").status_code == 403
    assert "Blocked 1 user." in words(staff("operator").submit(f"{path}block/"))
    assert chat.agent.get(chat.path).status_code == 403
    assert chat.user_id in staff("viewer").read(END_USERS, status="blocked")
    staff("operator").submit(f"{path}unblock/")
    assert chat.agent.get(chat.path).status_code == 200
    actions = re.findall(r"user:operator (user\.\w+)", staff("root").read(AUDIT, q=chat.user_id))
    assert actions == ["user.unblock", "user.block"]


def test_old_notes_go_to_a_user_without_replacing_theirs(users_site, staff, page_of_user):
    user_id, old, operator = new_id(), f"token:{new_id()}#1", staff("operator")
    chosen = remember(
        users_site,
        (old, "size", "small"),
        (old, "colour", "green"),
        (f"person:{new_id()}", "private", "another's"),
        (f"person:{user_id}", "size", "large"),
    )[:3]
    choice = {"action": "give", "index": 0, "_selected_action": chosen, "confirmed": "yes"}

    assert staff("viewer").get(f"{MEMORY}{chosen[0]}/give/").status_code == 403
    assert "cannot start with slack:" in words(operator.submit(MEMORY, **choice, user="slack:U1"))
    done = words(operator.submit(MEMORY, **choice, user=user_id))

    assert "Gave 1 entry. Left 1 entry whose key the user has already." in done
    page = operator.read(f"{page_of_user(user_id)}change/")
    assert "Memory (2)" in page
    assert 'size "large"' in page
    assert 'colour "green"' in page
    assert '"small"' in operator.read(MEMORY, q=old)
    assert "memory.give" in operator.read(AUDIT, q=user_id)


def test_export_and_erasure_need_their_permission_and_erasure_asks(answered, staff, page_of_user):
    chat, operator = answered(), staff("operator")
    ok(rate(chat, "down", "Far too late"))
    path = page_of_user(chat.user_id)

    assert staff("viewer").get(f"{path}export/").status_code == 403
    assert staff("viewer").submit(f"{path}delete/", confirmed="yes").status_code == 403
    with ZipFile(BytesIO(operator.get(f"{path}export/").content)) as archive:
        assert b"Far too late" in archive.read("feedback.ndjson")
    assert "1 conversation and 0 memory entries" in words(operator.submit(f"{path}delete/"))
    assert "user.export" in operator.read(AUDIT, q=chat.user_id)

    assert "Erased the user." in words(operator.submit(f"{path}delete/", confirmed="yes"))
    assert operator.get(f"{path}change/").status_code == 404
    assert operator.get(f"{SESSIONS}{chat.id}/change/").status_code == 404
    assert "Nothing matches" in operator.read(AUDIT, q=chat.user_id)
