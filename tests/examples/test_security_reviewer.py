import threading

import pytest

from agentserve.testing import call, calls, fail, say
from tests.channels_app.github.repository import changed
from tests.channels_app.github.stand_in import StandIn
from tests.channels_app.github.webhook_sender import WebhookSender
from tests.examples.record import EXAMPLES
from tests.examples.scripts.security_reviewer import AREAS, TASKS
from tests.servers import data

POST = call("post_comment", summary="Risky.")


@pytest.fixture(scope="module")
def fake_github():
    with StandIn() as fake_github:
        yield fake_github


@pytest.fixture(scope="module")
def reviewer(make_site, fake_github):
    site = make_site(EXAMPLES / "security-reviewer", fake_github.app_env, dev=True)
    yield WebhookSender(site, "security-reviewer")
    site.close()


@pytest.fixture
def review(reviewer, fake_github, model, monkeypatch):
    """Opens a pull request, and returns its repository and what `post_comment` answered."""

    def review(lead, auditor):
        def respond(request):
            step = sum(message["role"] == "assistant" for message in request.messages)
            if "task" in request.tools:
                return [*lead, say("Done.")][step]
            return [*auditor(repo, request.messages[0]["text"].split()[-1], step), say("Done.")][
                step
            ]

        monkeypatch.setattr(model, "respond", respond)
        repo = fake_github.repository()
        reviewer.deliver("pull_request", repo.open(files=[changed("my_app.py", 3)]))
        results = data(reviewer.chat(repo).settle(), "action.result")
        return repo, [each["output"] for each in results if each["toolName"] == "post_comment"]

    return review


def report(area, *findings):
    usual = {"severity": "low", "path": "my_app.py", "line": 1, "problem": "Weak."}
    return call("report", area=area, findings=[usual | each for each in findings])


def test_auditors_work_side_by_side_and_one_comment_has_what_is_in_the_diff(review):
    together = threading.Barrier(len(AREAS), timeout=20)
    markup = {"severity": "high", "line": 3, "problem": "![x](y)\n# <b>"}
    steps = {
        "injection": [report("injection", {}), report("injection", {"path": "other.py"})],
        "access": [report("access", {"line": 4}), report("access", markup)],
        "secrets": [report("secrets"), report("secrets", {"line": 0})],
    }

    def auditor(repo, area, step):
        together.wait()
        return steps[area]

    repo, answers = review([calls(*TASKS), POST, POST], auditor)

    (comment,) = repo.said(1)
    assert comment.splitlines()[2:-2] == [
        "Risky.",
        "",
        r"- **high** my\_app.py, line 3: !\[x\](y) \# \<b\>",
        r"- **low** my\_app.py, line 1: Weak.",
    ]
    assert answers[0] == answers[1]


def test_an_auditor_that_fails_does_not_pass_for_one_that_found_nothing(review):
    def auditor(repo, area, step):
        return [fail(400) if area == "access" else report(area)]

    repo, answers = review([calls(*TASKS), POST], auditor)
    assert (answers, repo.comments) == (["There is no report for: access."], [])


def test_a_commit_that_was_replaced_meanwhile_gets_no_comment(review):
    def auditor(repo, area, step):
        repo.push(1)
        return [report(area)]

    repo, (answer,) = review([calls(*TASKS), POST], auditor)
    assert "A later push" in answer and repo.comments == []
