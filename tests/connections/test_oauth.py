import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.cli.shell import agentserve, read_until, started
from tests.connections.agents import connection, result, standing, tools_of, write_agent
from tests.connections.http_servers import HttpMcpServer, Issuer
from tests.console.admin.staff import ADD_USERS, AdminClient, words
from tests.servers import error_of, eventually, ok

PAGE = "/admin/connections/"
KEY = "a-key-that-is-never-shown"


@pytest.fixture(scope="module")
def mcp_servers(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    with ExitStack() as stack:
        issuer = stack.enter_context(Issuer())
        guarded, other = (stack.enter_context(HttpMcpServer(issuer=issuer)) for _ in range(2))
        keyed = stack.enter_context(HttpMcpServer(KEY))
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
        token, narrow = site.run_python(ADD_USERS + make_tokens).split()[-2:]
        admin = stack.enter_context(AdminClient(site.url))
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


def save(mcp_servers, at="-/new", **fields):
    fields = {"auth": "none", "approval": "none", "agents": ["plain"]} | fields
    return words(mcp_servers.admin.submit(f"{PAGE}{at}/", **fields))


def press(mcp_servers, button, name, owner="", subagent=""):
    whose = {"name": name, "owner": owner, "subagent": subagent}
    return words(mcp_servers.admin.submit(f"{PAGE}-/{button}/", **whose))


def audited(mcp_servers, name):
    entries = ok(mcp_servers.site.agent("", mcp_servers.token).get("/audit"))["entries"]
    return sorted((e["action"], e["actor"]) for e in entries if e["detail"].get("name") == name)


def test_a_sign_in_outlasts_expiry_a_restart_and_a_new_key_and_rivals_refresh_once(mcp_servers):
    site, issuer = mcp_servers.site, mcp_servers.issuer
    agent = site.agent("dynamic")
    before = standing(agent, "desk")
    assert before["state"] == "needs_sign_in" and "mcp oauth desk" in before["error"]
    place = ["--dir", mcp_servers.root, "--slug", "dynamic", "--state-root", site.state_root]
    assert sign_in(*place, env=site.env) == "Signed in to desk.\n"
    eventually(lambda: standing(agent, "desk")["state"] == "connected")
    assert result(agent, "desk__whoami") == "You are [secret OAUTH_TOKEN]"
    # Nothing may use so brief a token: on a busy machine, each renewal would arrive expired.
    issuer.lifetime = 1
    assert "Connected desk" in press(mcp_servers, "connect", "desk", "lapsed")
    issuer.lifetime, (_, lapses_at) = 3600, issuer.access[issuer.issued[-2]]

    site.stop()
    assert re.match("Encrypted [1-9]", site.manage("rotate_key"))
    eventually(lambda: lapses_at < time.time())
    site.start()
    issuer.refresh_takes, issuer.grants = 1, []
    assert result(agent, "desk__echo", text="kept") == "kept" and issuer.grants == []
    # The admin's test has a client of its own, so only the database can keep the two apart.
    with ThreadPoolExecutor() as pool:
        tried = [pool.submit(press, mcp_servers, "test", "desk", "lapsed") for _ in range(2)]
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


def test_a_registered_client_is_signed_in_and_out_on_a_server(mcp_servers):
    agent, clients = mcp_servers.site.agent("known"), len(mcp_servers.issuer.clients)
    there = [
        "--store",
        "--slug",
        "known",
        "--url",
        mcp_servers.site.url,
        "--bearer-token",
        mcp_servers.token,
    ]
    assert sign_in(*there) == "Signed in to desk.\n"
    assert result(agent, "desk__echo", text="in") == "in"
    assert len(mcp_servers.issuer.clients) == clients
    refresh_token = mcp_servers.issuer.issued[-1]
    assert "revoked" in agentserve("mcp", "oauth", "desk", "--sign-out", *there).stdout
    assert refresh_token not in mcp_servers.issuer.refresh
    assert standing(agent, "desk")["state"] == "needs_sign_in"
    wrong = mcp_servers.site.agent("", mcp_servers.token).delete(
        "/agents/known/connections/desc/oauth"
    )
    assert "did you mean 'desk'?" in wrong.text


def test_a_subagents_connection_shows_and_is_signed_in_beside_its_parents_namesake(mcp_servers):
    boss = mcp_servers.site.agent("boss")

    def clerk():
        return ok(boss.get("/info"))["subagents"][0]

    assert clerk()["connections"][0]["state"] == "needs_sign_in"
    page = boss.get(f"{mcp_servers.site.url}/boss/playground").text
    assert "desk of the subagent clerk is unavailable" in page
    assert "desk needs a sign-in boss/clerk" in mcp_servers.admin.read(PAGE)
    assert "desk signed in boss/clerk" in press(mcp_servers, "connect", "desk", "boss", "clerk")
    assert "desk__echo" in [tool["name"] for tool in clerk()["tools"]]
    assert "HTTP 401" in press(mcp_servers, "test", "desk", "boss")


def test_a_shared_connection_is_connected_in_the_admin_and_bound_to_its_url(mcp_servers):
    plain, fields = (
        mcp_servers.site.agent("plain"),
        {"auth": "oauth", "url": mcp_servers.guarded.url},
    )
    assert "needs a sign-in" in save(mcp_servers, name="crm", **fields)
    mcp_servers.issuer.declines = True
    assert "access_denied" in press(mcp_servers, "connect", "crm")
    mcp_servers.issuer.declines = False
    assert re.search("Connected crm.*signed in", press(mcp_servers, "connect", "crm"))
    assert result(plain, "crm__echo", text="shared") == "shared"

    route = "/agents/plain/connections/crm/oauth"
    assert error_of(mcp_servers.site.agent("", mcp_servers.narrow).delete(route)) == (
        403,
        "forbidden",
    )
    assert error_of(mcp_servers.site.agent("").post(route, json={"port": 1})) == (403, "forbidden")
    assert "not started in this browser" in mcp_servers.admin.read(
        f"{PAGE}-/callback/ab/", state="x"
    )

    save(mcp_servers, "crm", **fields | {"url": mcp_servers.other.url})
    assert standing(plain, "crm")["state"] == "needs_sign_in"
    press(mcp_servers, "delete", "crm")
    assert tools_of(plain) == {}
    actions = ["change", "create", "delete", "sign_in", "sign_out"]
    assert audited(mcp_servers, "crm") == [(f"connection.{a}", "user:deployer") for a in actions]


def test_a_shared_key_is_hidden_kept_and_not_sent_to_a_new_address(mcp_servers):
    plain = mcp_servers.site.agent("plain")
    fields = {"auth": "header", "url": mcp_servers.keyed.url, "agents": ["plain", "walled"]}
    assert "Give the header's value" in save(mcp_servers, name="help", **fields)
    save(mcp_servers, name="help", credential=f"Bearer {KEY}", **fields)
    assert "already" in save(mcp_servers, name="help", credential="another-key", **fields)
    assert result(plain, "help__whoami") == "You are [secret MCP_HELP]"
    assert "may not reach 127.0.0.1" in standing(mcp_servers.site.agent("walled"), "help")["error"]
    assert KEY not in mcp_servers.admin.get(f"{PAGE}help/").text + mcp_servers.admin.get(PAGE).text

    save(mcp_servers, "help", **fields, tools="echo, note", approval="writes")
    gates = {name: tool["needsApproval"] for name, tool in tools_of(plain).items()}
    assert gates == {"help__echo": False, "help__note": True}
    assert "help answers, with 2 tools: echo, note." in press(mcp_servers, "test", "help")
    assert "give it again" in save(mcp_servers, "help", **fields | {"url": mcp_servers.other.url})
    save(mcp_servers, "help", **fields | {"agents": []})
    assert tools_of(plain) == {}


def test_the_admin_refuses_bad_connections_and_those_without_the_right(mcp_servers):
    url = mcp_servers.keyed.url
    assert "Use up to 32" in save(mcp_servers, name="a__b", url=url)
    assert "Must start with http" in save(mcp_servers, name="a", url="ftp://desk.test")
    assert "of its own" in save(mcp_servers, name="desk", url=url, agents=["known"])
    assert "needs an issuer" in save(mcp_servers, name="a", url=url, auth="oauth", client_id="x")
    with AdminClient(mcp_servers.site.url) as operator:
        operator.sign_in("operator")
        assert operator.get(PAGE).status_code == 403
        assert operator.submit(f"{PAGE}-/new/", name="a", url=url).status_code == 403
        assert operator.submit(f"{PAGE}-/connect/", name="desk", owner="known").status_code == 403


def test_a_form_agent_names_a_server_and_its_deletion_takes_its_access(mcp_servers):
    api, admin = mcp_servers.site.agent("", mcp_servers.token), mcp_servers.admin
    row = {"connection_name": "desk", "connection_auth": "oauth", "connection_approval": ""}
    form = {"slug": "made", "instructions": "Help.", **row}
    refused = admin.submit("/admin/agents/-/new/form/", **form, connection_url="desk.test")
    assert "Connection 1, url: must start with http" in words(refused)
    admin.submit("/admin/agents/-/new/form/", **form, connection_url=mcp_servers.guarded.url)
    review = "/admin/agents/made/draft/publish/"
    admin.submit(review, seen=re.findall('name="seen" value="(.*?)"', admin.get(review).text)[0])
    eventually(lambda: ok(api.get("/deployments/made"))["serving"], 90)
    assert mcp_servers.guarded.url in admin.get("/admin/agents/made/draft/").text
    press(mcp_servers, "connect", "desk", "made")
    tools = tools_of(mcp_servers.site.agent("made", mcp_servers.token))
    assert (tools["desk__echo"]["needsApproval"], tools["desk__note"]["needsApproval"]) == (
        False,
        True,
    )

    save(mcp_servers, name="extra", url=mcp_servers.keyed.url, agents=["made"])
    ok(api.delete("/deployments/made"))
    count = "from agentserve.connections.models import OAuthRecord\n"
    count += "print(OAuthRecord.objects.filter(owner='made').count())"
    assert mcp_servers.site.run_python(count).split()[-1] == "0"
    assert "extra attached to no agent" in admin.read(PAGE)


@pytest.mark.browser
def test_a_connection_is_made_connected_and_tried_in_a_browser(mcp_servers, new_page):
    from playwright.sync_api import expect

    page = new_page(base_url=mcp_servers.site.url)
    mcp_servers.admin.share_login(page)
    page.goto(PAGE)
    page.get_by_role("link", name="New connection").click()
    page.locator("[name=name]").fill("seen")
    page.locator("[name=url]").fill(mcp_servers.guarded.url)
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
    press(mcp_servers, "delete", "seen")
