"""Groups, counts, edits and confirmations in Slack, and cards in a channel of the approvers."""

import pytest

from agentserve.testing import call, say
from tests.channels_app.slack.agents import chat_of
from tests.channels_app.slack.web_api import ALERTS, ANN, BOB, BOT, CYD, FOREIGN, Message
from tests.console.admin.staff import PASSWORD, log_in_as, words
from tests.servers import data, error_of, eventually, ok

DEE = "UDEE0001"
TARGETS = "/admin/notifications/target/"
STAFF = f"""
from django.contrib.auth.models import Group, User
User.objects.create_superuser("chief", password={PASSWORD!r})
User.objects.create(username="vic")
finance = Group.objects.create(name="finance")
for name in ("ann", "bob", "dee"):
    user = User.objects.create(username=name, is_staff=True)
    user.groups.set([Group.objects.get(name="approver"), *[finance] * (name != "dee")])
"""
LINK = f"""
from django.contrib.auth.models import User
from agentserve.access.models import SlackAccount
for name, member in dict(ann={ANN!r}, bob={BOB!r}, dee={DEE!r}).items():
    SlackAccount.objects.create(user=User.objects.get(username=name), member_id=member)
"""
UNLINK = """
from agentserve.access.models import SlackAccount
from channels_app.notifications.models import Target
SlackAccount.objects.all().delete()
Target.objects.all().delete()
"""


@pytest.fixture(scope="module")
def root_admin(slack_site):
    slack_site.run_python(STAFF)
    return log_in_as(slack_site, "chief")


@pytest.fixture(autouse=True)
def linked(slack_site, root_admin):
    """Ann and Bob are in finance, and Dee is not. Cyd is in `approvers` and has no account."""
    slack_site.run_python(LINK)
    yield
    slack_site.run_python(UNLINK)


def told(slack, card, label, user):
    """Press a button, and return the note that only this member sees."""
    before = len(slack.api.whispers)
    slack.press(card, label, user=user)
    [note] = eventually(lambda: slack.api.whispers[before:])
    assert (note.user, note.thread_ts) == (user, card.thread_ts)
    return note.text


def text_of(view):
    return Message("", "", "", "", blocks=[b for b in view["blocks"] if b["type"] != "input"]).shown


def ran(slack_site, order):
    return [(entry["cents"], entry["unit"]) for entry in slack_site.ledger(order)]


def test_a_groups_request_is_shown_only_to_a_member_who_edits_it_in_a_dialog(
    slack_site, slack, model
):
    model.add(call("pay", order="G-1", cents=900), say("Paid."))
    root = slack.mention("Settle my order")
    [card] = slack.await_cards(root)
    assert card.shown == "The agent has asked finance for an approval."
    assert "You asked for this call" in told(slack, card, "Review", ANN)
    assert "Only a member of the group finance" in told(slack, card, "Review", DEE)
    assert "not linked" in told(slack, card, "Review", CYD)

    view = slack.open_dialog(card, "Review", BOB)
    for part in ("Pay 900", "Send money", "Cents: 900", "Settle my order", "It expires on"):
        assert part in text_of(view)
    assert "whole number" in slack.submit(view, BOB, Cents="5,00", Decision="Approve")["Cents"]
    assert "greater than 0" in slack.submit(view, BOB, Cents="-5", Decision="Approve")["Decision"]
    assert ran(slack_site, "G-1") == []

    edits = {"Cents": "500", "Unit": "USD", "Decision": "Approve", "Reason": "Half was used"}
    assert slack.submit(view, BOB, **edits) == {}
    slack.await_reply(root, "Paid.")
    assert ran(slack_site, "G-1") == [(500, "USD")]
    assert card.shown.endswith("Approved") and not card.buttons
    [decided] = data(chat_of(slack_site, root).events(), "approval.resolved")
    assert (decided["by"], decided["reason"]) == ("user:bob", "Half was used")


def test_two_people_must_approve_the_same_input(slack_site, slack, model):
    model.add(call("wire", order="W-1", cents=900), say("Wired."))
    root = slack.mention("Wire it")
    [card] = slack.await_cards(root)
    first = card.buttons["Approve"]
    slack.press(card, "Approve", user=BOB)
    eventually(lambda: "1 of 2 approvals: user:bob" in card.shown)
    assert "You have approved" in told(slack, card, "Approve", BOB)
    assert "not linked" in told(slack, card, "Approve", CYD)

    view = slack.open_dialog(card, "Edit", DEE)
    assert slack.submit(view, DEE, Cents="500", Decision="Approve") == {}
    eventually(lambda: "Cents: 500 (changed from 900)" in card.shown)
    assert "1 of 2 approvals: user:dee" in card.shown
    slack.press(card, "", user=BOB, button=first)
    eventually(lambda: "has changed the input" in slack.whispered(root)[-1][1])
    assert ran(slack_site, "W-1") == []

    slack.press(card, "Approve", user=BOB)
    slack.await_reply(root, "Wired.")
    assert ran(slack_site, "W-1") == [(500, "EUR")]


