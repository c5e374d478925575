import json
import re
from uuid import uuid4

import pytest

from agentserve.testing import call, say
from tests.approvals.office import Request
from tests.console.admin.staff import TOKENS, log_in_as
from tests.end_users.privacy.reading import mcp_call
from tests.servers import data, error_of, ok

FORBIDDEN, INVALID = (403, "forbidden"), (400, "invalid_request")


def started(office, agent, *steps):
    chat = office.scripts.start(agent, name := uuid4().hex, *steps)
    return Request(chat, name, chat.wait_for("approval.requested"))


def test_an_edit_is_logged_beside_the_request_and_told_to_the_tool_and_the_model(office):
    request = office.ask()
    asked = {"order": request.order, "cents": 900}
    ok(office.decide("alice", request, input=asked | {"cents": 500}, reason="Half was used."))
    assert office.ran_with(request) == [500]

    [resolved] = data(request.chat.events(), "approval.resolved")
    assert (request.asked["input"], resolved["input"]) == (asked, asked | {"cents": 500})
    assert office.site.ledger(request.order)[0]["approval"] == {
        "by": resolved["by"],
        "reason": "Half was used.",
        "requested_input": asked,
        "approvers": [resolved["by"]],
    }
    [told] = office.scripts.told(request.order)
    assert "An approver changed" in told and json.dumps(resolved["input"]) in told


def test_an_approver_who_may_read_no_session_gets_the_card(office):
    request = office.ask(agent=office.customer("maria"))
    alice = office.api("alice")
    assert error_of(alice.get(f"{request.chat.path}/events")) == FORBIDDEN
    card = ok(alice.get(f"{request.chat.path}/approvals/{request.call_id}"))
    assert (card["requester"], card["summary"]) == ("person:maria", "Refund 900 of 1200.")
    assert card["description"] == "Return money for a paid order."
    assert [(each["role"], each["text"]) for each in card["messages"]] == [("user", request.order)]
    assert request.asked.keys() == {"callId", "toolName", "expiresAt"}
    assert error_of(request.chat.decide(request.call_id, "approve")) == FORBIDDEN

    ok(office.decide("alice", request, input={"cents": 500}))
    card = ok(alice.get(f"{request.chat.path}/approvals/{request.call_id}"))
    assert (card["summary"], card["requestedInput"]["cents"]) == ("Refund 500 of 1200.", 900)
    assert office.ran_with(request) == [500]


def test_the_card_has_what_was_written_until_the_decision(office):
    steps = call("refund", order="late", cents=900), say("No."), say("Fine."), say("Noted.")
    request = started(office, office.customer("maria"), *steps)
    request.chat.send("Never mind")
    ok(office.decide("alice", request, "deny"))
    request.chat.send("Something private", whenBusy="queue").wait_for("turn.completed", 3)
    card = ok(office.api("alice").get(f"{request.chat.path}/approvals/{request.call_id}"))
    said = [(each["text"], each["afterRequest"]) for each in card["messages"]]
    assert said == [(request.order, False), ("Never mind", True)]


def test_the_mcp_endpoint_gives_the_input_only_to_the_groups(office):
    def pending(name, request):
        about = {"sessionId": request.chat.id, "waitSeconds": 0}
        report, _ = mcp_call(office.api(name), "check_session", **about)
        return [each.get("input") for each in report["pending"]]

    for name, shown in (("rita", True), ("olga", False)):
        request = office.ask(agent=office.api(name))
        assert pending(name, request) == [request.asked["input"] if shown else None]
        ok(office.decide("alice", request))
        assert office.ran_with(request) == [900]


def test_an_edit_runs_as_it_was_typed_or_is_refused(office):
    request = office.ask("convert", rate="1.5", dollars=9, code="eur")
    shown = request.asked["input"]
    assert error_of(office.decide("alice", request, input={"dollars": 500})) == INVALID
    assert error_of(office.decide("alice", request, "deny", input={"code": "x"})) == INVALID
    ok(office.decide("alice", request, input={"rate": "1.25", "code": "usd"}))
    assert office.ran_with(request) == [900]
    [ran] = office.site.ledger(request.order)
    assert (ran["rate"], ran["code"], ran["key"]) == ("1.25", "USD", shown["key"])


