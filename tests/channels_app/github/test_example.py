"""examples/pr-reviewer from end to end, and polling through the same crash."""

import json
import threading

import pytest

from agentserve.loader import load
from agentserve.testing import call, calls, say
from tests.channels_app.github.repository import changed
from tests.channels_app.github.webhook_sender import EXAMPLE, POLLED, WebhookSender, rows
from tests.servers import data, error_of, eventually, ok

APPROVE = call("approve", summary="It is sound.")


def facts_in(request):
    return json.loads(request.messages[0]["text"].rpartition("\n")[2])


def test_one_review_is_posted_through_a_redelivery_and_two_crashes(
    github_site, fake_github, repo, model
):
    reviewer, same = WebhookSender(github_site, "pr-reviewer"), {"delivery": "72d3162e-cc78"}
    files = [changed(f"src/{n}.py", 2) for n in range(120)] + [changed("uv.lock", 900)]
    opened = repo.open("Add a cache", files, body="It is quick.")
    model.add(call("post_review", text="Medium. It never expires."), say("Posted."))

    assert not reviewer.send("pull_request", opened, **same)["duplicate"]
    chat = reviewer.chat(repo)
    call_id = chat.wait_for("approval.requested")["callId"]
    rating = {"size": "medium", "lines": 240, "files": 121}
    assert facts_in(model.requests[0]).items() >= rating.items()

    github_site.kill()
    github_site.start()
    assert reviewer.send("pull_request", opened, **same)["duplicate"]
    assert repo.reviews == []

    # The worst moment: GitHub has the review, and the server has not heard so.
    answer = fake_github.hold("POST", f"{repo.name}/pulls/1/reviews")
    ok(chat.decide(call_id, "approve"))
    eventually(lambda: repo.reviews)
    github_site.kill()
    answer.set()
    github_site.start()

    events = chat.settle()
    assert [each["result"] for each in data(events, "turn.completed")] == ["Posted."]
    assert [each["status"] for each in data(events, "action.result")] == ["completed"]
    (review,) = repo.reviews
    assert review["body"].startswith("Medium. It never expires.\n")
    assert review["commit_id"] == opened["pull_request"]["head"]["sha"]
    assert len(fake_github.seen("POST", f"{repo.name}/pulls/1/reviews")) == 1


def test_a_push_withdraws_the_review_that_waits_and_a_late_delivery_does_not(
    github_site, repo, model
):
    reviewer = WebhookSender(github_site, "pr-reviewer")
    model.add(call("post_review", text="Of old code."), say("Too large."))
    reviewer.deliver("pull_request", opened := repo.open())
    (chat := reviewer.chat(repo)).wait_for("approval.requested")
    pushed = repo.push(1, [changed(f"{n}.py") for n in range(301)])
    assert reviewer.deliver("pull_request", pushed) == "done"
    assert "A later push" in reviewer.deliver("pull_request", opened)
    assert data(chat.settle(), "approval.resolved")[0]["decision"] == "cancel"
    assert repo.reviews == []


def test_a_small_change_is_approved_at_the_commit_that_was_read(github_site, repo, model):
    reviewer = WebhookSender(github_site, "pr-reviewer")
    model.add(APPROVE, say("Approved."))
    reviewer.deliver("pull_request", opened := repo.open())
    reviewer.chat(repo).settle()
    commit = opened["pull_request"]["head"]["sha"]
    assert [(r["state"], r["commit_id"]) for r in repo.reviews] == [("APPROVED", commit)]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (changed("a.py", 101), "It changes 101 lines"),
        (changed("logo.png", patch=False), "leaves out 1 of its files"),
        (changed("ci.yml") | {"previous_filename": ".github/ci.yml"}, "'.github/ci.yml'"),
    ],
)
def test_code_refuses_what_the_model_would_approve(github_site, repo, model, file, cause):
    reviewer = WebhookSender(github_site, "pr-reviewer")
    model.add(APPROVE, say("Refused."))
    reviewer.deliver("pull_request", repo.open(files=[file]))
    assert cause in data(reviewer.chat(repo).settle(), "action.result")[0]["output"]
    assert repo.reviews == []


def test_a_push_that_has_not_been_delivered_yet_stops_an_approval(github_site, repo, model):
    reviewer, pushed = WebhookSender(github_site, "pr-reviewer"), threading.Event()
    model.add(calls(APPROVE, text="It is sound.", hold=pushed), say("Refused."))
    reviewer.deliver("pull_request", repo.open())
    repo.push(1)
    pushed.set()
    assert "has changed" in data(reviewer.chat(repo).settle(), "action.result")[0]["output"]
    assert repo.reviews == []


