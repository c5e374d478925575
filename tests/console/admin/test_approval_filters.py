import csv
import io
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.utils import timezone

from agentserve.sdk.events import FileRef, MessageReceived
from sessions.models import Approval
from tests.console.admin.rows import add_approval, add_session
from tests.console.admin.staff import APPROVALS, INBOX, words


@pytest.fixture
def rows(admin_client):
    """The administrator is in finance, and not in payroll."""
    User.objects.get().groups.add(Group.objects.create(name="finance"))
    return {
        "old": add_approval("shop", timedelta(days=2), group_names="\nfinance\nauditors\n"),
        "new": add_approval("shop", tool_name="ship"),
        "bank": add_approval("bank", timedelta(hours=2)),
        "payroll": add_approval("people", tool_name="raise_pay", group_names="\npayroll\n"),
        "customer's": add_approval("shop", by="user", requester="customer:7"),
    }


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, ["old", "new", "bank"]),
        ({"agent": "shop"}, ["old", "new"]),
        ({"tool": "refund"}, ["old", "bank"]),
        ({"group": "auditors"}, ["old"]),
        ({"group": "payroll"}, []),
        ({"age": "1h"}, ["old", "bank"]),
        ({"age": "1h", "agent": "bank"}, ["bank"]),
        ({"age": "soon"}, []),
    ],
)
def test_the_inbox_and_its_updates_follow_the_filters(admin_client, rows, query, names):
    page = admin_client.get(INBOX, query).text
    changes = admin_client.get(f"{INBOX}changes/", query).json()

    for html in (page, "".join(changes["cards"])):
        assert re.findall(r'data-id="(\d+)"', html) == [str(rows[name].pk) for name in names]
    assert changes["count"] == len(names)


def test_no_page_tells_of_a_request_for_another_group(admin_client, rows):
    hidden = rows["payroll"]
    Approval.objects.filter(pk=hidden.pk).update(approvers=[{"by": "user:pat"}], count=2)
    export = {"action": "export_csv", "index": 0, "_selected_action": [hidden.pk, rows["new"].pk]}
    answers = [
        admin_client.get(INBOX),
        admin_client.get(f"{INBOX}changes/", {"open": hidden.pk}),
        admin_client.get(f"{INBOX}{hidden.pk}/", {"part": ""}),
        admin_client.get(f"{INBOX}session/{hidden.session_id}/"),
        admin_client.get(APPROVALS),
        admin_client.get(f"{APPROVALS}{hidden.pk}/change/"),
        admin_client.post(APPROVALS, export),
    ]

    assert [answer.status_code for answer in answers] == [200, 200, 403, 404, 200, 404, 200]
    assert not any(re.search("raise_pay|user:pat", answer.text) for answer in answers)


def test_a_card_names_a_group_that_does_not_exist(admin_client, rows):
    assert "The group auditors does not exist" in words(admin_client.get(INBOX))


def test_each_card_has_the_last_messages_around_its_own_request(admin_client):
    receipt = FileRef(id="f", name="receipt.pdf", media_type="application/pdf", size=1, url="/f")
    long = [MessageReceived(text=f"said-{n}") for n in range(30)]
    first, second = add_approval(), add_approval()
    first.session = add_session(events=[*long, MessageReceived(text="", attachments=[receipt])])
    second.session = add_session(events=[MessageReceived(text="<b>said-other")])
    for each in (first, second):
        each.created_at = timezone.now()
        each.save()
    first.session.events.filter(index=29).update(at=timezone.now() + timedelta(seconds=1))

    cards = admin_client.get(f"{INBOX}changes/").json()["cards"]

    said = [re.findall(r'dir="auto">(.*?)<', card) for card in cards]
    before = [f"said-{n}" for n in range(24, 29)]
    assert said == [[*before, "[Attached: receipt.pdf]", "said-29"], ["&lt;b&gt;said-other"]]
    assert [card.count("after the request") for card in cards] == [1, 0]


def test_the_history_is_searched_and_exported_with_both_versions_of_an_input(admin_client, rows):
    edited = {"input": '{"cents": 500}', "requested_input": '{"cents": 900}', "revision": 1}
    approvers = [{"by": "user:ann", "reason": None}, {"by": "user:bo", "reason": None}]
    Approval.objects.filter(pk=rows["old"].pk).update(
        decision="approve", requester="customer:ada", approvers=approvers, summary="=1+1", **edited
    )

    for query in ({"q": "900"}, {"q": "ada"}, {"q": "user:ann"}, {"status": "edited"}):
        assert list(admin_client.get(APPROVALS, query).context["cl"].result_list) == [rows["old"]]
    export = {"action": "export_csv", "index": 0, "select_across": 1, "_selected_action": 1}
    sheet = admin_client.post(f"{APPROVALS}?group=finance", export).content.decode("utf-8-sig")
    [line] = csv.DictReader(io.StringIO(sheet))
    assert (line["requested_input"], line["input"]) == ('{"cents": 900}', '{"cents": 500}')
    assert (line["group_names"], line["approvers"]) == ("finance\nauditors", "user:ann\nuser:bo")
    assert (line["requester"], line["summary"]) == ("customer:ada", "'=1+1")
    record = words(admin_client.get(f"{APPROVALS}{rows['old'].pk}/change/"))
    assert "Cents 500 Changed from 900" in record
