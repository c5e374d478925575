import base64
import html
import json
import re
import shutil
from urllib.parse import quote, urljoin, urlsplit

import httpx
import pytest

from agentserve.loader import LoadError, load
from agentserve.testing import call, calls, fail, say
from tests.servers import data, eventually, ok

# No encoding but base64 changes CORE, so a search for it finds half a value too.
CORE = "Vq8ZtR4mK2"
VALUE = f'{CORE}/"é+{CORE}'
MASKED = "[secret BILLING_KEY]"
BEARER = "the-bearer-token-of-this-server"

TOOLS = {
    "leak": '''@tool(effect="read")
async def leak(ctx: Context, how: str) -> object:
    """Give the secret away."""
    key = ctx.secrets["BILLING_KEY"]
    await ctx.progress(f"Using {key}")
    ctx.log.info("Logged %r", key, extra={"key": key})
    print("Printed", key, flush=True)
    if how == "raise":
        raise ValueError(f"Refused {key}")
    if how == "long":
        return "." * 995 + key
    return {key: [json.dumps(key), quote(key), base64.b64encode(key.encode()).decode()]}
''',
    "check": '''@tool(effect="read")
def check(ctx: Context, guess: str, name: str = "BILLING_KEY") -> bool:
    """Compare a guess."""
    return guess == ctx.secrets[name]
''',
    "echo": '''@tool(effect="read")
def echo(ctx: Context, text: str) -> str:
    """Say it, log it and save it."""
    ctx.log.warning("Echoing %s", text)
    (ctx.workspace / "echo.txt").write_text(text)
    return text
''',
    "gated": '''@tool(needs_approval=True)
def gated() -> None:
    """Wait for a person."""
''',
}
CHANNEL = """from pydantic import BaseModel
from agentserve import Channel, ChannelContext
channel = Channel()

class Ticket(BaseModel):
    text: str

async def later(ctx, text):
    await ctx.send(f"{text} The door is 483920.", key="one", workspace_files={"t.txt": text})

@channel.post("/ticket")
async def ticket(ctx: ChannelContext, body: Ticket):
    await ctx.defer(later, text=body.text)
"""
IMPORTS = """import base64, json
from urllib.parse import quote
from agentserve import Context, tool
"""
PREPARE = """
from django.contrib.auth.models import User
from django.test import Client
from agentserve.secrets.actions import set_secret
set_secret("bank", "BILLING_KEY", {value!r}, "ann")
set_secret("", "UNDECLARED", "not-for-the-bank", "ann")
set_secret("bank", "DB_URL", "postgresql://app:postgres@db/app", "ann")
set_secret("bank", "DOOR", "483920", "ann")
browser = Client()
ann = User.objects.create_superuser("ann")
browser.force_login(ann, "django.contrib.auth.backends.ModelBackend")
print(browser.cookies.output(attrs=[], header=""))
"""


@pytest.fixture(scope="module")
def bank_site(make_site, tmp_path_factory):
    """A server whose agent `bank` got its secrets while it ran. Its twin, `blog`, has none."""
    folder = tmp_path_factory.mktemp("agents") / "bank"
    files = {f"tools/{name}.py": IMPORTS + code for name, code in TOOLS.items()}
    builtins = ["read", "ask", "edit", "grep", "ls", "memory", "reminders"]
    files["agent.toml"] = f'secrets = ["BILLING_KEY"]\ntools = {builtins}'
    for name, text in (files | {"instructions.md": "Hi", "channels/desk.py": CHANNEL}).items():
        (folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "agent" / name).write_text(text)
    shutil.copytree(folder, folder.with_name("blog"))
    site = make_site(folder.parent, bearer_token=BEARER, max_tool_output_chars=1000)
    try:
        site.client = site.agent("bank", BEARER)
        site.cookie = site.manage("shell", "-v0", "-c", PREPARE.format(value=VALUE))
        eventually(lambda: site.client.call("check", {"guess": VALUE}).json()["result"] is True)
        yield site
    finally:
        site.close()


def every_page(site, *starts):
    """Follow links as a signed-in operator, but not each combination of a list's filters."""
    pages, waiting, kinds = {}, list(starts), set()
    headers = {"Cookie": site.cookie}
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False, timeout=30) as browser:
        while waiting:
            url = urlsplit(link := waiting.pop(0))
            kind = (url.path, "" if url.path.startswith("/admin") else url.query)
            if kind in kinds or url.netloc or url.path.startswith("/static/"):
                continue
            kinds.add(kind)
            page = browser.get(link)
            assert page.status_code < 500, link
            pages[link] = page.text
            links = re.findall(r'(?:href|hx-get)="([^"#]+)', page.text)
            for found in [*links, page.headers.get("location", link)]:
                waiting.append(urljoin(link, html.unescape(found)).removeprefix(site.url))
    return pages


