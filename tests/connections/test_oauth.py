import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.cli.shell import agentserve, read_until, started
from tests.connections.agents import connection, result, standing, tools_of, write_agent
from tests.connections.http_servers import Issuer, WebDesk
from tests.console.admin.staff import ADD_USERS, Visitor, words
from tests.servers import error_of, eventually, ok

PAGE = "/admin/connections/"
KEY = "a-key-that-is-never-shown"


@pytest.fixture(scope="module")
def world(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    with ExitStack() as stack:
        issuer = stack.enter_context(Issuer())
        guarded, other = (stack.enter_context(WebDesk(issuer=issuer)) for _ in range(2))
        keyed = stack.enter_context(WebDesk(KEY))
        known = f"OAuth(client_id='known', client_secret='${{SECRET}}', issuer={issuer.origin!r})"
        write_agent(root / "dynamic", desk=connection(url=guarded.url, oauth=True))
        write_agent(
            root / "known",
            'secrets = ["SECRET"]',
            desk=connection(f"oauth={known}", url=guarded.url),
        )
        write_agent(root / "lapsed", desk=connection(url=guarded.url, oauth=True))
        clerk = {
            "subagents/clerk/agent.toml": 'description = "Files."',
            "subagents/clerk/instructions.md": "File.",
            "subagents/clerk/mcp_connections/desk.py": connection(url=guarded.url, oauth=True),
        }
        write_agent(root / "boss", files=clerk, desk=connection(url=keyed.url))
        write_agent(root / "plain")
        write_agent(root / "walled", 'egress_domains = ["api.example.com"]')
        site = make_site(root, {"SECRET": "the-clients-secret"})
        stack.callback(site.close)
        make_tokens = """
from agentserve.access.tokens import create_token
scopes = ["deploy", "chat", "tools"]
for agent in ("", "plain"): print(create_token("ops", scopes, agent, None, "test")[1])
"""
        token, narrow = site.manage("shell", "-c", ADD_USERS + make_tokens).split()[-2:]
        admin = stack.enter_context(Visitor(site.url))
        admin.sign_in("deployer")
        yield SimpleNamespace(**locals())


def sign_in(*arguments, env=None):
    """Run the command, and be the browser of a user who agrees."""
    with started("mcp", "oauth", "desk", "--no-browser", *arguments, env=env) as command:
        read_until(command.stderr, "sign in:\n")
        address = command.stderr.readline().strip()
        back = httpx.get(address, trust_env=False).headers["Location"]
        stray = httpx.get(back.replace("state=", "state=x"), trust_env=False)
        assert (stray.status_code, httpx.get(back, trust_env=False).status_code) == (404, 200)
        return "".join(command.communicate(timeout=60))


def save(world, at="-/new", **fields):
    fields = {"auth": "none", "approval": "none", "agents": ["plain"]} | fields
    return words(world.admin.submit(f"{PAGE}{at}/", **fields))


def press(world, button, name, owner="", subagent=""):
    whose = {"name": name, "owner": owner, "subagent": subagent}
    return words(world.admin.submit(f"{PAGE}-/{button}/", **whose))


def audited(world, name):
    entries = ok(world.site.agent("", world.token).get("/audit"))["entries"]
    return sorted((e["action"], e["actor"]) for e in entries if e["detail"].get("name") == name)


def test_a_sign_in_outlasts_expiry_a_restart_and_a_new_key_and_rivals_refresh_once(world):
    site, issuer = world.site, world.issuer
    agent = site.agent("dynamic")
    before = standing(agent, "desk")
    assert before["state"] == "needs_sign_in" and "mcp oauth desk" in before["error"]
    place = ["--dir", world.root, "--slug", "dynamic", "--state-root", site.state_root]
    assert sign_in(*place, env=site.env) == "Signed in to desk.\n"
    eventually(lambda: standing(agent, "desk")["state"] == "connected")
    assert result(agent, "desk__whoami") == "You are [secret OAUTH_TOKEN]"
    # Nothing may use so brief a token: on a busy machine, each renewal would arrive expired.
    issuer.lifetime = 1
    assert "Connected desk" in press(world, "connect", "desk", "lapsed")
    issuer.lifetime, (_, lapses_at) = 3600, issuer.access[issuer.issued[-2]]

    site.stop()
    assert re.match("Encrypted [1-9]", site.manage("rotate_key"))
    eventually(lambda: lapses_at < time.time())
    site.start()
    issuer.refresh_takes, issuer.grants = 1, []
    assert result(agent, "desk__echo", text="kept") == "kept" and issuer.grants == []
    # The admin's test has a client of its own, so only the database can keep the two apart.
    with ThreadPoolExecutor() as pool:
        tried = [pool.submit(press, world, "test", "desk", "lapsed") for _ in range(2)]
        assert result(site.agent("lapsed"), "desk__echo", text="again") == "again"
        assert any("desk answers" in each.result() for each in tried)
    assert issuer.grants == ["refresh_token"]
    issuer.refresh_takes = 0

    stored = b"".join(path.read_bytes() for path in site.state_root.glob("db.sqlite3*"))
    assert not any(token in f"{stored}{site.server.log}" for token in issuer.issued)

    issuer.access.clear()
    assert result(agent, "desk__note", text="refreshed") == "refreshed"
    issuer.access.clear()
    issuer.refresh.clear()
    refused = ok(agent.call("desk__note"))
    assert refused["status"] == "failed" and "needs a sign-in" in refused["result"]


def test_a_registered_client_is_signed_in_and_out_on_a_server(world):
    agent, clients = world.site.agent("known"), len(world.issuer.clients)
    there = ["--store", "--slug", "known", "--url", world.site.url, "--bearer-token", world.token]
    assert sign_in(*there) == "Signed in to desk.\n"
    assert result(agent, "desk__echo", text="in") == "in"
    assert len(world.issuer.clients) == clients
    refresh_token = world.issuer.issued[-1]
    assert "revoked" in agentserve("mcp", "oauth", "desk", "--sign-out", *there).stdout
    assert refresh_token not in world.issuer.refresh
    assert standing(agent, "desk")["state"] == "needs_sign_in"
    wrong = world.site.agent("", world.token).delete("/agents/known/connections/desc/oauth")
    assert "did you mean 'desk'?" in wrong.text


def test_a_subagents_connection_shows_and_is_signed_in_beside_its_parents_namesake(world):
    boss = world.site.agent("boss")

    def clerk():
        return ok(boss.get("/info"))["subagents"][0]

    assert clerk()["connections"][0]["state"] == "needs_sign_in"
    page = boss.get(f"{world.site.url}/boss/playground").text
    assert "desk of the subagent clerk is unavailable" in page
    assert "desk needs a sign-in boss/clerk" in world.admin.read(PAGE)
    assert "desk signed in boss/clerk" in press(world, "connect", "desk", "boss", "clerk")
    assert "desk__echo" in [tool["name"] for tool in clerk()["tools"]]
    assert "HTTP 401" in press(world, "test", "desk", "boss")


def test_a_shared_connection_is_connected_in_the_admin_and_bound_to_its_url(world):
    plain, fields = world.site.agent("plain"), {"auth": "oauth", "url": world.guarded.url}
    assert "needs a sign-in" in save(world, name="crm", **fields)
    world.issuer.declines = True
    assert "access_denied" in press(world, "connect", "crm")
    world.issuer.declines = False
    assert re.search("Connected crm.*signed in", press(world, "connect", "crm"))
    assert result(plain, "crm__echo", text="shared") == "shared"

    route = "/agents/plain/connections/crm/oauth"
    assert error_of(world.site.agent("", world.narrow).delete(route)) == (403, "forbidden")
    assert error_of(world.site.agent("").post(route, json={"port": 1})) == (403, "forbidden")
    assert "not started in this browser" in world.admin.read(f"{PAGE}-/callback/ab/", state="x")

    save(world, "crm", **fields | {"url": world.other.url})
    assert standing(plain, "crm")["state"] == "needs_sign_in"
    press(world, "delete", "crm")
    assert tools_of(plain) == {}
    actions = ["change", "create", "delete", "sign_in", "sign_out"]
    assert audited(world, "crm") == [(f"connection.{a}", "user:deployer") for a in actions]


def test_a_shared_key_is_hidden_kept_and_not_sent_to_a_new_address(world):
    plain = world.site.agent("plain")
    fields = {"auth": "header", "url": world.keyed.url, "agents": ["plain", "walled"]}
    assert "Give the header's value" in save(world, name="help", **fields)
    save(world, name="help", credential=f"Bearer {KEY}", **fields)
    assert "already" in save(world, name="help", credential="another-key", **fields)
    assert result(plain, "help__whoami") == "You are [secret MCP_HELP]"
    assert "may not reach 127.0.0.1" in standing(world.site.agent("walled"), "help")["error"]
    assert KEY not in world.admin.get(f"{PAGE}help/").text + world.admin.get(PAGE).text

    save(world, "help", **fields, tools="echo, note", approval="writes")
    gates = {name: tool["needsApproval"] for name, tool in tools_of(plain).items()}
    assert gates == {"help__echo": False, "help__note": True}
    assert "help answers, with 2 tools: echo, note." in press(world, "test", "help")
    assert "give it again" in save(world, "help", **fields | {"url": world.other.url})
    save(world, "help", **fields | {"agents": []})
    assert tools_of(plain) == {}


def test_the_admin_refuses_bad_connections_and_those_without_the_right(world):
    url = world.keyed.url
    assert "Use up to 32" in save(world, name="a__b", url=url)
    assert "Must start with http" in save(world, name="a", url="ftp://desk.test")
    assert "of its own" in save(world, name="desk", url=url, agents=["known"])
    assert "needs an issuer" in save(world, name="a", url=url, auth="oauth", client_id="x")
    with Visitor(world.site.url) as operator:
        operator.sign_in("operator")
        assert operator.get(PAGE).status_code == 403
        assert operator.submit(f"{PAGE}-/new/", name="a", url=url).status_code == 403
        assert operator.submit(f"{PAGE}-/connect/", name="desk", owner="known").status_code == 403


def test_a_form_agent_names_a_server_and_its_deletion_takes_its_access(world):
    api, admin = world.site.agent("", world.token), world.admin
    row = {"connection_name": "desk", "connection_auth": "oauth", "connection_approval": ""}
    form = {"slug": "made", "instructions": "Help.", **row}
    refused = admin.submit("/admin/agents/-/new/form/", **form, connection_url="desk.test")
    assert "Connection 1, url: must start with http" in words(refused)
    admin.submit("/admin/agents/-/new/form/", **form, connection_url=world.guarded.url)
    eventually(lambda: ok(api.get("/deployments/made"))["serving"], 90)
    assert world.guarded.url in admin.get("/admin/agents/made/edit/form/").text
    press(world, "connect", "desk", "made")
    tools = tools_of(world.site.agent("made", world.token))
    assert (tools["desk__echo"]["needsApproval"], tools["desk__note"]["needsApproval"]) == (
        False,
        True,
    )

    save(world, name="extra", url=world.keyed.url, agents=["made"])
    ok(api.delete("/deployments/made"))
    count = "print(OAuthRecord.objects.filter(owner='made').count())"
    assert world.site.manage("shell", "-c", count).split()[-1] == "0"
    assert "extra attached to no agent" in admin.read(PAGE)


@pytest.mark.browser
def test_a_connection_is_made_connected_and_tried_in_a_browser(world, new_page):
    from playwright.sync_api import expect

    page = new_page(base_url=world.site.url)
    world.admin.share_login(page)
    page.goto(PAGE)
    page.get_by_role("link", name="New connection").click()
    page.locator("[name=name]").fill("seen")
    page.locator("[name=url]").fill(world.guarded.url)
    expect(page.get_by_label("Client id")).to_be_hidden()
    page.get_by_label("Authentication").select_option("oauth")
    expect(page.get_by_label("Client id")).to_be_visible()
    page.get_by_label("plain").check()
    page.get_by_role("button", name="Save connection").click()
    page.get_by_role("button", name="Connect seen").click()
    expect(page.get_by_text("Connected seen.")).to_be_visible()
    expect(page.get_by_role("button", name="Test desk of known")).to_be_visible()

    page.goto("/plain/playground?view=tools&tool=seen__echo")
    page.get_by_label("text", exact=True).fill("from the playground")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text("from the playground")
    press(world, "delete", "seen")