def test_a_card_that_holds_up_no_turn_wakes_its_thread(slack_site, slack, model):
    model.add(call("credit", order="L-1", cents=900), say("I have asked."), say("Credited."))
    root = slack.mention("Credit me")
    slack.await_reply(root, "I have asked.")
    view = slack.open_dialog(slack.replies(root)[0], "Review", BOB)
    assert slack.submit(view, BOB, Decision="Approve") == {}
    slack.await_reply(root, "I have asked.", "Credited.")
    assert ran(slack_site, "L-1") == [(900, "EUR")]


def test_only_the_member_who_asked_confirms(slack_site, slack, model):
    model.add(call("tip", order="T-1", cents=200), say("Tipped."))
    root = slack.mention("Leave a tip")
    [card] = slack.await_cards(root)
    for other in (CYD, BOB):
        assert "Only the person who asked" in told(slack, card, "Confirm", other)
    slack.press(card, "Confirm", user=ANN)
    slack.await_reply(root, "Tipped.")
    assert ran(slack_site, "T-1") == [(200, "EUR")]


def test_who_asked_in_slack_cannot_approve_with_a_token_of_their_account(slack_site, slack, model):
    model.add(call("pay", order="R-1", cents=900))
    root = slack.mention("Pay me")
    slack.await_cards(root)
    token = slack_site.run_python(
        "from django.contrib.auth.models import Group\n"
        "from agentserve.access.tokens import create_token\n"
        "token, value = create_token('own', ['approve'], '', None, 'user:ann')\n"
        "token.groups.set(Group.objects.filter(name='finance'))\n"
        "print(value)"
    )
    own, chat = slack_site.agent("desk", token), chat_of(slack_site, root)
    [pending] = ok(own.get("/approvals"))["approvals"]
    answer = own.post(f"{chat.path}/approvals/{pending['callId']}", json={"decision": "approve"})
    assert error_of(answer) == (403, "forbidden") and "You asked" in answer.text
    chat.post("/stop")
    slack.await_reply(root, "Stopped.")


def test_a_groups_channel_gets_one_card_a_reminder_and_the_outcome(
    slack_site, slack, model, root_admin
):
    group = slack_site.run_python(
        "from django.contrib.auth.models import Group; print(Group.objects.get(name='finance').pk)"
    )
    form = {"name": "Finance", "kind": "slack", "agent": "desk", "group": group, "enabled": "on"}
    assert "Name one of the agent's Slack apps" in words(
        root_admin.submit(f"{TARGETS}add/", address=ALERTS, **form)
    )
    page = root_admin.submit(f"{TARGETS}add/", address=FOREIGN, via="slack", **form).url.path
    assert "/invite" in words(root_admin.submit(page.replace("change/", "test/")))
    root_admin.submit(page, address=ALERTS, via="slack", **form)
    assert "Posted a test" in words(root_admin.submit(page.replace("change/", "test/")))

    def posted():
        found = [m for m in slack.api.messages if (m.channel, m.user) == (ALERTS, BOT)]
        return [m for m in found if "notice:" in str(m.metadata)]

    slack.fail("chat.postMessage", "lost")
    model.add(call("pay", order="N-1", cents=900), say("Paid."))
    chat = slack_site.agent("desk").start("Pay for N-1")
    eventually(lambda: slack.calls.count("chat.update") and posted())
    [card] = posted()
    assert "Cents: 900" in card.shown and "User: Pay for N-1" in card.shown
    assert "Only a member" in told(slack, card, "Approve", DEE)

    slack_site.run_python(
        "from channels_app.models import Delivery\n"
        "from tests.servers import eventually\n"
        "eventually(Delivery.objects.filter(name='approval.requested', kind='notification',"
        " status='done').exists)\n"
        "from django.utils import timezone\n"
        "Delivery.objects.filter(name='approval.reminder').update(due_at=timezone.now())"
    )
    eventually(lambda: "expires soon" in slack.shown(card)[0] if slack.shown(card) else False)
    slack.press(card, "Approve", user=BOB)
    chat.wait_for("turn.completed")
    eventually(lambda: "Approved by user:bob" in card.shown)
    assert len(posted()) == 2 and ran(slack_site, "N-1") == [(900, "EUR")]


def test_an_administrator_links_a_member_on_the_users_page(slack_site, root_admin):
    pk = slack_site.run_python(
        "from django.contrib.auth.models import User; print(User.objects.get(username='vic').pk)"
    )
    page = f"/admin/auth/user/{pk}/change/"
    prefix = "slack_accounts"
    form = {"username": "vic", "is_active": "on", "is_staff": "on"}
    form |= {"date_joined_0": "2020-01-01", "date_joined_1": "00:00"}
    form |= {f"{prefix}-TOTAL_FORMS": 1, f"{prefix}-INITIAL_FORMS": 0}

    def link(member):
        return words(root_admin.submit(page, **form, **{f"{prefix}-0-member_id": member}))

    assert "Give an ID such as" in link("@vic")
    assert "already exists" in link(ANN)
    link("UVIEW001")
    assert "UVIEW001" in root_admin.get(page).text