def stored(site):
    """Every file of the state root, which has SQLite's, and every table of PostgreSQL."""
    files = [path for path in site.state_root.rglob("*") if path.is_file()]
    places = {str(path): path.read_bytes().decode(errors="replace") for path in files}
    if url := site.env.get("DATABASE_URL"):
        import psycopg

        with psycopg.connect(url) as database:
            listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            for (table,) in database.execute(listing).fetchall():
                places[table] = repr(database.execute(f'SELECT * FROM "{table}"').fetchall())
    else:
        assert str(site.state_root / "db.sqlite3-wal") in places
    return places


def test_a_secret_is_nowhere_after_tools_returned_raised_and_logged_it(bank_site, model):
    model.add(
        calls(*(call("leak", how=how) for how in ("return", "raise", "long"))),
        call("gated"),
        call("ask", question="Which key?"),
        fail(400, f"Unknown account {VALUE}"),
    )
    chat = bank_site.client.start("Give it away.")
    ok(chat.decide(chat.wait_for("approval.requested")["callId"], "deny", reason="No"))
    chat.wait_for("question.requested")
    chat.send("Any").settle()
    guess = bank_site.client.call("check", {"guess": VALUE})
    direct = bank_site.client.call("leak", {"how": "return"}, sessionId=chat.id)
    invalid = bank_site.client.call("check", {"guess": "", VALUE: 1})

    events = chat.events()
    outputs = [result["output"] for result in data(events, "action.result")]
    assert {MASKED: [f'"{MASKED}"', MASKED, MASKED]} in outputs
    assert f"ValueError: Refused {MASKED}" in outputs
    assert ok(guess)["result"] is True and invalid.status_code == 400
    assert data(events, "action.progress")[0]["text"] == f"Using {MASKED}"
    assert MASKED in data(events, "turn.failed")[0]["message"]
    for said in (f"Logged '{MASKED}'", f"Printed {MASKED}", f"ValueError: Refused {MASKED}"):
        assert said in bank_site.server.log

    # The runtime log has the traceback and the failed turn.
    for line in ('raise ValueError(f"Refused {key}")', "The turn failed with model_error"):
        eventually(lambda line=line: any(line in text for text in stored(bank_site).values()))
    playground = f"/bank/playground?sessionId={chat.id}"
    steps = [f"/bank/playground/step?sessionId={chat.id}&event={e['index']}" for e in events]
    pages = every_page(bank_site, "/", "/admin/", playground, f"{playground}&view=trace", *steps)
    for area in ("/admin/", "/bank/playground?", "/bank/playground/step"):
        assert any(MASKED in text for link, text in pages.items() if link.startswith(area)), area
    places = stored(bank_site)
    assert [text for name, text in places.items() if "tool-output" in name] == ["." * 995 + MASKED]
    places |= pages | {
        "the log": bank_site.server.log,
        "the events": json.dumps(events),
        "the answers": direct.text + invalid.text + bank_site.client.get("/info").text,
        "what the model was sent": json.dumps([request.body for request in model.requests]),
    }
    traces = (CORE, quote(VALUE), base64.b64encode(VALUE.encode()).decode()[:12], BEARER)
    assert [name for name, text in places.items() if any(t in name + text for t in traces)] == []


def test_what_the_model_wrote_is_not_altered(bank_site, model):
    model.add(say("I guess not-for-the-bank."))
    events = bank_site.client.start("Is it not-for-the-bank?").settle()
    assert model.requests[0].messages[0]["text"] == "Is it not-for-the-bank?"
    assert data(events, "turn.completed")[0]["result"] == "I guess not-for-the-bank."


def outputs_of(chat):
    return [result["output"] for result in data(chat.settle(), "action.result")]


def test_only_an_agents_own_secrets_are_masked_in_its_output_and_all_in_the_log(bank_site, model):
    text, key = f"postgres, 483920, 14839201, {BEARER}", "[secret AGENTSERVE_BEARER_TOKEN]"
    masked = f"[secret DB_URL], [secret DOOR], 14839201, {key}"
    for slug, shown in [("bank", masked), ("blog", text.replace(BEARER, key))]:
        model.add(call("echo", text=text), call("read", path="echo.txt"), say("Done."))
        chat = bank_site.agent(slug, BEARER).start("Why is postgres slow?")
        assert outputs_of(chat) == [shown, f"1\t{shown}"]
        assert model.requests[-1].messages[0]["text"] == "Why is postgres slow?"
        assert chat.agent.get(f"{chat.path}/files/echo.txt").text == shown
    assert bank_site.server.log.count(f"Echoing {masked}") == 2


