import json
import shutil
import threading
import uuid

import pytest

from agentserve.testing import call, fail, say
from tests.examples.linear import KEY, MEMBER, SECRET, Linear
from tests.examples.record import EXAMPLES
from tests.servers import error_of, eventually, ok

TEMPLATE = EXAMPLES / "issue-triager"


@pytest.fixture(scope="module")
def linear(make_site, tmp_path_factory):
    agents = tmp_path_factory.mktemp("agents")
    shutil.copytree(TEMPLATE, agents / "triage", ignore=shutil.ignore_patterns(".*"))
    with Linear() as linear:
        threading.Thread(target=linear.serve_forever, args=(0.01,), daemon=True).start()
        env = {"LINEAR_API_URL": linear.url, "LINEAR_API_KEY": KEY, "LINEAR_WEBHOOK_SECRET": SECRET}
        site = make_site(agents, env, delivery_backoff_seconds=0.05)
        linear.webhook_url = f"{site.url}/triage/v1/channels/linear"
        yield linear
        site.close()
        linear.shutdown()


@pytest.fixture
def issue(linear):
    issue = json.loads((TEMPLATE / "fixtures/outage.json").read_text())["data"]
    issue["id"] = str(uuid.uuid4())
    linear.priorities[issue["id"]] = 0
    linear.attempts.clear()
    linear.echoes.clear()
    return issue


def reply_to(comment, text):
    where = {"issueId": comment["issueId"], "parentId": comment["id"]}
    return {"id": str(uuid.uuid4()), "body": text, "user": MEMBER} | where


def test_each_message_is_answered_once_through_repeats_and_faults(linear, issue, model):
    model.add(call("set_priority", priority="urgent"), say("Urgent."), say("Good."))
    linear.faults += ["limited", "lost"]
    for delivery in ("first", "first", "replayed"):
        assert ok(linear.deliver("Issue", issue, delivery=delivery)) == {"outcome": "accepted"}
    eventually(lambda: len(linear.attempts) == 3)
    [first] = linear.on(issue)
    assert (first["body"], first["parentId"]) == ("Urgent.", None)
    assert linear.priorities[issue["id"]] == 1

    reply = reply_to(first, "It is rolled back.")
    for _ in range(2):
        assert ok(linear.deliver("Comment", reply)) == {"outcome": "accepted"}
    eventually(lambda: len(linear.echoes) == 2)
    [_, second] = linear.on(issue)
    assert (second["body"], second["parentId"]) == ("Good.", first["id"])
    assert linear.attempts == [first["id"]] * 3 + [second["id"]]
    assert [ok(echo)["outcome"] for echo in linear.echoes] == ["ignored: its own comment"] * 2
    told = [m["text"] for m in model.requests[-1].messages if m["role"] == "user"]
    assert told[0].startswith("New issue ENG-101: Checkout fails for every card")
    assert told[1:] == ["Member replies: It is rolled back."]


def test_a_priority_set_meanwhile_stays_and_nobody_is_mentioned(linear, issue, model):
    linear.priorities[issue["id"]] = 4
    model.add(call("set_priority", priority="high"), say("Ask https://linear.app/x/profiles/ops"))
    ok(linear.deliver("Issue", issue))
    eventually(lambda: linear.echoes)
    assert linear.priorities[issue["id"]] == 4
    assert "It is already Low." in model.requests[1].messages[-1]["text"]
    assert linear.on(issue)[0]["body"].split() == ["Ask", "ops"]


def test_a_failed_turn_says_so_and_a_reply_tries_again(linear, issue, model):
    model.add(fail(401, "Incorrect API key"), say("A bug."))
    ok(linear.deliver("Issue", issue))
    [notice] = eventually(lambda: linear.on(issue))
    assert notice["body"].startswith("I could not finish this (`model_auth`).")
    ok(linear.deliver("Comment", reply_to(notice, "Again, please.")))
    eventually(lambda: len(linear.echoes) == 2)
    assert linear.on(issue)[1]["body"] == "A bug."
    assert "ENG-101" in model.requests[1].messages[0]["text"]


def test_a_wrong_signature_or_a_broken_payload_is_refused(linear, issue, model):
    assert linear.deliver("Issue", issue, secret="another secret").status_code == 401
    broken = linear.deliver("Issue", issue | {"title": None})
    assert error_of(broken)[0] == 400
    assert "data.title" in broken.text
