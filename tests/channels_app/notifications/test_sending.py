"""Who is told of a request by email and by webhook, and how often."""

import base64
import hmac
import json
import re

import pytest

from agentserve.testing import call, say
from tests.console.admin.staff import log_in_as, words
from tests.mail_server import SENDER, link_in
from tests.servers import eventually, ok

TARGETS = "/admin/notifications/target/"
FAY, GUS, OLGA = (f"{name}@shop.example" for name in ("fay", "gus", "olga"))
ROWS = """
import json
from channels_app.models import Delivery
from django.utils import timezone
rows = Delivery.objects.filter(kind="notification")
"""


def add(bank, kind, **fields):
    return bank.root.submit(f"{TARGETS}add/", name=kind, kind=kind, enabled="on", **fields)


def ask(bank, model, tool, order="A-1", **headers):
    model.add(call(tool, order=order, cents=900))
    chat = bank.agent("bank", **headers).start("My secret is plums")
    chat.call_id = chat.wait_for("approval.requested")["callId"]
    return chat


def decide(bank, name, chat, decision="approve", **fields):
    token = bank.run_python(
        "from django.contrib.auth.models import Group\n"
        "from agentserve.access.tokens import create_token\n"
        f"token, value = create_token('own', ['approve'], '', None, 'user:{name}')\n"
        "token.groups.set(Group.objects.filter(name='finance'))\n"
        "print(value)"
    )
    body = {"decision": decision, **fields}
    ok(bank.agent("bank", token).post(f"{chat.path}/approvals/{chat.call_id}", json=body))


def sent(bank):
    """Wait until only reminders are to come, and return each delivery's name and status."""
    busy = "rows.filter(status__in=Delivery.OPEN).exclude(name='approval.reminder', attempts=0,"
    busy += " due_at__gt=timezone.now())"
    eventually(lambda: bank.run_python(f"{ROWS}print({busy}.count())") == "0")
    listed = bank.run_python(f"{ROWS}print(json.dumps(list(rows.values_list('name', 'status'))))")
    return [tuple(row) for row in json.loads(listed)]


def let_reminders_fall_due(bank):
    bank.run_python(f"{ROWS}rows.filter(status='waiting').update(due_at=timezone.now())")


def subjects(smtp):
    return sorted((each["X-RcptTo"], each["Subject"].partition(":")[0]) for each in smtp.messages)


def test_each_person_who_may_decide_gets_one_mail_that_leads_to_the_card(bank, smtp, model):
    add(bank, "email")
    add(bank, "email", group=bank.finance)
    add(bank, "email", address="everyone@shop.example")
    chat = ask(bank, model, "pay", order="<b>A</b>\nhttp://evil.example")
    sent(bank)
    assert subjects(smtp) == [(FAY, "Approval needed"), (GUS, "Approval needed")]
    mail = smtp.wait_for(FAY)
    text, page = (mail.get_body(kind).get_content() for kind in ("plain", "html"))
    assert (mail["From"], mail["Subject"]) == (SENDER, "Approval needed: pay (bank)")
    assert "Pay 900 for" in text and "Cents: 900" in text and "It expires on" in text
    assert "<b>" not in page and "\nhttp://evil" not in text and "plums" not in text + page
    assert re.fullmatch(rf"{bank.url}/admin/approvals/\d+/", link_in(mail))
    chat.post("/stop")


def test_a_request_with_no_group_reaches_every_approver_and_a_shared_address(bank, smtp, model):
    add(bank, "email")
    add(bank, "email", address="everyone@shop.example")
    add(bank, "email", address="finance@shop.example", group=bank.finance)
    chat = ask(bank, model, "refund")
    sent(bank)
    assert [to for to, _ in subjects(smtp)] == ["everyone@shop.example", FAY, GUS, OLGA]
    chat.post("/stop")


@pytest.mark.parametrize(("tool", "headers"), [("tip", {}), ("pay", {"X-Agent-Eval": "dry"})])
def test_nobody_is_told_of_a_users_confirmation_or_of_an_eval(bank, model, tool, headers):
    add(bank, "email")
    ask(bank, model, tool, **headers).post("/stop")
    assert sent(bank) == []


def test_only_those_who_have_yet_to_approve_hear_of_an_edit_and_are_reminded(bank, smtp, model):
    add(bank, "email")
    chat = ask(bank, model, "wire")
    sent(bank)
    ahead = bank.run_python(
        f"{ROWS}row = rows.get(name='approval.reminder')\n"
        "print(round((row.due_at - row.created_at).total_seconds() / 3600, 1))"
    )
    assert ahead == "3.0"
    smtp.messages.clear()
    decide(bank, "fay", chat, input={"cents": 500})
    sent(bank)
    let_reminders_fall_due(bank)
    sent(bank)
    assert subjects(smtp) == [(GUS, "Changed"), (GUS, "Expires soon")]
    assert "500 (changed from 900)" in smtp.wait_for(GUS).get_body("plain").get_content()
    chat.post("/stop")


