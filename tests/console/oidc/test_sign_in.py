import json
from contextlib import closing

import pytest

from agentserve.config import Config, StartError
from agentserve.console.auth.oidc import accounts
from agentserve.console.auth.oidc.django_settings import apps_and_middleware
from tests.console.admin.staff import SESSIONS, AdminClient, words
from tests.console.oidc.provider import CLIENT_ID, CLIENT_SECRET, running_provider

BEGIN = "/admin/oidc/login/"
IMPORTS = "import json\nfrom django.contrib.auth.models import Group, User\n"


@pytest.fixture(scope="module")
def provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def sso_site(make_site, provider, tmp_path_factory):
    client = {"oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET}
    with closing(
        make_site(tmp_path_factory.mktemp("none"), oidc_issuer=provider.url, **client)
    ) as site:
        provider.redirect_uri = f"{site.url}/admin/oidc/callback/"
        yield site


@pytest.fixture
def browser(sso_site):
    with AdminClient(sso_site.url) as client:
        yield client


@pytest.fixture
def sign_in(browser, provider):
    def go(sub, *, next="", in_token=None, **claims):
        browser.cookies.clear()
        provider.profile, provider.token_claims = sub and {"sub": sub, **claims}, in_token or {}
        return browser.submit(BEGIN, next=next)

    return go


@pytest.fixture
def account(sso_site):
    """The name, address and groups of the account that a subject is linked to."""

    def read(sub):
        script = (
            f"{IMPORTS}user = User.objects.filter(oidc_accounts__subject={sub!r}).first()\n"
            "print(json.dumps(user and [user.username, user.email, "
            "sorted(user.groups.values_list('name', flat=True))]))"
        )
        return json.loads(sso_site.run_python(script))

    return read


def is_signed_in(browser):
    return browser.get("/admin/").status_code == 200


def test_a_member_of_a_group_gets_an_account_and_lands_where_they_were_going(
    browser, sign_in, account
):
    page = browser.get(SESSIONS, follow_redirects=True)
    assert f'action="{BEGIN}"' in page.text and f'name="next" value="{SESSIONS}"' in page.text

    landed = sign_in("s1", next=SESSIONS, preferred_username="Ann Lee", groups=["viewer", "chess"])

    assert (landed.status_code, landed.url.path) == (200, SESSIONS)
    assert account("s1") == ["Ann-Lee", "", ["viewer"]]
    assert browser.get("/admin/auth/user/").status_code == 403


def test_groups_follow_the_claim_and_those_given_by_hand_stay(sso_site, sign_in, account):
    sign_in("s2", preferred_username="bea", groups=["operator"])
    by_hand = "User.objects.get(username='bea').groups.add(Group.objects.get(name='approver'))"
    sso_site.run_python(IMPORTS + by_hand)

    sign_in("s2", preferred_username="renamed", in_token={"groups": ["viewer"]})
    assert account("s2") == ["bea", "", ["approver", "viewer"]]
    sign_in("s2")
    assert account("s2") == ["bea", "", ["approver"]]


def test_only_a_verified_address_links_an_account_and_only_once(
    sso_site, browser, sign_in, account
):
    sso_site.run_python(f"{IMPORTS}User.objects.create_superuser('boss', 'boss@example.com')")
    same = {"preferred_username": "boss", "email": "Boss@example.com", "groups": ["viewer"]}
    unverified = [
        {},
        {"email_verified": False},
        {"email_verified": "false"},
        {"email": "me@example.com", "email_verified": True, "in_token": {"email": same["email"]}},
    ]
    for number, claims in enumerate(unverified, 2):
        sign_in(f"other{number}", **same | claims)
        assert account(f"other{number}")[0] == f"boss-{number}"
    assert account("other2")[1] == ""

    sign_in("successor", email=same["email"], email_verified=False)
    assert account("successor") is None
    sign_in("boss", email=same["email"], email_verified=True)
    assert account("boss")[0] == "boss"
    assert "staff.link" in browser.read("/admin/deployments/auditentry/", kind="staff and groups")
    user_page = sso_site.run_python(f"{IMPORTS}print(User.objects.get(username='boss').pk)")
    assert "Single sign-on account" in browser.read(f"/admin/auth/user/{user_page}/change/")
    assert browser.get("/admin/socialaccount/socialapp/").status_code == 404
    sign_in("successor", **same, email_verified=True)
    assert account("successor")[0] == "boss-6"


def test_each_refusal_says_why_and_signs_nobody_in(sso_site, browser, provider, sign_in):
    sign_in("gone", preferred_username="gone", groups=["viewer"])
    sso_site.run_python(f"{IMPORTS}User.objects.filter(username='gone').update(is_active=False)")
    for sub, claims, reason in [
        ("stranger", {"groups": ["chess"]}, "in no group that has access"),
        ("gone", {}, "switched off"),
        (None, {}, "cancelled"),
        ("s3", {"in_token": {"aud": "another-client"}}, "not valid"),
        ("s3", {"in_token": {"iss": "another-issuer"}}, "not valid"),
        ("s3", {"in_token": {"exp": 1}}, "not valid"),
        ("s3", {"in_token": {"sub": "someone-else"}}, "not valid"),
    ]:
        assert reason in words(sign_in(sub, **{"groups": ["viewer"]} | claims))
        assert not is_signed_in(browser)
    provider.is_down = True
    down = sign_in("s3", groups=["viewer"])
    provider.is_down = False
    assert (down.status_code, "could not be reached" in words(down)) == (502, True)
    assert CLIENT_SECRET not in sso_site.server.log


def test_a_sign_in_ends_in_its_own_browser_and_on_this_server(sso_site, browser, provider, sign_in):
    landed = sign_in("s4", next=f"{provider.url}/elsewhere", groups=["viewer"])
    assert str(landed.url) == f"{sso_site.url}/admin/"

    browser.cookies.clear()
    assert "begun in another browser" in words(browser.get(landed.history[-1].url))
    assert not is_signed_in(browser)


@pytest.mark.parametrize(
    ("settings", "claims", "names"),
    [
        ({}, {"groups": "viewer"}, {"viewer"}),
        ({}, {"groups": [7, None, {"a": 1}]}, set()),
        ({"oidc_groups_claim": "realm.roles"}, {"realm": {"roles": ["a"]}}, {"a"}),
        ({"oidc_groups_claim": "example.com/roles"}, {"example.com/roles": ["a"]}, {"a"}),
        (
            {"oidc_groups": "Team leads=operator, Team leads=finance,Others=viewer"},
            {"groups": ["Team leads", "deployer"]},
            {"operator", "finance"},
        ),
    ],
)
def test_the_claim_is_read_as_the_settings_say(monkeypatch, settings, claims, names):
    monkeypatch.setattr(accounts, "get_config", lambda: Config(**settings))

    assert accounts.group_names(claims) == names


def test_incomplete_settings_stop_the_start_and_none_load_nothing():
    with pytest.raises(StartError, match="https://"):
        apps_and_middleware(Config(oidc_issuer="http://id.example", oidc_client_id="a"))
    with pytest.raises(StartError, match="AGENTSERVE_OIDC_CLIENT_ID"):
        apps_and_middleware(Config(oidc_issuer="https://id.example"))
    assert apps_and_middleware(Config()) == ([], [])
