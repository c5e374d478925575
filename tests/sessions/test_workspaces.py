"""Seed files, `cwd`, `workspace_dir` and the routes for files, on a real server."""

import os

import pytest
from playwright.sync_api import expect

from agentserve.harness.workspace.writes import write_files
from agentserve.testing import call, say
from tests.servers import ServerProcess, data, error_of, ok

SECRET = "sesame-0123456789"
SEED = {"notes/seed.txt": "seeded", "given.txt": "seeded", ".gitignore": "x", ".env": "KEY=1"}
SETTINGS = {
    "plain": "secrets = ['DOOR']",
    "apart": "cwd = '../_work'",
    "shared": "workspace_dir = '../..'",
    "closed": "workspace_dir = '../..'\ntools = []",
}


@pytest.fixture(scope="module")
def workspace_site(databases, scripted, tmp_path_factory):
    """The shared workspace is the folder that holds the agents and the state root."""
    agents = tmp_path_factory.mktemp("home") / "agents"
    for slug, settings in SETTINGS.items():
        files = {f"sandbox/workspace/{name}": text for name, text in SEED.items()}
        files["skills/greet.md"] = "---\ndescription: Greets <b>people</b>.\n---\nSay hello twice."
        write_files(agents / slug / "agent", files | {"instructions.md": "Work."})
        write_files(agents / slug / "agent", {"agent.toml": settings})
    aide = {"instructions.md": "Help.", "agent.toml": "description = 'Helps.'"}
    write_files(agents / "apart/agent/subagents/aide", aide)
    (agents / "plain/agent/sandbox/workspace/given.txt").chmod(0o755)
    env = scripted.env | databases.prepare(agents.parent / "state") | {"DOOR": SECRET}
    site = ServerProcess(agents, agents.parent, env, {})
    yield site
    site.close()


@pytest.fixture
def start(workspace_site, model):
    def start(slug, *steps, **fields):
        model.add(*steps, say("Done."))
        chat = workspace_site.agent(slug).start("Go", **fields)
        chat.results = data(chat.settle(), "action.result")
        return chat

    return start


def paths(chat, **params):
    return [file["path"] for file in chat.get("/files", **params)["files"]]


def fetch(chat, path):
    return chat.agent.get(f"{chat.path}/files/{path}")


def folder_of(workspace_site, chat):
    return workspace_site.state_root / "workspaces/plain" / chat.id


def test_each_session_starts_with_the_seed_and_the_callers_files_win(workspace_site, start):
    chat = start("plain", call("edit", path="notes/seed.txt", new_text="changed"))
    other = start("plain", workspaceFiles={"given.txt": "given"})

    assert paths(chat) == [".gitignore", "given.txt", "notes/seed.txt"]
    assert [fetch(each, "notes/seed.txt").text for each in (chat, other)] == ["changed", "seeded"]
    assert fetch(other, "given.txt").text == "given"
    assert os.access(folder_of(workspace_site, chat) / "given.txt", os.X_OK)
    assert not (folder_of(workspace_site, chat) / ".env").exists()
    assert ok(chat.agent.call("read", {"path": "given.txt"}))["result"] == "1\tseeded"


def test_the_model_is_told_of_a_skill_and_loads_it(start, model):
    chat = start("closed", call("skill", name="greet"))
    first = str(model.requests[0].body)
    assert "greet: Greets" in first and "hello twice" not in first
    assert chat.results[0]["output"] == "Say hello twice."


def test_with_cwd_a_session_and_its_fork_each_have_a_folder_that_goes_with_them(
    workspace_site, start
):
    chat = start("apart", call("edit", path="made", new_text="1"))
    work = workspace_site.path / "_work"
    os.mkfifo(work / chat.id / "pipe")
    (work / chat.id / "notes").chmod(0o555)
    fork = chat.fork(chat.get()["nextIndex"] - 1)
    assert set(work.iterdir()) == {work / chat.id, work / fork.id}

    ok(chat.agent.delete(chat.path))

    for parent in (work, workspace_site.state_root / "workspaces/apart"):
        assert list(parent.iterdir()) == [parent / fork.id]
    assert fetch(fork, "made").text == "1"