def test_a_settled_request_has_no_reminder(bank, model):
    add(bank, "email")
    chat = ask(bank, model, "pay")
    model.add(say("Not paid."))
    decide(bank, "fay", chat, "deny")
    chat.settle()
    assert ("approval.reminder", "skipped") in sent(bank)


def test_mail_outlasts_a_crash_and_one_bad_address_holds_up_no_other(bank, smtp, model):
    add(bank, "email")
    smtp.refusals |= {FAY: ["451 Try later"] * 100, OLGA: ["550 No such user"]}
    chat = ask(bank, model, "refund")
    ended = f"{ROWS}print(rows.filter(status__in=['done', 'failed']).count())"
    eventually(lambda: bank.run_python(ended) == "3")
    bank.kill()
    smtp.refusals.clear()
    bank.start()
    assert ("approval.requested", "failed") in sent(bank)
    assert [to for to, _ in subjects(smtp)] == [FAY, GUS]
    assert "550: No such user" in bank.root.read("/admin/channels_app/delivery/")
    chat.post("/stop")


def test_a_webhook_is_signed_retried_under_one_id_and_told_the_outcome(bank, receiver, model):
    page = add(bank, "webhook", address=f"{receiver.url}/finance", group=bank.finance)
    [secret] = re.findall(r"whsec_(\S+)", words(page))
    add(bank, "webhook", address=f"{receiver.url}/everyone")
    receiver.statuses.append(503)
    chat = ask(bank, model, "pay")
    model.add(say("Paid."))
    decide(bank, "gus", chat)
    chat.settle()
    sent(bank)

    refused, taken, outcome = receiver.requests
    assert {each.path for each in receiver.requests} == {"/finance"}
    assert (taken.type, outcome.type) == ("approval.requested", "approval.resolved")
    assert refused.headers["webhook-id"] == taken.headers["webhook-id"]
    assert outcome.headers["webhook-id"] != taken.headers["webhook-id"]
    assert (taken.data["callId"], taken.data["input"]["cents"]) == (chat.call_id, 900)
    assert outcome.data["decision"] == "approve"
    for each in receiver.requests:
        signed = f"{each.headers['webhook-id']}.{each.headers['webhook-timestamp']}.".encode()
        digest = hmac.digest(base64.b64decode(secret), signed + each.body, "sha256")
        assert each.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


def test_the_test_button_says_how_it_went(bank, smtp, receiver):
    def press(page):
        [button] = re.findall(r'hx-post="([^"]+/test/)"', page.text)
        return words(bank.root.submit(button))

    personal = add(bank, "email")
    assert "have no email address: approver, deployer, operator, root" in words(personal)
    assert "your account has no email address" in press(personal)
    shared = add(bank, "email", address=FAY)
    assert press(shared) == f"The mail server accepted a test email for {FAY}."
    smtp.refusals[FAY] = ["550 <b>Unknown</b>"]
    assert press(shared) == "The mail server answered 550: <b>Unknown</b>"

    shown = add(bank, "webhook", address=f"{receiver.url}/key-in-path")
    page = bank.root.get(re.findall(r'href="([^"]+/change/)">Done', shown.text)[0])
    assert "whsec_" not in page.text
    receiver.statuses.append(301)
    assert press(page).startswith("The webhook answered 301.")
    assert press(page) == "The webhook took the test."


@pytest.mark.parametrize(
    ("kind", "address", "problem"),
    [
        ("email", "finance", "Enter a valid email address"),
        ("slack", "#finance", "Give the channel's ID"),
        ("slack", "C0123ABCD", "Choose an agent that answers in Slack"),
        ("webhook", "shop.example/hook", "Give a URL"),
        ("webhook", "", "Give a URL"),
    ],
)
def test_a_target_that_cannot_work_is_refused(bank, kind, address, problem):
    answer = add(bank, kind, address=address)
    assert answer.status_code == 400 and problem in words(answer)


def test_no_ready_made_group_can_direct_requests_elsewhere(bank):
    page = add(bank, "email").url.path
    deployer = log_in_as(bank, "deployer")
    for path in (f"{TARGETS}add/", page, page.replace("change/", "test/")):
        assert deployer.submit(path, name="x", kind="email").status_code == 403
    assert "Removed" in words(bank.root.submit(page.replace("change/", "remove/")))
