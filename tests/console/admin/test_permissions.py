import pytest
from django.contrib.auth.models import Group

from agentserve.console.auth import groups
from tests.console.admin.staff import (
    APPROVALS,
    INBOX,
    PASSWORD,
    SESSIONS,
    TOKENS,
    TURNS,
    AdminClient,
    words,
)

ACCESS = [TOKENS, f"{TOKENS}add/", "/admin/auth/user/", "/admin/auth/user/add/"]
ACCESS += ["/admin/auth/group/", "/admin/auth/group/add/", "/admin/axes/accessattempt/"]


def test_each_group_opens_its_own_pages_and_no_others(staff, park):
    chat = park("seen")
    history = [APPROVALS, f"{APPROVALS}{chat.pk}/change/", f"{INBOX}{chat.pk}/"]
    reading = [SESSIONS, TURNS, "/admin/now/", *history]
    reading += [f"{SESSIONS}{chat.id}/{tab}/" for tab in ("change", "events", "export")]
    reading.append("/admin/cluster/")
    deciding = [INBOX, f"{INBOX}changes/"]
    operating = [*reading, *deciding, f"{SESSIONS}{chat.id}/delete/"]
    everything = operating + ACCESS
    allowed = {
        "nobody": [],
        "viewer": reading,
        "approver": deciding + history,
        "operator": operating,
        "root": everything,
    }
    for name, paths in allowed.items():
        statuses = {path: staff(name).get(path).status_code for path in everything}
        assert statuses == {path: 200 if path in paths else 403 for path in everything}, name


def test_a_viewer_changes_nothing(staff, park):
    chat, viewer = park("untouched"), staff("viewer")

    assert viewer.submit(f"{INBOX}{chat.pk}/", decision="approve").status_code == 403
    assert viewer.submit(f"{SESSIONS}{chat.id}/stop/").status_code == 403
    assert viewer.submit(f"{SESSIONS}erase/", ids=chat.id).status_code == 403
    for action in ("stop_sessions", "delete_sessions"):
        assert "No action selected" in words(viewer.act(SESSIONS, action, chat.id))
    assert len(chat.get("/approvals")["approvals"]) == 1


def test_callers_of_the_api_never_read_the_admin(own_site):
    site = own_site(allow_anonymous=True, bearer_token="a-shared-token-for-tests")
    for headers in ({}, {"Authorization": "Bearer a-shared-token-for-tests"}):
        with AdminClient(site.url, headers=headers) as staff_client:
            assert staff_client.get("/shop/v1/sessions").status_code == 200
            for path in ("/admin/", "/admin/now/", INBOX, f"{INBOX}changes/", SESSIONS, TOKENS):
                assert staff_client.get(path).headers["Location"].startswith("/admin/login/")


def test_a_user_added_with_a_group_can_sign_in_at_once(admin_site, staff):
    root = staff("root")
    pk = root.get("/admin/auth/group/", params={"q": "approver"}).text
    pk = pk.partition('name="_selected_action" value="')[2].partition('"')[0]
    fields = {"password1": PASSWORD, "password2": PASSWORD, "groups": [pk]}
    root.submit("/admin/auth/user/add/", username="newcomer", **fields)

    with AdminClient(admin_site.url) as staff_client:
        assert staff_client.sign_in("newcomer").url.path == INBOX


def test_staff_in_no_group_are_told_what_to_do(staff):
    assert "Ask an administrator to add you to a group" in staff("nobody").read("/admin/")


@pytest.mark.django_db
def test_an_upgrade_grants_what_is_new_and_undoes_no_edit(monkeypatch):
    groups.grant_new_permissions()
    viewer = Group.objects.get(name="viewer")
    viewer.name = "auditor"
    viewer.save()
    viewer.permissions.set(viewer.permissions.filter(codename="view_turn"))
    Group.objects.get(name="approver").delete()
    newer = (*groups.GROUPS["viewer"], "agent_sessions.view_prompt")
    monkeypatch.setitem(groups.GROUPS, "viewer", newer)

    groups.grant_new_permissions()

    assert {p.codename for p in viewer.permissions.all()} == {"view_turn", "view_prompt"}
    assert {group.name for group in Group.objects.all()} == {"auditor", "operator", "deployer"}


@pytest.mark.browser
def test_an_approver_lands_in_the_inbox_and_is_offered_nothing_else(admin_site, page, console):
    from playwright.sync_api import expect

    page.goto(f"{admin_site.url}/admin/")
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    expect(page).to_have_url(admin_site.url + INBOX)
    expect(page.locator("#nav-sidebar-apps").get_by_role("link")).to_have_count(1)
    console.expect("status of 403")
    page.goto(admin_site.url + SESSIONS)
    expect(page.get_by_text("You lack a permission")).to_be_visible()

    page.get_by_role("button", name="approver").press("Enter")
    page.get_by_role("button", name="Log out").press("Enter")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