def test_a_direct_call_is_no_way_round_a_policy(office):
    rita, order = office.api("rita"), uuid4().hex
    for tool in ("refund", "payout", "donate"):
        assert error_of(rita.call(tool, {"order": order, "cents": 900})) == FORBIDDEN
    ok(rita.call("refund", {"order": order, "cents": 100}))
    for rate in ("0.5", "2"):
        ok(rita.call("convert", {"order": order, "rate": rate, "dollars": 1, "code": "a"}))
    approvals = [entry["approval"] for entry in office.site.ledger(order)]
    assert [each and each["by"].partition("#")[0] for each in approvals] == [
        None,
        None,
        "token:rita",
    ]


def test_a_token_counts_as_the_person_who_made_it(office):
    office.site.run_python(
        "from django.contrib.auth.models import Permission, User\n"
        "add = Permission.objects.get(codename='add_token')\n"
        "User.objects.get(username='rita').user_permissions.add(add)"
    )
    finance = office.site.run_python(
        "from django.contrib.auth.models import Group\nprint(Group.objects.get(name='finance').pk)"
    )
    made = log_in_as(office.site, "rita").submit(
        f"{TOKENS}add/", name="spare", scopes=["approve"], groups=[finance]
    )
    office.tokens["spare"] = re.search(r"ast_[\w-]{40,}", made.text)[0]
    office.tokens["alias"] = office.site.manage(
        *("create_token", "alias", "--scope", "approve", "--group", "finance", "--person", "alice")
    )
    request = office.ask("payout")
    assert "You asked for this call" in office.decide("spare", request).text
    assert ok(office.decide("alice", request))["approvalsNeeded"] == 1
    assert error_of(office.decide("alias", request)) == (409, "conflict")
    ok(office.decide("bob", request))
    assert office.ran_with(request) == [900]
    assert len(office.site.ledger(request.order)[0]["approval"]["approvers"]) == 2


@pytest.fixture(scope="module")
def ritas_backend(office):
    return office.site.run_python(
        "from agentserve.access.tokens import create_token\n"
        "print(create_token('back\\nend', ['chat', 'users'], actor='user:rita')[1])"
    )


@pytest.mark.parametrize("through", ["till", "clerk"])
@pytest.mark.parametrize("way", ["sendAs", "header", "user token"])
def test_writing_in_a_customers_name_does_not_hide_the_requester(
    office, ritas_backend, way, through
):
    order, fields = uuid4().hex, {"sendAs": {"id": "maria"}} if way == "sendAs" else {}
    agent = office.site.agent("till", ritas_backend)
    if way == "header":
        agent.headers["X-Agent-User"] = "maria"
    elif way == "user token":
        agent = office.site.agent("till", ok(agent.post("/users/maria/token"))["token"])
    office.scripts.plan(order, call("payout", order=order, cents=900), say("Done."))
    if through == "clerk":
        job = call("task", subagent="clerk", prompt=order)
        office.scripts.plan(order := f"ask for {order}", job, say("Done."))
    chat = agent.start(order, **fields)
    request = Request(chat, order, chat.wait_for("approval.requested"))

    refused = office.decide("rita", request)

    assert error_of(refused) == FORBIDDEN and "a token that you made" in refused.text
    ok(office.decide("bob", request, "deny"))
    chat.wait_for("turn.completed")


def test_whoever_answered_a_question_in_the_turn_does_not_decide_its_call(office):
    order = uuid4().hex
    steps = call("ask", question="How much?"), call("refund", order=order, cents=900), say("Done.")
    chat = office.scripts.start(office.customer("maria"), order, *steps)
    path = f"/till/v1{chat.path}/questions/{chat.wait_for('question.requested')['callId']}"
    rita = log_in_as(office.site, "rita")
    [csrf] = [value for name, value in rita.cookies.items() if name.endswith("_csrf")]
    ok(rita.post(path, json={"answer": "900"}, headers={"X-CSRFToken": csrf}))
    request = Request(chat, order, chat.wait_for("approval.requested"))
    assert error_of(office.decide("rita", request)) == FORBIDDEN
    ok(office.decide("bob", request))
    assert office.ran_with(request) == [900]


