import json
import shutil
import threading
import uuid

import pytest

from agentserve.testing import call, fail, say
from tests.examples import jira as jira_api
from tests.examples.linear import KEY, MEMBER, SECRET, Linear
from tests.examples.record import EXAMPLES
from tests.servers import error_of, eventually, ok

TEMPLATE = EXAMPLES / "issue-triager"


@pytest.fixture(scope="module")
def trackers(make_site, tmp_path_factory):
    agents = tmp_path_factory.mktemp("agents")
    shutil.copytree(TEMPLATE, agents / "triage", ignore=shutil.ignore_patterns(".*"))
    with Linear() as linear, jira_api.Jira() as jira:
        env = {"LINEAR_API_URL": linear.url, "LINEAR_API_KEY": KEY, "LINEAR_WEBHOOK_SECRET": SECRET}
        env |= {"JIRA_URL": jira.url, "JIRA_WEBHOOK_SECRET": jira_api.SECRET}
        env |= {"JIRA_EMAIL": jira_api.EMAIL, "JIRA_API_TOKEN": jira_api.TOKEN}
        site = make_site(agents, env, delivery_backoff_seconds=0.05)
        for name, tracker in ("linear", linear), ("jira", jira):
            threading.Thread(target=tracker.serve_forever, args=(0.01,), daemon=True).start()
            tracker.webhook_url = f"{site.url}/triage/v1/channels/{name}"
        yield linear, jira
        site.close()
        linear.shutdown()
        jira.shutdown()


@pytest.fixture
def linear(trackers):
    return trackers[0]


@pytest.fixture
def jira(trackers):
    return trackers[1]


@pytest.fixture
def issue(linear):
    issue = json.loads((TEMPLATE / "fixtures/linear/outage.json").read_text())["data"]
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


def document(*nodes):
    return {"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": [*nodes]}]}


def text(words):
    return {"type": "text", "text": words}


def without_footer(comment):
    return comment.rpartition("\n\nAutomatic triage ")[0]


def test_jira_gets_each_answer_once_through_repeats_and_faults(jira, model):
    answer = "Urgent, [~accountid:1].\nRoll back.\n\n<b>Now</b>"
    model.add(call("set_priority", priority="urgent"), say(f"{answer}\n\n\n"), say("x" * 40_000))
    issue = jira.create("Nobody can *pay*.")
    for _ in range(older := jira_api.PAGE_SIZE + 1):
        jira.add_comment(issue["id"], document(text("Imported.")))
    jira.faults += ["limited", "lost"]
    for identifier in ("first", "first", "replayed"):
        sent = jira.deliver("jira:issue_created", identifier, issue=issue)
        assert ok(sent) == {"outcome": "accepted"}
    eventually(lambda: jira.echoes)
    assert issue["fields"]["priority"] == {"name": "Highest"}

    # The reporter owns the token, so the author cannot tell this comment from the triager's.
    reply = jira.add_comment(issue["id"], document(text("It is rolled back.")))
    for _ in range(2):
        assert ok(jira.deliver("comment_created", **reply)) == {"outcome": "accepted"}
    eventually(lambda: len(jira.echoes) == 2)
    first, _, second = jira.said(issue)[older:]
    assert without_footer(first) == answer
    assert without_footer(second).endswith("x\n[The rest is left out]")
    assert [ok(echo)["outcome"] for echo in jira.echoes] == ["ignored: its own comment"] * 2
    assert [m["text"] for m in model.requests[-1].messages if m["role"] == "user"] == [
        f"New issue {issue['key']}: Checkout fails\nPriority: No priority\nLabels: shop\n\n"
        "Nobody can *pay*.",
        "Member replies: It is rolled back.",
    ]


@pytest.mark.parametrize(("created", "changed"), [("Low", None), ("High", "Medium")])
def test_a_priority_that_a_person_chose_in_jira_stays(jira, model, created, changed):
    mention = {"type": "mention", "attrs": {"id": "1", "text": "@Ops"}}
    issue = jira.create(
        document(text("Ask "), mention, {"type": "hardBreak"}, text("Soon.")), created
    )
    if changed:
        jira.prioritise(issue["id"], changed)
    model.add(call("set_priority", priority="urgent"), say("I would raise it."))
    ok(jira.deliver("jira:issue_created", issue=issue))
    eventually(lambda: jira.echoes)
    assert issue["fields"]["priority"] == {"name": changed or created}
    told, *_, result = model.requests[1].messages
    assert "Ask @Ops\nSoon." in told["text"] and "It is already" in result["text"]


def test_jira_is_refused_a_wrong_signature_or_payload_and_its_edits_are_ignored(jira, model):
    issue = jira.create()
    assert jira.deliver("jira:issue_created", issue=issue, secret="another").status_code == 401
    broken = jira.deliver("jira:issue_created", issue=issue | {"id": "../myself"})
    assert error_of(broken)[0] == 400 and "issue.id" in broken.text
    assert ok(jira.deliver("jira:issue_updated", issue=issue))["outcome"].startswith("ignored")