@pytest.mark.parametrize("slug", ["bank", "blog"])
def test_a_callers_file_is_read_edited_and_downloaded_as_it_was_sent(bank_site, model, slug):
    path = "postgres/db.yml"
    model.add(
        call("read", path=path),
        call("edit", path=path, old_text="15", new_text="16"),
        call("grep", pattern="image"),
        call("ls"),
        say("Done."),
    )
    chat = bank_site.agent(slug, BEARER).start(
        "Upgrade", workspaceFiles={path: "image: postgres:15"}
    )
    assert outputs_of(chat) == [
        "1\timage: postgres:15",
        f"Replaced 1 match in {path}.",
        f"{path}:1:image: postgres:16",
        "postgres/",
    ]
    assert [file["path"] for file in chat.get("/files")["files"]] == [path]
    assert chat.agent.get(f"{chat.path}/files/{path}").text == "image: postgres:16"


def test_notes_and_reminders_keep_the_models_words(bank_site, model):
    text = "We moved to postgres 16, room 483920"
    model.add(
        call("memory", action="save", name="postgres", text=text),
        call("memory", action="read", name="postgres"),
        call("memory", action="list"),
        call("reminders_create", message=text, after_seconds=3600),
        call("reminders_list"),
        say("Done."),
    )
    _, note, notes, made, listed = outputs_of(
        bank_site.client.start("Remember", sendAs={"id": "a"})
    )
    assert (note, notes, made["message"]) == (text, {"postgres": text}, text)
    assert listed["reminders"] == [made]


def test_a_file_that_a_tool_wrote_stays_masked_through_an_edit_and_keeps_its_secret(
    bank_site, model
):
    model.add(
        call("echo", text="door=483920 floor=1"),
        call("edit", path="echo.txt", old_text="floor=1", new_text="floor=2"),
        call("edit", path="echo.txt", new_text="door=[secret DOOR] floor=3"),
        call("read", path="echo.txt", column=7),
        call("grep", pattern="door"),
        say("Done."),
    )
    *_, refused, page, match = outputs_of(bank_site.client.start("Move up"))
    assert "holds a secret, which this would overwrite" in refused
    assert (page, match) == ("1\tsecret DOOR] floor=2", "echo.txt:1:door=[secret DOOR] floor=2")


@pytest.mark.parametrize(("slug", "door"), [("bank", "[secret DOOR]"), ("blog", "483920")])
def test_a_handler_passes_its_senders_text_on_and_its_own_is_masked(bank_site, model, slug, door):
    model.add(call("read", path="t.txt"), say("Done."))
    text = "Why is postgres slow?"
    assert (
        bank_site.agent(slug, BEARER).post("/channels/desk/ticket", json={"text": text}).is_success
    )
    asked, _, read = eventually(lambda: model.requests[1:])[0].messages
    assert asked["text"].startswith(f"{text} The door is {door}.") and read["text"] == f"1\t{text}"


def test_an_agent_reads_only_the_secrets_that_it_declares(bank_site):
    answer = bank_site.client.call("check", {"guess": "", "name": "UNDECLARED"}).json()
    assert answer["isError"] and "UNDECLARED is not declared" in answer["result"]


def test_a_live_server_follows_a_rotation_and_keeps_its_secrets_over_a_restart(bank_site):
    assert bank_site.manage("rotate_key").startswith("Encrypted 4 stored values under a new key")
    assert ok(bank_site.client.call("check", {"guess": VALUE}))["result"] is True
    assert "No key decrypts" not in bank_site.server.log
    bank_site.kill()
    bank_site.start(log_format="json")
    assert ok(bank_site.client.call("check", {"guess": VALUE}))["result"] is True
    bank_site.client.call("leak", {"how": "raise"})
    assert f"Refused {MASKED}" in bank_site.server.log and CORE not in bank_site.server.log


def test_loading_an_agent_masks_its_declared_secrets_and_model_key_from_dot_env(tmp_path):
    (tmp_path / "agent/tools").mkdir(parents=True)
    (tmp_path / ".env").write_text("MINE=declared-value\nOPENAI_API_KEY=dot-env-key\nX=plain-value")
    (tmp_path / "agent/agent.toml").write_text('secrets = ["MINE"]')
    (tmp_path / "agent/instructions.md").write_text("declared-value dot-env-key plain-value")
    assert load(tmp_path).instructions == "[secret MINE] [secret OPENAI_API_KEY] plain-value"

    (tmp_path / "agent/tools/broken.py").write_text("raise ValueError('Bad declared-value')")
    with pytest.raises(LoadError, match=r"Bad \[secret MINE\]"):
        load(tmp_path)