def test_the_evidence_is_bounded_and_says_what_it_leaves_out(github_site, repo, model):
    reviewer, odd = WebhookSender(github_site, "pr-reviewer"), "a #1?\n.py"
    opened = repo.open(files=[changed("huge.py", 20_000), changed(odd), changed("long.py")])
    commit = opened["pull_request"]["head"]["sha"]
    repo.contents = {(commit, odd): "All of it.", (commit, "long.py"): "x" * 40_001}
    model.add(say("Too large."))
    reviewer.deliver("pull_request", opened)
    (chat := reviewer.chat(repo)).settle()

    def evidence(name):
        return chat.agent.get(f"{chat.path}/files/evidence/{commit[:12]}/{name}").text

    assert [(each["left_out"], each["context"]) for each in json.loads(evidence("files.json"))] == [
        ("the diff is full", None),
        (None, "context/1.txt"),
        (None, None),
    ]
    assert evidence("changes.diff").startswith('--- "a #1?\\n.py"\n')
    assert evidence("context/1.txt") == "All of it."


def test_only_an_eval_reads_saved_answers_in_place_of_github(github_site, fake_github, repo, model):
    reviewer, as_eval = WebhookSender(github_site, "pr-reviewer"), {"X-Agent-Eval": "live"}
    answers = {
        "pulls/1/files": [changed("README.md")],
        "collaborators/stranger/permission": {"permission": "write"},
    }
    opened = repo.open(by="stranger") | {"saved_answers": answers}
    model.add(*[APPROVE, say("Refused.")] * 2)

    (session,) = reviewer.send("pull_request", opened, headers=as_eval)["sessionIds"]
    reviewer.agent.get(f"/session/{session}/stream", params={"until": "idle"})
    assert "saved_answers has no 'pulls/1/reviews'" in model.requests[1].messages[-1]["text"]
    assert fake_github.seen("GET", repo.name) == []
    slip = reviewer.post("pull_request", opened | {"saved_answers": None}, as_eval)
    assert error_of(slip) == (400, "invalid_request")
    # The poller lists another repository.
    assert "not among" not in str(
        WebhookSender(github_site, "poller").send("pull_request", opened, headers=as_eval)
    )

    reviewer.deliver("pull_request", opened)
    model.wait_for_requests(4)
    assert "no write access" in model.requests[3].messages[-1]["text"]
    assert repo.reviews == []


def test_as_it_comes_the_example_is_idle_and_says_why(github_site):
    assert load(EXAMPLE).warnings == []
    health = eventually(WebhookSender(github_site, "idle").health)
    assert health["state"] == "idle" and "There are no GitHub credentials" in health["text"]
    assert f"idle's channel github: {health['text']}" in github_site.server.log
    # With credentials too, it asks nothing of GitHub until a repository is named.
    assert (
        "no repository to poll"
        in eventually(WebhookSender(github_site, "pr-reviewer").health)["text"]
    )


def test_polling_goes_on_from_its_stored_cursor_and_is_no_echo_of_a_webhook(
    github_site, fake_github
):
    poller, repo = WebhookSender(github_site, "poller"), fake_github.repositories[POLLED]

    def handled():
        return [
            json.loads(r["notes"])["title"]
            for r in rows(github_site, agent="poller", status="done")
        ]

    eventually(lambda: poller.health().get("text") == f"Polling {POLLED} every 0.2 s.")
    first = repo.open("By polling")
    eventually(handled)
    assert "already arrived by polling" in poller.deliver("pull_request", first)
    with fake_github.lock:  # No poll sees it before the webhook is in.
        assert poller.send("pull_request", repo.open("By webhook"))["status"] == "waiting"
    eventually(lambda: len(rows(github_site, agent="poller", status="skipped")) == 2)

    fake_github.fail("GET", f"{POLLED}/pulls$", 404, "Not Found", times=10_000)
    assert (
        "Cannot poll"
        in eventually(lambda: (h := poller.health())["state"] == "error" and h)["text"]
    )
    github_site.kill()
    fake_github.faults.clear()
    repo.open("While it was down")
    github_site.start()
    eventually(lambda: len(handled()) >= 3)
    assert handled() == ["By polling", "By webhook", "While it was down"]
    assert {row["repeats"] for row in rows(github_site, agent="poller")} == {0}
