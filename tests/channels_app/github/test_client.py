"""`ctx.github` against the stand-in, and what an author can get wrong."""

import asyncio

import pytest

from agentserve import Context, GitHubChannel, GitHubError, OutcomeUnknown, SessionInfo
from agentserve.integrations.github import markdown
from agentserve.loader import load
from agentserve.masking.maskers import Masker, mask
from agentserve.secrets.store import secret_store
from channels_app.github.clients import client_for
from channels_app.github.replay import headers_for
from tests.channels_app.github.repository import changed
from tests.channels_app.github.stand_in import TOKEN
from tests.channels_app.github.webhook_sender import EXAMPLE


def minted(fake_github, repo):
    return [each for each in fake_github.minted.values() if each["installation"] == repo.name]


@pytest.mark.parametrize(
    ("permissions", "writes"),
    [
        ("read", set()),
        ("pull-request-write", {"pull_requests", "issues", "statuses", "checks"}),
        ("contents-write", {"pull_requests", "issues", "statuses", "checks", "contents"}),
        ({"issues": "write", "actions": "write", "pages": "write"}, {"issues"}),
    ],
)
def test_an_apps_token_is_minted_once_and_narrowed(connect, fake_github, repo, permissions, writes):
    github = connect(permissions=permissions)
    assert github.get("")["id"] == github.get(f"/repos/{repo.name}")["id"] == repo.id
    (grant,) = minted(fake_github, repo)
    assert grant["repositories"] == [repo.name.partition("/")[2]]
    assert {name for name, level in grant["permissions"].items() if level == "write"} == writes
    assert mask(github.token()) == "[secret GITHUB_INSTALLATION_TOKEN]"


def test_a_token_that_github_no_longer_takes_is_replaced(connect, fake_github, repo):
    github = connect()
    fake_github.minted[github.token()]["expires"] = 0
    assert github.get("")["id"] == repo.id and len(minted(fake_github, repo)) == 2


def test_a_key_may_be_written_on_one_line(connect, fake_github):
    key = fake_github.app_env["GITHUB_APP_PRIVATE_KEY"].replace("\n", "\\n")
    assert connect(fake_github.app_env | {"GITHUB_APP_PRIVATE_KEY": key}).login() == "helper[bot]"


def test_gh_is_asked_last_and_for_the_right_host(connect, fake_github, gh):
    host = f"127.0.0.1:{fake_github.server_port}"
    expected = ["auth", "token", "--hostname", host]
    path = {"PATH": gh(f"import sys\nassert sys.argv[1:] == {expected}\nprint({TOKEN!r})")}
    sources = [
        connect(env | path).account.source
        for env in (fake_github.app_env, fake_github.token_env, fake_github.env)
    ]
    assert sources == ["App", "GITHUB_TOKEN", "gh"]
    assert connect(fake_github.env | path).login() == "owner"


def test_credentials_that_cannot_work_are_named(connect, fake_github, gh):
    for env, cause in [
        ({}, "There are no GitHub credentials"),
        ({"PATH": gh("raise SystemExit(1)")}, "`gh` is not signed in"),
        ({"GITHUB_APP_ID": "1"}, "GITHUB_APP_PRIVATE_KEY is not"),
        ({"GITHUB_APP_ID": "1", "GITHUB_APP_PRIVATE_KEY": "app-key.pem"}, "not an RSA private key"),
        ({"GITHUB_TOKEN": "ghp_not_the_one"}, "401.*check GITHUB_TOKEN"),
        ({"GITHUB_TOKEN": "ghp_two\nlines"}, "line break"),
        ({"GITHUB_API_URL": "github.example"}, "must look like"),
    ]:
        with pytest.raises(GitHubError, match=cause) as raised:
            connect(fake_github.env | env).get("")
        assert not raised.value.passing
    with pytest.raises(GitHubError, match="not installed on acme/none"):
        connect().within("acme/none").get("")
    with pytest.raises(GitHubError, match="check the repository's name"):
        connect(fake_github.token_env).within("OWNER/REPO").get("")


