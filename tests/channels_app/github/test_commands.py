"""`agentserve github replay`, `forward` and `doctor`."""

import json

import psutil
import pytest
from typer.testing import CliRunner

from agentserve.cli import app
from agentserve.cli.terminal import CliError
from agentserve.testing import say
from tests.channels_app.github.stand_in import SECRET
from tests.channels_app.github.webhook_sender import isolated, rows
from tests.cli.shell import read_until, started
from tests.servers import eventually

# It does what the real one does with a delivery, and then waits for more.
GH = """
import hmac, os, sys, time, urllib.request
assert sys.argv[1:3] == ["webhook", "forward"]
flags = dict(word[2:].split("=", 1) for word in sys.argv[3:])
print("gh", os.getpid(), flags, flush=True)
body = b'{"zen": "Relayed"}'
signature = "sha256=" + hmac.digest(flags["secret"].encode(), body, "sha256").hex()
headers = {"X-GitHub-Event": "ping", "X-GitHub-Delivery": "relayed"}
headers["X-Hub-Signature-256"] = signature
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
direct.open(urllib.request.Request(flags["url"], body, headers))
time.sleep(100)
"""


@pytest.fixture
def github(github_site, fake_github, tmp_path, monkeypatch):
    """Runs a command in this process, on the served folder. Returns its exit code and output."""
    for name, value in isolated(fake_github, tmp_path).items():
        monkeypatch.setenv(name, value)

    def run(*words, slug="desk", folder=github_site.path):
        where = ["--dir", folder, *["--slug", slug] * bool(slug)]
        done = CliRunner().invoke(app, list(map(str, ["github", *words, *where])))
        if isinstance(failure := done.exception, CliError):
            return failure.exit_code, str(failure)
        assert not done.exception or isinstance(done.exception, SystemExit), done.exception
        return done.exit_code, done.stdout

    return run


def test_replay_sends_a_pull_request_as_often_as_it_is_asked(
    github, github_site, desk_webhook, repo, model
):
    model.add(say("One."), say("Two."))
    repo.open()
    for thread in (f"{repo.name}#1", f"https://github.example/{repo.name}/pull/1/files"):
        code, said = github(
            "replay", thread, "--action", "synchronize", "--state-root", github_site.state_root
        )
        assert code == 0 and said.startswith("pull_request.synchronize: accepted as ")
    desk_webhook.chat(repo).wait_for("turn.completed", 2)
    desk_webhook.drain(desk_webhook.chat(repo))
    assert len(repo.said(1)) == 2


def test_a_dry_run_saves_signed_deliveries_that_a_server_takes(
    github, desk_webhook, repo, fake_github, tmp_path
):
    repo.open(draft=True)
    for act in (
        lambda: repo.say(1, "Hi", by="guest"),
        lambda: repo.report(1, "success"),
        lambda: repo.review(1, "Hm", by="guest"),
    ):
        repo.ahead += 2
        act()
    events = "pull_request_review,status,issue_comment,pull_request"
    out = tmp_path / "fixtures"
    assert github("replay", f"{repo.name}#1", "--events", events, "--dry-run", "--out", out)[0] == 0
    assert [
        row for row in rows(desk_webhook.site, agent="desk") if repo.name + "#" in row["summary"]
    ] == []
    bodies = sorted(out.glob("*.json"))
    assert [path.stem for path in bodies] == [
        "001-pull_request.opened",
        "002-issue_comment.created",
        "003-status.success",
        "004-pull_request_review.submitted",
    ]
    for path in bodies:
        lines = path.with_suffix(".headers").read_text().splitlines()
        headers, body = dict(line.split(": ") for line in lines), path.read_bytes()
        assert b"CLONE-TOKEN" not in body
        assert (
            desk_webhook.agent.post("/channels/github", content=body, headers=headers).status_code
            == 202
        )


