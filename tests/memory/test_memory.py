import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import pytest

from agentserve.testing import call, calls, say
from tests.console.admin.staff import PASSWORD, log_in_as, words
from tests.servers import ServerProcess, data, ok

SECRET = "vault-key-0123456789"
ENTRIES = "/admin/memory/entry/"
SET_UP = f"""
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from agentserve.access.tokens import create_token
password = make_password({PASSWORD!r})
for name in ("viewer", "approver", "operator"):
    user = User.objects.create(username=name, password=password, is_staff=True)
    user.groups.set(Group.objects.filter(name=name))
print(*(create_token(f"caller{{n}}", ["chat", "tools"])[1] for n in range(20)))
"""


@pytest.fixture(scope="module")
def site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    for slug in ("keeper", "commons"):
        shutil.copytree(Path(__file__).parent / "agents/keeper", folder / slug)
    with (folder / "commons/agent/agent.toml").open("a") as settings:
        settings.write("shared_memory = true\n")
    site = make_site(folder, {"VAULT_KEY": SECRET}, max_memory_keys=8)
    site.tokens = site.run_python(SET_UP).split()
    yield site
    site.close()


@pytest.fixture
def caller(site):
    """Returns a client with a token that no test has used."""
    return lambda slug="keeper": site.agent(slug, site.tokens.pop())


def kv(agent, method, *args, shared=False, session=None, **options):
    input = {"method": method, "args": args, "options": options, "shared": shared}
    return ok(agent.call("kv", input, sessionId=session))["result"]


def outputs(chat):
    return [result["output"] for result in data(chat.settle(), "action.result")]


@cache
def signed_in(site, name):
    """Once for each, since checking a password is slow on purpose."""
    return log_in_as(site, name)


def test_values_belong_to_one_caller_of_one_agent_unless_shared(site, caller):
    one, other = caller(), caller()
    kv(one, "set", "mine", {"n": [1, "é"]})
    kv(one, "set", "ours", 2, shared=True)
    elsewhere = site.agent("commons", Authorization=one.headers["Authorization"])

    assert kv(one, "list") == {"mine": {"n": [1, "é"]}}
    assert (kv(other, "get", "mine"), kv(other, "get", "ours", shared=True)) == (None, 2)
    assert (kv(elsewhere, "get", "mine"), kv(elsewhere, "get", "ours", shared=True)) == (None, None)
    assert [kv(agent, "delete", "mine") for agent in (other, one, one)] == [False, True, False]


def test_listing_is_exact_and_in_one_order_on_every_database(caller):
    agent, keys = caller(), ["A/1", "a%", "a/10", "a/2", "a/Z", "a/a", "a/é", "b"]
    for key in reversed(keys):
        kv(agent, "set", key, 0)

    assert list(kv(agent, "list")) == keys
    assert list(kv(agent, "list", "a/")) == keys[2:7]
    assert list(kv(agent, "list", "a%")) == ["a%"]
    assert list(kv(agent, "list", "a/", after="a/2", limit=2)) == ["a/Z", "a/a"]
    assert "limit of 8 keys" in kv(agent, "set", "ninth", 0)
    assert kv(agent, "compare_and_set", "b", 0, 1) is True