def test_read_permissions_and_dry_runs_write_nothing_even_with_a_full_token(
    connect, fake_github, repo
):
    repo.open()
    dry = Context(
        session=SessionInfo(dry_run=True),
        secrets=fake_github.token_env,
        state={"repository": repo.name},
        http=lambda: connect.http,
    )
    assert connect.run(dry.github.get("pulls/1"))["number"] == 1
    with pytest.raises(GitHubError, match="A dry run"):
        connect.run(dry.github.comment(1, "Hello"))
    reader = connect(fake_github.token_env, permissions="read")
    assert reader.graphql("{ viewer { login } }") == {"viewer": {"login": "owner"}}
    with pytest.raises(GitHubError, match="only read"):
        reader.graphql("mutation { viewer }")
    assert repo.comments == []


def test_the_token_goes_nowhere_but_to_the_api(connect, fake_github):
    for path in (f"{fake_github.url}x/user", "../other/pulls", "pulls/%2e%2E/x"):
        with pytest.raises(GitHubError, match=r"token goes to|cannot go up"):
            connect().get(path)


def test_listings_are_read_to_their_end(connect, fake_github, repo):
    repo.open(files=[changed(f"{n}.py") for n in range(3001)])
    assert len(connect().list("pulls/1/files")) == 3000
    assert len(connect().list("pulls/1/files", limit=101)) == 101
    assert len(fake_github.seen("GET", f"{repo.name}/pulls/1/files")) == 32


def test_a_read_is_repeated_and_a_write_only_if_it_did_nothing(connect, fake_github, repo):
    github, comments = connect(), f"{repo.name}/issues/1/comments"
    repo.open()
    fake_github.fail("GET", comments, 502)
    assert github.list("issues/1/comments") == []
    fake_github.fail("POST", comments, 403, "secondary rate limit", {"retry-after": 0})
    github.comment(1, "One")
    fake_github.hold("POST", comments).set()
    with pytest.raises(OutcomeUnknown):
        github.comment(1, "Two", key="k")
    github.comment(1, "Two", key="k")
    assert [body[:3] for body in repo.said(1)] == ["One", "Two"]


def test_a_copied_mark_does_not_hold_a_post_back(connect, repo):
    repo.open()
    repo.say(1, f"Mine\n\n{markdown.mark('k:0')}", by="guest")
    connect().comment(1, "Ours", key="k")
    assert len(repo.said(1)) == 1


@pytest.mark.parametrize(
    ("headers", "least"), [({"retry-after": 90}, 90), ({"x-ratelimit-remaining": 0}, 60), ({}, 60)]
)
def test_at_a_rate_limit_nothing_more_is_sent_until_it_lifts(
    connect, fake_github, repo, headers, least
):
    github = connect()
    fake_github.fail("GET", f"{repo.name}/pulls", 403, "API rate limit exceeded", headers)
    for _ in range(2):
        with pytest.raises(GitHubError) as raised:
            github.list("pulls")
        assert raised.value.passing and raised.value.retry_after > least - 30
    assert len(fake_github.seen("GET", f"{repo.name}/pulls")) == 1


def test_a_flood_of_writes_stays_under_githubs_limit_for_a_minute(
    connect, fake_github, repo, monkeypatch
):
    github, sleep, waits = connect(), asyncio.sleep, []
    repo.open()
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    for _ in range(80):
        github.react("issues/1", "eyes")
    assert waits[-1] > 30
    with pytest.raises(GitHubError, match="secondary rate limit"):
        github.react("issues/1", "eyes")


def test_text_is_made_to_fit_and_notifies_nobody(connect, repo):
    github, commit = connect(), repo.open()["pull_request"]["head"]["sha"]
    line = {"path": "README.md", "line": 1, "body": "@team"}
    review = github.review(1, f"{github.token()} " + "🙂" * 70_000, comments=[line])
    assert review["body"].startswith("[secret ") and "*Cut here" in review["body"]
    assert repo.line_comments[0]["body"].startswith("@\u2060team")
    assert markdown.is_marked(repo.line_comments[0]["body"])
    github.set_status(commit, "success", name="n", text="🙂 long\n" * 50)
    for conclusion in (None, "success"):
        github.set_check(commit, conclusion, name="n", key="k", title="T", text="é" * 40_000)
    assert [run["conclusion"] for run in repo.check_runs] == ["success"]
    assert markdown.without_mentions("a@b.c `@x`\n```\n@y\n```") == "a@b.c `@x`\n```\n@y\n```"


