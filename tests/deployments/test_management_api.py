import io
import json
import re
import subprocess
import tarfile
import zipfile

import pytest

from tests.servers import error_of, eventually, ok

TOOL = '''\
from agentserve import Context, tool


@tool(effect="read")
def edition(ctx: Context) -> str:
    """Say which edition this is."""
    ctx.log.info("asked for the edition")
    return "EDITION"
'''
VALUE = "correct-horse-battery-staple"


def packed(edition):
    files = {"instructions.md": "Help.\n", "tools/edition.py": TOOL.replace("EDITION", edition)}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"agent/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


def settled(api, slug):
    def state():
        found = ok(api.get(f"/deployments/{slug}"))
        return found["wanted"] is None and found["serving"] == found["active"] and found

    return eventually(state, 60)


@pytest.fixture(scope="module")
def api_site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    (folder / "disk/agent/tools").mkdir(parents=True)
    (folder / "disk/agent/instructions.md").write_text("Help.\n")
    (folder / "disk/agent/tools/edition.py").write_text(TOOL)
    site = make_site(folder)
    yield site
    site.close()


@pytest.fixture(scope="module")
def api(api_site):
    return api_site.agent("", api_site.create_token("ops", "deploy"))


@pytest.fixture(scope="module")
def news(api_site, api):
    """A client of an agent with two generations, of which the second is live."""
    first = ok(api.post("/deployments/news/upload", content=packed("first")))
    settled(api, "news")
    second = ok(api.post("/deployments/news/upload", content=packed("second")))
    assert (first["generation"], second["generation"], second["token"]) == (1, 2, None)
    assert settled(api, "news")["active"] == 2
    scopes = ["--scope=chat", "--scope=tools", "--agent=news"]
    client = api_site.agent("news", api_site.manage("create_token", "reader", *scopes))
    client.own_token = first["token"]
    return client


@pytest.fixture(scope="module")
def guarded(api):
    """Each documented route but whoami, as a method and a path about the agent `other`."""
    paths = ok(api.get("/management/openapi.json"))["paths"]
    return [
        (method, path.removeprefix("/v1").format(slug="other", name="KEY", number=1))
        for path, methods in paths.items()
        for method in methods
        if path != "/v1/whoami"
    ]


def test_whoami_answers_any_admitted_caller(api_site, api):
    assert ok(api.get("/whoami"))["rights"] == ["deploy"]
    loopback = ok(api_site.agent("").get("/whoami"))
    assert loopback["principal"] == "loopback"
    assert loopback["rights"] == ["approve", "chat", "tools", "users"]
    assert error_of(api_site.agent("", "ast_wrong").get("/whoami")) == (401, "unauthenticated")


def test_the_openapi_document_defines_all_that_it_refers_to(api):
    document = ok(api.get("/management/openapi.json"))
    schemas = document["components"]["schemas"]
    referred = set(re.findall(r'"\$ref": "#/components/schemas/([^"]+)"', json.dumps(document)))
    assert {"Queued", "Failure"} <= referred <= set(schemas)
    assert "maxRunningTurns" in schemas["FormSource"]["properties"]


def test_every_other_route_needs_the_right_to_deploy(api_site, news, guarded):
    assert len(guarded) == 32
    for caller in (
        api_site.agent(""),
        api_site.agent("", Authorization=news.headers["Authorization"]),
    ):
        for method, path in guarded:
            assert error_of(caller.request(method, path)) == (403, "forbidden"), path


def test_neither_the_shared_token_nor_anonymous_callers_deploy(own_site, tmp_path, guarded):
    site = own_site(tmp_path, bearer_token="open-sesame", allow_anonymous=True)
    for principal, token in (("bearer", "open-sesame"), ("anonymous", None)):
        caller = site.agent("", token)
        assert ok(caller.get("/whoami"))["principal"] == principal
        for method, path in guarded:
            assert error_of(caller.request(method, path)) == (403, "forbidden"), path


def test_a_token_for_one_agent_reaches_only_that_agent(api_site, api, news, guarded):
    token = api_site.create_token("editor", "deploy", agent="news")
    editor = api_site.agent("", token)
    ok(api.post("/deployments/other/upload", content=b"no archive"))
    for method, path in [*guarded, ("get", "/audit?agent=other")]:
        if "other" in path or path.startswith("/secrets"):
            assert error_of(editor.request(method, path)) == (403, "forbidden"), path
    assert [d["slug"] for d in ok(editor.get("/deployments"))["deployments"]] == ["news"]
    assert {entry["agent"] for entry in ok(editor.get("/audit"))["entries"]} == {"news"}
    ok(editor.get("/agents/news/secrets"))


