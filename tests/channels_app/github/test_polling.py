"""What polling finds between two looks at a repository."""

import json

import pytest

from agentserve import GitHubError
from agentserve.integrations.github.payloads import parse
from agentserve.sdk.github.client import GitHub
from channels_app.github.poller import Poll


@pytest.fixture
def look(connect, fake_github, repo):
    github = GitHub(
        fake_github.app_env, lambda: connect.http, permissions="read", repository=repo.name
    )

    def look(wants=lambda event, action: True):
        poll = Poll(github, wants, look.cursor)
        look.built = connect.run(poll.changes())
        look.cursor = json.loads(json.dumps(poll.cursor))
        look.events = [parse(each.event, each.payload) for each in look.built]
        repo.ahead += 2
        return [(each.topic, each.thread and each.thread.number) for each in look.events]

    look.cursor = None
    return look


def test_history_is_not_delivered_and_a_quiet_repository_costs_nothing(look, fake_github, repo):
    repo.open(), repo.open(issue=True), repo.say(1, "Old"), repo.review(1, "Old")
    repo.act(2, "closed"), repo.finish("check_run", 1), repo.report(1, "success")
    assert look() == []
    cursor, start = look.cursor, len(fake_github.seen("GET", repo.name))
    assert look() == []
    assert {request.status for request in fake_github.seen("GET", repo.name)[start:]} == {304}
    assert look.cursor == cursor and "CLONE-TOKEN" not in str(cursor)


def test_each_kind_of_change_is_found_once_and_in_order(look, repo):
    repo.open()
    look()
    steps = [
        (lambda: repo.open(by="guest"), "pull_request.opened", 2),
        (lambda: repo.open(issue=True), "issues.opened", 3),
        (lambda: repo.say(3, "Hi"), "issue_comment.created", 3),
        (lambda: repo.say(2, "Hi", path="a", line=1), "pull_request_review_comment.created", 2),
        (lambda: repo.review(2, "Hm"), "pull_request_review.submitted", 2),
        (lambda: repo.act(2, "labeled", "owner", label={"name": "x"}), "pull_request.labeled", 2),
        (lambda: repo.act(3, "closed"), "issues.closed", 3),
        (lambda: repo.push(1), "pull_request.synchronize", 1),
        (lambda: repo.finish("check_run", 1), "check_run.completed", 1),
        (lambda: repo.finish("check_suite", 1), "check_suite.completed", 1),
        (lambda: repo.finish("workflow_run", 2), "workflow_run.completed", 2),
        (lambda: repo.report(1, "failure"), "status.failure", None),
    ]
    for act, *_ in steps:
        act()
        repo.ahead += 2
    repo.act(3, "subscribed")
    assert look() == [step[1:] for step in steps]
    opened, labeled = look.events[0], look.events[5]
    assert (opened.sender.login, opened.pull_request.changed_files) == ("guest", 1)
    assert (labeled.sender.login, labeled.label.name) == ("owner", "x")
    assert look() == []


def test_only_what_a_handler_wants_is_asked_for(look, fake_github, repo):
    look(lambda event, action: event == "issue_comment")
    assert {r.path for r in fake_github.seen("GET", f"{repo.name}(?!/install)")} == {
        f"/repos/{repo.name}",
        f"/repos/{repo.name}/issues/comments",
    }


def test_a_backlog_of_several_pages_and_an_item_that_is_listed_late_are_found(look, repo):
    repo.open(issue=True)
    look()
    repo.say(1, "Late")
    late = repo.comments.pop()
    repo.ahead += 60
    for n in range(150):
        repo.say(1, f"{n}")
    look()
    assert [each.comment.body for each in look.events] == [f"{n}" for n in range(150)]
    repo.comments.append(late)
    repo.say(1, "New")
    look()
    assert [each.comment.body for each in look.events] == ["Late", "New"]


def test_the_cursor_forgets_what_is_old_without_finding_it_again(look, repo):
    repo.open(issue=True)
    look()
    for _ in range(4):
        repo.ahead += 3600
        repo.say(1, "Hourly")
        assert look() == [("issue_comment.created", 1)]
    assert len(look.cursor["feeds"]["issue_comment"]["seen"]) <= 2


def test_a_look_that_fails_or_is_not_stored_loses_nothing_and_gives_the_same_ids(
    look, fake_github, repo
):
    look()
    before = look.cursor
    repo.open(), repo.say(1, "Hi")
    fake_github.fail("GET", f"{repo.name}/issues/comments", 403, "Forbidden")
    with pytest.raises(GitHubError):
        look()
    assert len(look()) == 2
    ids, look.cursor = [each.id for each in look.built], before
    look()
    assert [each.id for each in look.built] == ids


def test_a_return_to_an_earlier_head_is_a_new_push(look, repo):
    heads = [repo.open()["pull_request"]["head"], {"ref": "topic-1", "sha": "b" * 40}]
    look()
    ids = set()
    for n in (1, 0, 1):
        repo.change(1, head=heads[n])
        assert look() == [("pull_request.synchronize", 1)]
        ids.add(look.built[0].id)
    assert len(ids) == 3