def test_a_shared_directory_outlives_its_sessions_and_hides_what_is_private(workspace_site, start):
    home = workspace_site.path.parent
    write_files(home, {"given.txt": "mine", ".env.local": "needle"})
    steps = [call("read", path=path) for path in ("state/secret.key", ".env.local")]
    chat = start("shared", *steps, call("edit", path="made", new_text="1"))
    fork = chat.fork(0)

    assert [result["status"] for result in chat.results] == ["failed", "failed", "completed"]
    assert not [path for path in paths(chat) if "state" in path or ".env" in path]
    assert error_of(fetch(chat, "state/secret.key")) == (404, "not_found")
    for name in ("state/secret.key", ".env.local"):
        sent = chat.post(continuationToken=chat.token, message="Hi", workspaceFiles={name: ""})
        assert error_of(sent) == (400, "invalid_request") and "private" in sent.text
    ok(chat.agent.delete(chat.path))
    assert fetch(fork, "made").text == "1"
    ok(chat.agent.delete(fork.path))
    assert [(home / name).read_text() for name in ("made", "given.txt")] == ["1", "mine"]


def test_a_subagents_session_shows_its_parents_files(start):
    steps = [call("task", subagent="aide", prompt="Write."), call("edit", path="a", new_text="1")]
    chat = start("apart", *steps, say("Written."))
    child = chat.wait_for("subagent.started")["childSessionId"]

    assert chat.agent.get(f"/session/{child}/files/a").text == fetch(chat, "a").text == "1"
    ok(chat.agent.delete(chat.path))


def test_a_repeated_request_does_not_write_over_a_shared_directory(workspace_site, model):
    agent = workspace_site.agent("shared", **{"Idempotency-Key": "once"})
    model.add(call("edit", path="draft", new_text="edited"), say("Done."))
    for _ in range(2):
        agent.start("Go", workspaceFiles={"draft": "sent"}).settle()
    assert (workspace_site.path.parent / "draft").read_text() == "edited"


def test_a_caller_sees_a_shared_directory_only_if_the_agent_would_show_it(start):
    assert error_of(fetch(start("closed"), "given.txt")) == (403, "forbidden")


def test_files_are_listed_in_pages_and_fetched_as_inert_bytes(workspace_site, start):
    page = "<script>alert(1)</script>"
    chat = start("plain", workspaceFiles={"a/b/é \"'#.html": page, "a.txt": "", "a/z": ""})
    folder = folder_of(workspace_site, chat)
    (folder / "image").write_bytes(b"\xff\0" + SECRET.encode())
    (folder / "out").symlink_to(workspace_site.state_root / "secret.key")
    os.mkfifo(folder / "pipe")

    listed, cursor = [], ""
    while cursor is not None:
        answer = chat.get("/files", limit=2, cursor=cursor)
        listed, cursor = listed + [file["path"] for file in answer["files"]], answer["next"]
    assert listed == paths(chat) and len(listed) == 7
    assert paths(chat, path="a") == ["a/b/é \"'#.html", "a/z"]
    got = fetch(chat, "a/b/é \"'%23.html")
    assert (got.text, got.headers["Content-Type"]) == (page, "application/octet-stream")
    assert got.headers["Content-Disposition"].endswith("''%C3%A9%20%22%27%23.html")
    assert fetch(chat, "image").content == b"\xff\0[secret DOOR]"
    for path in ("out", "pipe", "a", "none", "..%2F..%2F..%2Fsecret.key", "x" * 5000):
        assert error_of(fetch(chat, path)) == (404, "not_found")
    os.truncate(folder / "image", 2**25 + 1)
    assert error_of(fetch(chat, "image")) == (413, "too_large")


def test_another_caller_cannot_see_a_sessions_files(workspace_site, start):
    chat = start("plain")
    stranger = workspace_site.agent("plain", workspace_site.create_token("other", "chat"))
    for route in ("files", "files/given.txt"):
        assert error_of(stranger.get(f"{chat.path}/{route}")) == (403, "forbidden")


@pytest.mark.browser
def test_the_playground_shows_files_and_skills_as_text(workspace_site, start, page):
    markup = "<img src=x onerror=alert(1)>"
    chat = start("plain", workspaceFiles={f"notes/{markup}#?.html": markup})
    page.goto(chat.accepted["playgroundUrl"])

    for name in ("Files", "notes/", markup):
        page.get_by_role("main").get_by_role("link", name=name).click()
    expect(page.locator("#content")).to_have_text(markup)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    assert download.value.path().read_text() == markup

    page.goto(f"{chat.accepted['playgroundUrl']}&view=files&file=gone")
    expect(page.locator("#view .alert")).to_have_text("The workspace has no 'gone'.")
    page.get_by_role("link", name="Agent", exact=True).click()
    page.locator("summary", has_text="greet").click()
    expect(page.locator("details[open]")).to_contain_text("Greets <b>people</b>.")
    expect(page.get_by_text("Say hello twice.")).to_be_visible()