def test_the_history_says_who_and_when_and_what_changed(api_site, api, news):
    assert settled(api, "news")["url"] == f"{api_site.url}/news"
    second, first = ok(api.get("/deployments/news/generations"))["generations"][-2:]
    assert (second["number"], second["active"], first["active"]) == (2, True, False)
    assert first["createdBy"].startswith("token:ops") and first["createdAt"] < second["createdAt"]

    [file] = ok(api.get("/deployments/news/diff", params={"from": 1, "to": 2}))["files"]
    assert (file["path"], file["change"]) == ("agent/tools/edition.py", "changed")
    assert '-    return "first"\n+    return "second"\n' in file["text"]

    exported = zipfile.ZipFile(
        io.BytesIO(api.get("/deployments/news/generations/1/export").content)
    )
    assert b'"first"' in exported.read("news/agent/tools/edition.py")


def test_a_build_log_is_read_from_an_offset(api, news):
    path = "/deployments/news/generations/1/log"
    whole = ok(api.get(path))
    assert whole["status"] == "ready" and "Unpacking" in whole["text"]
    assert ok(api.get(path, params={"offset": 9}))["text"] == whole["text"][9:]
    assert ok(api.get(path, params={"offset": whole["nextOffset"]}))["text"] == ""


def test_a_rollback_changes_the_code_that_serves(api, news):
    assert ok(api.post("/deployments/news/rollback"))["generation"] == 1
    assert ok(news.call("edition"))["result"] == "first"
    assert error_of(api.post("/deployments/news/rollback")) == (409, "conflict")
    assert ok(api.post("/deployments/news/rollback", json={"to": 2}))["serving"] == 2
    assert ok(news.call("edition"))["result"] == "second"


def test_a_failed_build_gives_its_cause_and_leaves_the_agent_serving(api, news):
    number = ok(api.post("/deployments/news/upload", content=b"no archive"))["generation"]
    state = settled(api, "news")
    assert (state["status"], state["active"]) == ("live", 2) and "gzipped tar" in state["problem"]
    assert ok(api.get(f"/deployments/news/generations/{number}"))["status"] == "failed"
    assert ok(news.call("edition"))["result"] == "second"


def test_a_stopped_agent_refuses_work_until_it_is_started(api, news):
    assert ok(api.post("/deployments/news/stop"))["status"] == "stopped"
    assert error_of(news.post("/session", json={"message": "Hi"})) == (503, "agent_stopped")
    assert ok(api.post("/deployments/news/start"))["status"] == "live"
    ok(news.call("edition"))


def test_rotating_the_token_ends_the_old_one_and_the_new_one_may_only_chat(api_site, api, news):
    old = api_site.agent("news", news.own_token)
    ok(old.get("/sessions"))
    new = api_site.agent("news", ok(api.post("/deployments/news/rotate-token"))["token"])
    assert error_of(old.get("/sessions")) == (401, "unauthenticated")
    ok(new.get("/sessions"))
    assert error_of(new.call("edition")) == (403, "forbidden")


def test_a_form_agent_is_created_read_back_and_deleted(api_site, api):
    form = {"instructions": "Be brief.", "maxRunningTurns": 3, "limits": {"usdPerSession": 0.5}}
    form |= {"model": "chat:scripted", "price": {"input": 3, "output": 15}}
    helper = api_site.agent("helper", ok(api.post("/deployments/helper/form", json=form))["token"])
    assert settled(api, "helper")["status"] == "live"
    stored = ok(api.get("/deployments/helper/generations/1"))["form"]
    assert (stored["maxRunningTurns"], stored["limits"]["usdPerSession"]) == (3, 0.5)
    ok(helper.get("/info"))

    ok(api.delete("/deployments/helper"))
    assert error_of(api.get("/deployments/helper")) == (404, "not_found")
    assert error_of(helper.get("/info")) == (401, "unauthenticated")


