"""The progress banner, on a running server."""

import threading

import pytest

from agentserve.testing import call, fail, say
from tests.channels_app.github.webhook_sender import WebhookSender, rows
from tests.servers import eventually, ok


@pytest.fixture(scope="module")
def herald(github_site):
    return WebhookSender(github_site, "herald")


def banners(repo):
    """What each says, without its symbol and its link."""
    return [body.partition(" ")[2].partition(" · ")[0] for body in repo.said(1)]


def shows(repo, text):
    eventually(lambda: banners(repo) == [text])


def writes(fake_github, repo):
    path = f"{repo.name}/issues/(1/comments|comments/)"
    return fake_github.seen("POST", path) + fake_github.seen("PATCH", path)


def begin(herald, repo):
    assert herald.deliver("pull_request", repo.open()) == "done"
    return herald.chat(repo)


def test_one_comment_follows_a_sessions_turns_beside_the_check(herald, fake_github, repo, model):
    model.add(call("merge"), call("ask", question="Tag it, @all?"), say("Private words."))
    chat = begin(herald, repo)
    shows(repo, "**Waiting for approval** of `merge`.")
    ok(chat.decide(chat.wait_for("approval.requested")["callId"], "approve"))
    shows(repo, "**Waiting for an answer.**")
    herald.deliver("issue_comment", repo.say(1, "Yes."))
    herald.drain(chat)
    assert banners(repo) == ["**Done.**"]
    assert f"[herald]({herald.site.url}/herald/playground?sessionId={chat.id})" in repo.said(1)[0]
    assert [run["conclusion"] for run in repo.check_runs] == ["success"]

    model.add(fail(400, "At /srv/private"))
    herald.deliver("issue_comment", repo.say(1, "Again."))
    herald.drain(chat)
    assert banners(repo) == ["**Failed** with `model_error`."]
    written = str([request.body for request in writes(fake_github, repo)])
    assert not any(text in written for text in ("Tag it", "Private words", "/srv"))


def test_a_burst_of_steps_is_shown_in_few_edits_and_without_what_the_model_wrote(
    herald, fake_github, repo, model, monkeypatch
):
    may_end = threading.Event()
    model.add(call("x` @all ![](y)"), *(call("ls", path=f"input-{n}") for n in range(12)))
    monkeypatch.setattr(model, "respond", lambda request: may_end.wait(60) and say("Over."))
    chat = begin(herald, repo)
    try:
        shows(repo, "**Working.** Step 12: `ls`.")
    finally:
        may_end.set()
    herald.drain(chat)
    written = [request.body["body"] for request in writes(fake_github, repo)]
    assert len(written) < 12 and "**Done.**" in written[-1]
    assert not any("input-" in body or "@all" in body for body in written)


def test_a_stop_and_an_approval_that_outlasts_its_turn_are_shown(herald, repo, model):
    model.add(call("merge"), call("release"), say("Asked."))
    chat = begin(herald, repo)
    chat.wait_for("approval.requested")
    ok(chat.post("/stop"))
    herald.drain(chat)
    assert banners(repo) == ["**Stopped.**"]

    herald.deliver("issue_comment", repo.say(1, "Release it."))
    herald.drain(chat)
    assert banners(repo) == ["**Done.** Still waiting for approval of `release`."]


def test_a_crash_and_a_listing_that_lags_make_no_second_banner(herald, fake_github, repo, model):
    model.add(call("merge"))
    answer = fake_github.hold("POST", f"{repo.name}/issues/1/comments")
    chat = begin(herald, repo)
    chat.wait_for("approval.requested")
    eventually(lambda: repo.comments)
    herald.site.kill()
    answer.set()
    unlisted = repo.comments.pop()
    herald.site.start()

    eventually(
        lambda: any("not list it yet" in r["reason"] for r in rows(herald.site, name="banner"))
    )
    repo.comments.append(unlisted)
    herald.drain(chat)
    assert banners(repo) == ["**Waiting for approval** of `merge`."]
    assert len(fake_github.seen("POST", f"{repo.name}/issues/1/comments")) == 1


def test_a_deleted_banner_stays_away_until_the_next_turn(herald, repo, model):
    model.add(call("merge"), say("Merged."), say("Again."), say("Again."))
    herald.drain(chat := begin(herald, repo))
    repo.comments.clear()
    ok(chat.decide(chat.wait_for("approval.requested")["callId"], "approve"))
    herald.drain(chat)
    assert (banners(repo), repo.check_runs[0]["conclusion"]) == ([], "success")
    assert "failed" not in {row["status"] for row in rows(herald.site, session_id=chat.id)}

    for _ in range(2):
        herald.deliver("issue_comment", repo.say(1, "Once more."))
        herald.drain(chat)
        assert banners(repo) == ["**Done.**"]
        repo.comments.clear()


def test_a_banner_that_is_refused_holds_up_no_check(herald, repo, model):
    model.add(say("Fine."))
    herald.deliver("pull_request", repo.open(locked=True))
    herald.drain(herald.chat(repo))
    assert (banners(repo), repo.check_runs[0]["conclusion"]) == ([], "success")


def test_the_banner_wakes_nobody_and_a_dry_run_has_none(herald, fake_github, repo, model):
    model.add(say("Fine."), say("Dry."))
    herald.drain(begin(herald, repo))
    [banner], count = repo.comments, len(writes(fake_github, repo))
    for action in ("created", "edited", "deleted"):
        echo = repo.payload(action, "owner", comment=banner, issue=repo.issue(None, 1))
        assert herald.deliver("issue_comment", echo) == "skipped: An agent wrote this comment."

    sent = herald.send("pull_request", repo.push(1), headers={"X-Agent-Eval": "dry"})
    eventually(lambda: len(model.requests) == 2)
    assert rows(herald.site, session_id=sent["sessionIds"][0]) == []
    assert len(writes(fake_github, repo)) == count