def test_a_code_block_is_closed_and_reopened_across_comments():
    first, second = markdown.split("```py\n" + "print(1)\n" * 9000 + "```")
    assert "\n```\n\n*Continued" in first and second.startswith("```py\nprint(1)")
    assert first.count("print(1)") + second.count("print(1)") == 9000


def test_deliveries_are_signed_as_in_githubs_own_example():
    signed = headers_for("ping", "1", b"Hello, World!", "It's a Secret to Everybody")
    expected = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert signed["X-Hub-Signature-256"] == expected


def test_a_stored_secret_cannot_send_the_token_to_another_host(monkeypatch):
    monkeypatch.setattr(secret_store, "values", {("", "GITHUB_API_URL"): "https://github.example"})
    project = load(EXAMPLE, stored=secret_store.for_agent("pr-reviewer"))
    with pytest.raises(GitHubError, match="cannot be a stored secret"):
        client_for(project, Context())


def test_an_agents_dotenv_cannot_send_the_servers_token_to_another_host(tmp_path, monkeypatch):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/instructions.md").write_text("Review.")
    (tmp_path / ".env").write_text("GITHUB_API_URL=http://127.0.0.1:9")
    monkeypatch.setenv("GITHUB_TOKEN", "the-servers-token")
    with pytest.raises(GitHubError, match="GITHUB_TOKEN is not sent"):
        client_for(load(tmp_path, "desk"), Context())


def test_a_stored_list_of_repositories_is_not_masked_in_deliveries():
    (masker := Masker()).register("GITHUB_REPOSITORIES", "acme/shop")
    assert masker.mask("acme/shop#1") == "acme/shop#1"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GitHubChannel(permissions="content-write"), "did you mean 'contents-write'"),
        (lambda: GitHubChannel(permissions="read", replies=True), "`permissions` rules out"),
        (lambda: GitHubChannel(repositories=["shop"]), "OWNER/NAME"),
        (lambda: GitHubChannel(repositories="acme/shop"), "write a list"),
        (lambda: GitHubChannel(secret="hunter2"), "name"),
        (lambda: GitHubChannel().on_pull_request("synchronise"), "did you mean 'synchronize'"),
        (lambda: GitHubChannel().on_issue(lambda ctx, event: None), "brackets"),
        (lambda: GitHubChannel().on_issue()(lambda event: None), r"must take \(ctx, event\)"),
    ],
)
def test_an_authors_mistake_is_named_at_once(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()


def test_an_account_that_is_no_user_cannot_write_and_a_hidden_repository_is_an_error(
    connect, fake_github
):
    github = connect(fake_github.token_env)
    assert [github.can_write(login) for login in ("writer", "Copilot")] == [True, False]
    with pytest.raises(GitHubError, match="404"):
        github.within("acme/none").can_write("writer")


@pytest.mark.parametrize(("files", "lines"), [(301, 1), (2, 15_000)])
def test_a_diff_that_github_refuses_as_too_large_is_made_from_its_files(
    connect, repo, files, lines
):
    repo.open(files=[changed(f"{n}.py", lines) for n in range(files)])
    diff = connect().diff(1)
    assert diff.startswith("diff --git a/0.py b/0.py\n--- a/0.py\n+++ b/0.py\n@@ -0,0 +1,")
    assert (diff.count("diff --git"), diff.count("\n+line ")) == (files, files * lines)


def test_a_diff_made_from_files_says_at_its_start_what_it_leaves_out(connect, repo):
    moved = {"status": "renamed", "previous_filename": "old.py", "changes": 0}
    odd = [
        changed("logo.png", patch=False),
        changed("new.py", patch=False) | moved,
        changed("a\n+b.py") | {"status": "added"},
        changed("gone.py") | {"status": "removed"},
    ]
    repo.open(files=odd + [changed(f"{n}.py") for n in range(3000)])
    diff = connect().diff(1)
    assert diff.startswith("This diff is incomplete: it lacks the changes to 5 of 3,004 files.\n")
    assert "b/logo.png\nNot shown: " in diff and "rename from old.py\nrename to new.py\n" in diff
    assert '--- /dev/null\n+++ "b/a\\n+b.py"\n' in diff and "a/gone.py\n+++ /dev/null\n" in diff
