"""examples/pr-autofixer, from a failed check on a local GitHub to the commit on its branch."""

import json
import re
import shutil
from unittest.mock import patch

import pytest

from agentserve.testing import call, say
from tests.channels_app.github.stand_in import SECRET
from tests.channels_app.github.webhook_sender import WebhookSender
from tests.cloud.repositories import github_with_git
from tests.deployments.operator import Repository
from tests.examples.record import EXAMPLES
from tests.examples.scripts.pr_autofixer import FILES, FIX, TILL, push_what_was_shown
from tests.servers import data, ok

LOG = """\ufeff2026-01-01T00:00:01.0000000Z FAILED test_discount
2026-01-01T00:00:02.0000000Z ##[error]Process completed with exit code 1.
2026-01-01T00:00:03.0000000Z Post job cleanup.
"""


def serve_job_logs(fake_github):
    """GitHub answers with a redirect to a text file."""

    class Handler(fake_github.RequestHandlerClass):
        def do_GET(self):
            asked = re.fullmatch(r"/api/v3/repos/acme/site/actions/jobs/\d+/logs", self.path)
            if not (asked or self.path == "/log.txt"):
                return super().do_GET()
            head = "302 Found\r\nLocation: /log.txt" if asked else "200 OK"
            self.wfile.write(f"HTTP/1.0 {head}\r\n\r\n{'' if asked else LOG}".encode())
            self.close_connection = True

    fake_github.RequestHandlerClass = Handler


class Project:
    """A repository on the stand-in, whose pull requests have real branches."""

    def __init__(self, fake_github, git, fixer):
        self.repo, self.git, self.fixer = fake_github.repositories["acme/site"], git.git, fixer
        self.repo.record["default_branch"], self.commit = "main", git.commit

    def open(self, files, origin=None):
        number = self.repo.open()["number"]
        self.git("switch", "--quiet", "--create", branch := f"topic-{number}")
        head = {"ref": branch, "sha": self.commit(files), "repo": origin or self.repo.record}
        self.git("switch", "--quiet", "main")
        self.repo.change(number, head=head)
        return number, branch, head["sha"]

    def fail(self, number):
        return self.repo.finish("check_run", number)

    def propose(self, model, number):
        """Have a check fail, and return the chat and the approval that it waits for."""
        model.add(FIX, call("show_diff"))
        with patch.object(model, "respond", push_what_was_shown):
            assert self.fixer.deliver("check_run", self.fail(number)) == "done"
            chat = self.fixer.chat(self.repo, number)
            return chat, chat.wait_for("approval.requested")

    def approve(self, model, chat, asked):
        model.add(say("That is all."))
        ok(chat.decide(asked["callId"], "approve"))
        return data(self.fixer.drain(chat), "action.result")[-1]["output"]


@pytest.fixture(scope="module")
def project(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("autofixer")
    git = Repository(root / "hub/acme/site")
    git.commit({"README.md": "A till.\n"})
    folder = shutil.copytree(EXAMPLES / "pr-autofixer", root / "agents/fixer")
    with github_with_git(root / "hub") as fake_github:
        serve_job_logs(fake_github)
        listed = json.dumps({"acme/site": fake_github.url.replace("/api/v3", "/acme/site")})
        settings = folder / "agent/lib/repositories.py"
        settings.write_text(settings.read_text().replace("str] = {}", f"str] = {listed}"))
        # A poll would race the test's own deliveries.
        channel = folder / "agent/channels/github.py"
        channel.write_text(channel.read_text().replace("replies=True", "replies=True, poll=False"))
        env = fake_github.app_env | {"GITHUB_WEBHOOK_SECRET": SECRET}
        site = make_site(folder.parent, env, dev=True, pools=["default", "cloud"])
        yield Project(fake_github, git, WebhookSender(site, "fixer"))
        site.close()


def test_the_approved_diff_is_the_one_commit_that_is_pushed(project, model):
    windows = TILL.replace("\n", "\r\n")
    number, branch, failed = project.open(FILES | {"till.py": windows})
    chat, asked = project.propose(model, number)

    facts = json.loads(model.requests[0].messages[0]["text"].rpartition("\n")[2])
    assert facts["failure"] == "FAILED test_discount\n##[error]Process completed with exit code 1."
    assert "has had its attempt" in project.fixer.deliver("check_run", project.fail(number))
    assert project.git("rev-parse", branch) == failed

    said = project.approve(model, chat, asked)

    assert said == f"Pushed {project.git('rev-parse', branch)} to {branch}."
    assert project.git("log", "-1", "--format=%P %s", branch) == (
        f"{failed} Divide the discount by 100"
    )
    assert project.git("diff", failed, branch).replace("\n \n", "\n\n") == asked["input"]["diff"]
    size = int(project.git("cat-file", "-s", f"{branch}:till.py"))
    assert size == len(windows.replace("// 10", "// 100"))
    banner, answer = project.repo.said(number)
    assert "**Done.**" in banner and chat.id in banner and answer.startswith("That is all.")


def test_a_commit_that_its_author_has_dropped_is_not_brought_back(project, model):
    number, branch, failed = project.open(FILES)
    chat, asked = project.propose(model, number)
    # The pull request still shows the old head, as it does on GitHub for a moment.
    project.git("branch", "--force", branch, "main")

    assert f"is not at {failed[:12]}" in project.approve(model, chat, asked)
    assert project.git("rev-parse", branch) == project.git("rev-parse", "main")


def test_a_forks_pull_request_starts_no_turn(project, model):
    number, *_ = project.open(FILES, origin={"id": 1})
    # Polling lists the pull request, and a webhook does not.
    polled, sent = project.fail(number), project.fail(number)
    sent["check_run"]["pull_requests"] = []

    for payload in (polled, sent):
        assert "from a fork" in project.fixer.deliver("check_run", payload)
    assert project.repo.said(number) == []