def test_a_group_that_does_not_exist_is_a_problem_and_its_call_waits(office):
    request = office.ask("write_off")
    [warning] = ok(office.api("rita").get("/info"))["warnings"]
    assert "The group auditors does not exist" in warning
    assert error_of(office.decide("alice", request)) == FORBIDDEN
    office.tokens["auditor"] = office.site.run_python(
        "from django.contrib.auth.models import Group\n"
        "from agentserve.access.tokens import create_token\n"
        "print(create_token('a', ['approve'], groups=[Group.objects.create(name='auditors')])[1])"
    )
    assert ok(office.api("rita").get("/info"))["warnings"] == []
    ok(office.decide("auditor", request))
    assert office.ran_with(request) == [900]


def test_only_the_user_confirms_and_is_shown_the_input(office):
    request = office.ask("donate", office.customer("maria"))
    shown = {"input": {"order": request.order, "cents": 900}, "summary": "Give 900 cents."}
    shown["policy"] = {"editable": ["cents"], "by": "user", "wait": True}
    [listed] = request.chat.get("/approvals")["approvals"]
    assert shown.items() <= request.asked.items() and shown.items() <= listed.items()
    assert "description" not in request.asked | listed

    assert error_of(office.decide("alice", request)) == FORBIDDEN
    assert request.call_id not in office.listed("alice")
    path = f"{request.chat.path}/approvals/{request.call_id}"
    assert office.customer("eve").post(path, json={"decision": "approve"}).status_code == 404
    ok(request.chat.decide(request.call_id, "approve", input={"cents": 50}))
    assert office.ran_with(request) == [50]


def test_a_user_confirms_a_peers_call_and_the_peers_own_customer_of_that_id_does_not(office):
    order = uuid4().hex
    office.scripts.plan(order, call("donate", order=order, cents=900), say("Given."))
    steps = call("till__send_message", message=order), say("Done.")
    request = started(office, office.customer("maria", "front"), *steps)
    assert request.asked["input"]["cents"] == 900
    assert request.call_id not in office.customer("maria").get("/approvals").text
    ok(request.chat.decide(request.call_id, "approve"))
    request.order = order
    assert office.ran_with(request) == [900]


def test_a_subagents_call_follows_its_policy_from_the_session_above(office):
    order = uuid4().hex
    office.scripts.plan(order, call("payout", order=order, cents=900), say("Paid."))
    steps = call("task", subagent="clerk", prompt=order), say("Done.")
    request = started(office, office.api("rita"), *steps)
    assert error_of(office.decide("rita", request)) == FORBIDDEN
    ok(office.decide("alice", request, input={"cents": 500}))
    events = request.chat.settle()
    assert data(events, "approval.updated")[0]["input"]["cents"] == 500
    assert events[-1]["data"] == {"reason": "approval"}
    ok(office.decide("bob", request, revision=1))
    request.chat.wait_for("turn.completed")
    assert office.scripts.told(order)[0].endswith("\n500")


@pytest.mark.parametrize("slug", ["till", "front"], ids=["python", "toml"])
def test_a_built_in_tool_takes_a_policy(office, slug):
    steps = [call("edit", path=path, new_text="Hi") for path in ("notes.txt", "prices.txt")]
    request = started(office, office.api("rita", slug), *steps, say("Done."))
    assert request.asked["summary"].endswith("changes prices.txt.")
    assert request.call_id in office.listed("alice", slug, tool="edit", group="finance")
    for nothing in ({"tool": "refund"}, {"group": "fin"}, {"olderThan": 3600}):
        assert request.call_id not in office.listed("alice", slug, **nothing)
    ok(office.decide("alice", request, slug=slug))
    request.chat.wait_for("turn.completed")
    assert [each["status"] for each in data(request.chat.events(), "action.result")] == [
        "completed"
    ] * 2