def test_a_git_agent_records_its_commit_and_never_shows_its_credential(api, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(packed("git"))) as archive:
        archive.extractall(tmp_path / "bot", filter="data")
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Add an agent"]):
        subprocess.run([*git, *words], check=True)
    source = {"url": str(tmp_path), "ref": "main", "subfolder": "bot", "credential": VALUE}
    ok(api.post("/deployments/bot/git", json=source))
    assert settled(api, "bot")["status"] == "live"

    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert ok(api.get("/deployments/bot/generations/1"))["commit"] == commit
    for route in ("", "/generations", "/generations/1", "/generations/1/log"):
        assert VALUE not in json.dumps(ok(api.get(f"/deployments/bot{route}")))
    in_url = api.post("/deployments/bot/git", json={"url": f"https://me:{VALUE}@127.0.0.1:1/bot"})
    assert error_of(in_url) == (400, "invalid_request") and VALUE not in in_url.text


@pytest.mark.parametrize("path", ["/secrets", "/agents/later/secrets"])
def test_secrets_are_written_and_never_read(api, path):
    def names():
        listed = api.get(path)
        assert VALUE not in listed.text
        return [secret["name"] for secret in ok(listed)["secrets"]]

    ok(api.put(f"{path}/ONE", json={"value": VALUE}))
    ok(api.patch(path, json={"values": {"TWO": VALUE}}))
    assert names() == ["ONE", "TWO"]
    for refused in (
        api.get(f"{path}/ONE"),
        api.put(f"{path}/ONE={VALUE}", json={"value": VALUE}),
        api.put(f"{path}/ONE", json={"value": [VALUE]}),
        api.put(f"{path}/ONE", json={"value": VALUE + "\0"}),
        api.put(f"{path}/ONE", json={"value": VALUE * 2000}),
        api.put(f"{path}/ONE", json={VALUE: ""}),
        api.put(f"{path}/ONE", content=VALUE),
        api.patch(path, json={"values": {f"ONE={VALUE}": 1}}),
        api.patch(path, json={"values": {"THREE": VALUE, "NEVER_SET": None}}),
    ):
        assert 400 <= error_of(refused)[0] < 500 and VALUE not in refused.text, refused.text
    ok(api.delete(f"{path}/ONE"))
    assert names() == ["TWO"]
    assert VALUE not in json.dumps(ok(api.get("/audit")))


def test_a_mounted_agent_has_a_runtime_log(api_site, api):
    def asked(after):
        ok(api_site.agent("disk").call("edition"))
        return eventually(
            lambda: ok(api.get("/agents/disk/logs", params={"after": after}))["lines"]
        )

    first = asked(0)[-1]
    [second] = asked(first["id"])
    assert first["message"] == second["message"] == "asked for the edition"


def test_the_audit_trail_comes_in_pages(api, news):
    whole = ok(api.get("/audit", params={"agent": "news"}))
    assert whole["next"] is None
    assert [entry["action"] for entry in whole["entries"][-2:]] == ["token.create", "deploy"]
    page = ok(api.get("/audit", params={"agent": "news", "limit": 2}))
    rest = ok(api.get("/audit", params={"agent": "news", "before": page["next"]}))
    assert page["entries"] + rest["entries"] == whole["entries"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/deployments/admin/form", {"instructions": "Hi"}, 400, "reserved"),
        ("POST", "/deployments/disk/form", {"instructions": "Hi"}, 409, "mounted"),
        ("POST", "/deployments/x/form", {"instructions": " "}, 400, "instructions"),
        ("POST", "/deployments/x/form", {"instructions": "Hi", "tools": ["y"]}, 400, "tools"),
        ("POST", "/deployments/x/git", {"url": "/x", "branch": "y"}, 400, "branch"),
        ("POST", "/deployments/x/upload", None, 400, "empty"),
        ("POST", "/deployments/x/redeploy", None, 404, "No agent"),
        ("POST", "/deployments/news/rollback", {"to": 2**70}, 400, "to"),
        ("GET", f"/deployments/news/generations/{2**70}", None, 404, "no generation"),
        ("GET", "/deployments/news/diff?from=1", None, 400, "to"),
        ("GET", "/agents/x/logs", None, 404, "no agent"),
        ("GET", "/deployments/news/stop", None, 405, "POST"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, news, method, path, body, status, cause):
    refused = api.request(method, path, json=body)
    assert error_of(refused)[0] == status and cause in refused.json()["error"]["message"]
    assert error_of(api.get("/deployments/x")) == (404, "not_found")