def test_compare_and_set_gives_each_number_out_once(site):
    nodes = [site]
    if "DATABASE_URL" in site.env:
        nodes.append(ServerProcess(site.path, site.folder / "second", site.env, {}))
    try:
        agents = [node.agent("keeper") for node in nodes] * (24 // len(nodes))
        with ThreadPoolExecutor(6) as pool:
            numbers = list(pool.map(lambda agent: ok(agent.call("take_ticket"))["result"], agents))
    finally:
        for node in nodes[1:]:
            node.close()

    assert sorted(numbers) == list(range(1, 25))
    assert kv(site.agent("keeper"), "get", "last", shared=True) == 24


@pytest.mark.parametrize("slug", ["keeper", "commons"])
def test_a_note_reaches_later_sessions_and_other_users_only_if_shared(site, model, slug):
    agent, one, other = site.agent(slug), {"id": "u1"}, {"id": "u10"}
    model.add(call("memory", action="save", name="tea", text="Green"), say("Noted."))
    first = agent.start("I drink green tea", sendAs=one)
    assert outputs(first) == ["Saved."]
    ok(agent.delete(first.path))

    seen = []
    for user in (one, other):
        model.add(call("memory", action="list"), say("So."))
        seen += outputs(agent.start("What do I drink?", sendAs=user))
    notes = {"tea": "Green"}
    assert seen == [notes, notes if slug == "commons" else "There are no notes yet."]


def test_a_dry_run_reads_real_memory_and_keeps_its_writes_to_itself(site, model):
    agent = site.agent("keeper")  # The operator is a person, and so has the memory tool.
    real = {"memory/a": "real", "memory/b": "real", "memory/c": "real"}
    for key, value in real.items():
        kv(agent, "set", key, value)
    steps = [
        call("memory", action="delete", name="a"),
        call("memory", action="save", name="b", text="pretend"),
        call("memory", action="list"),
    ]
    model.add(calls(*steps), say("Done."))
    chat = agent.start("Try it", dryRun=True)

    assert outputs(chat)[-1] == {"b": "pretend", "c": "real"}
    assert kv(agent, "compare_and_set", "memory/b", "real", 1, session=chat.id) is False
    assert list(kv(agent, "list", limit=2, session=chat.id)) == ["memory/b", "memory/c"]
    ok(agent.delete(chat.path))
    assert kv(agent, "list") == real


def test_no_secret_is_stored(site, caller):
    agent = caller()
    kv(agent, "set", f"key {SECRET}", {"header": f"Bearer {SECRET}"})

    assert kv(agent, "compare_and_set", f"key {SECRET}", {"header": f"Bearer {SECRET}"}, SECRET)
    viewer = signed_in(site, "viewer")
    assert "Nothing matches" in viewer.read(ENTRIES, q=SECRET)
    assert 'key [secret VAULT_KEY] "[secret VAULT_KEY]"' in viewer.read(ENTRIES, q="VAULT_KEY")


def test_staff_search_and_read_and_only_an_operator_erases(site, caller):
    agent = caller()
    for key, value in {"a": "<b>quince</b>", "b": "quince jam", "c": "plum"}.items():
        kv(agent, "set", key, value)
    viewer, operator = signed_in(site, "viewer"), signed_in(site, "operator")
    found = f"{ENTRIES}?q=quince"
    ids = re.findall(rf"{ENTRIES}(\d+)/change/", viewer.get(found).text)
    everything = {"action": "erase", "index": 0, "select_across": 1, "_selected_action": ids[:1]}

    assert "<b>quince</b>" in viewer.read(f"{ENTRIES}{min(ids, key=int)}/change/")
    assert signed_in(site, "approver").get(ENTRIES).status_code == 403
    assert viewer.submit(f"{ENTRIES}{ids[0]}/delete/", confirmed="yes").status_code == 403
    viewer.submit(found, **everything, confirmed="yes")
    assert "Erase 2 entries?" in words(operator.submit(found, **everything))
    assert len(kv(agent, "list")) == 3

    assert "Erased 2 entries" in words(operator.submit(found, **everything, confirmed="yes"))
    assert kv(agent, "list") == {"c": "plum"}
    trail = operator.read("/admin/deployments/auditentry/", kind="memory")
    assert re.search(r"user:operator memory.erase keeper owner: token:\S+ · entries: 2", trail)
    assert "quince" not in trail


NAMESAKES = """
from agentserve.memory.models import Entry
for owner in ("token:bob#1", "token:bob#10", "user:ann", "user:anna"):
    Entry.objects.create(agent="keeper", owner=owner, key=f"namesake {owner}", value="1")
"""
ERASE_ALL = {"action": "erase", "index": 0, "select_across": 1, "_selected_action": 0}


def test_erasing_by_a_name_spares_those_whose_names_contain_it(site):
    site.run_python(NAMESAKES)
    operator = signed_in(site, "operator")

    def ask(name):
        asked = operator.submit(f"{ENTRIES}?q={quote(name)}", **ERASE_ALL)
        assert "Erase 1 entry?" in words(asked)
        owners = re.search(r'name="owners" value="(\w+)"', asked.text)[1]
        return partial(operator.submit, asked.url, **ERASE_ALL, owners=owners, confirmed="yes")

    for name in ("bob#1", "user:ann"):
        confirm = ask(name)
        assert "Erased 1 entry" in words(confirm())
        confirm()  # From another tab, when the search no longer finds the same entries.

    left = re.findall(r"namesake (\w+:\S+)", operator.read(ENTRIES, q="namesake"))
    assert set(left) == {"token:bob#10", "user:anna"}
    assert "Nothing matches" in operator.read(ENTRIES, q="bob#1")


@pytest.mark.browser
def test_an_operator_erases_entries_in_a_browser(site, caller, new_page):
    agent = caller()
    for key in ("medlar", "medlar jelly", "medlar wine"):
        kv(agent, "set", key, {"ripe": True})
    page = new_page(base_url=site.url)
    signed_in(site, "operator").share_login(page)

    page.goto(f"{ENTRIES}?q=medlar")
    page.get_by_role("link", name="medlar wine").click()
    page.get_by_role("link", name="Erase").click()
    page.get_by_role("button", name="Erase").click()
    page.get_by_text("Erased 1 entry").wait_for()
    page.goto(f"{ENTRIES}?q=jelly")
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("erase")
    page.locator("button[name=index]").click()
    page.get_by_role("button", name="Erase").click()
    page.get_by_text("Erased 1 entry").wait_for()
    assert list(kv(agent, "list")) == ["medlar"]


def test_memory_goes_with_a_deleted_deployment(site):
    script = """
from agentserve.deployments import actions
from agentserve.deployments.models import Deployment
from agentserve.memory.models import Entry
Deployment.objects.create(slug="gone")
for agent in ("gone", "kept"):
    Entry.objects.create(agent=agent, owner="someone", key="k", value="1")
actions.delete("gone", "tester")
print(json.dumps([entry.agent for entry in Entry.objects.filter(owner="someone")]))
"""
    assert json.loads(site.manage("shell", "-v0", "-c", "import json" + script)) == ["kept"]