def test_replay_names_what_is_wrong(github, repo, tmp_path):
    repo.open(issue=True)
    thread = f"{repo.name}#1"
    for words, code, cause in [
        (["shop#1"], 2, "OWNER/REPO#N"),
        ([thread, "--action", "opend"], 2, "did you mean 'opened'"),
        ([thread, "--events", "push"], 2, "cannot be replayed"),
        ([thread, "--events", "check_run"], 1, "is an issue"),
        ([f"{repo.name}#2"], 1, "404"),
        ([thread], 1, "No server is running"),
        ([thread, "--dry-run", "--out", __file__], 1, "Cannot write"),
    ]:
        done = github("replay", *words)
        assert done[0] == code and cause in done[1], done
    assert "--slug desk --channel github" in github("replay", thread, slug=None)[1]


def test_doctor_tells_a_working_set_up_from_a_broken_one(
    github, github_site, fake_github, repo, monkeypatch
):
    def checks(*words, **where):
        code, said = github("doctor", "--json", *words, **where)
        found = json.loads(said)["checks"]
        assert code == any(each["result"] == "failed" for each in found)
        return [f"{each['result']}: {each['text']}" for each in found if each["result"] != "ok"]

    monkeypatch.setenv("GITHUB_REPOSITORIES", repo.name)
    assert checks("--url", github_site.url, slug="pr-reviewer") == []
    assert "failed: There are no GitHub credentials" in checks(slug="idle")[-1]

    monkeypatch.setenv("GITHUB_REPOSITORIES", f"{repo.name}, acme/none")
    monkeypatch.setenv("GITHUB_WEBHOOK_SECRET", "not the server's")
    monkeypatch.setattr(fake_github, "granted", fake_github.granted | {"pull_requests": "read"})
    monkeypatch.setattr(fake_github, "events", [])
    rights, events, missing, server = checks("--url", github_site.url, slug="pr-reviewer")
    assert rights == "warning: The App was not granted pull_requests: write."
    assert events.startswith("warning: The App's webhook does not send pull_request.")
    assert missing == "failed: The GitHub App is not installed on acme/none."
    assert server.startswith("failed: X-Hub-Signature-256 does not match")
    assert "--bearer-token" not in server
    assert fake_github.seen("POST", f"/repos/{repo.name}/") == []


def test_forward_signs_what_gh_receives_and_keeps_the_secret_from_it(
    github_site, fake_github, gh, tmp_path
):
    env = isolated(fake_github, tmp_path) | {"PATH": gh(GH)}
    words = ["github", "forward", "acme/shop", "--url", github_site.url]
    with started(*words, cwd=github_site.path / "pr-reviewer", env=env) as process:
        assert read_until(process.stdout, "\n").startswith("ping: skipped: A ping")
        process.terminate()
        said = process.stderr.read()
        assert process.wait() == 0
    line = next(line for line in said.splitlines() if line.startswith("gh "))
    assert "'events': 'pull_request'" in line and "'repo': 'acme/shop'" in line
    assert SECRET not in said and not psutil.pid_exists(int(line.split()[1]))
    assert "Relayed" in rows(github_site, external_id="relayed")[0]["payload"]


def test_forward_says_what_to_do_when_gh_is_missing_or_stops(github, github_site, gh, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *args: None)
    words = ["forward", "acme/shop", "--url", github_site.url]
    assert "`gh` is not installed" in github(*words)[1]
    gh("raise SystemExit(1)")
    assert "gh extension install cli/gh-webhook" in github(*words)[1]


def test_forward_can_poll_instead(github_site, fake_github, repo, tmp_path):
    env = isolated(fake_github, tmp_path)
    words = ["github", "forward", repo.name, "--poll", "0.05", "--url", github_site.url]
    with started(*words, cwd=github_site.path / "pr-reviewer", env=env) as process:
        read_until(process.stderr, f"from {repo.name}.")
        repo.open(draft=True)
        uid = read_until(process.stdout, "\n").split()[-1]
    assert (
        eventually(lambda: rows(github_site, uid=uid)[0]["reason"]) == "It is a draft, or closed."
    )
