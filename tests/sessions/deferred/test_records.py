"""What end users, erasure, a restore and the playground make of a call with `wait=False`."""

from agentserve.testing import call, calls, say
from tests.cli.shell import agentserve
from tests.end_users.conftest import new_id
from tests.end_users.erasure.conftest import assert_gone
from tests.servers import Chat, data, error_of, ok
from tests.sessions.deferred.steps import PENDING, heard, refund, requested
from tests.sessions.scripted_agents import replies, settled, statuses


def test_a_customer_past_their_rate_is_told_the_outcome_and_not_the_reason(
    office_site, office, scripts, name
):
    token = office_site.create_token("backend", "chat", "users")
    customer = office_site.agent("office", token, **{"X-Agent-User": "ann"})
    chat = scripts.start(customer, name, refund("withheld"), PENDING, say("Sorry."))
    [asked] = data(chat.settle(), "approval.requested")
    assert asked["policy"] == {"wait": False}
    assert chat.post(continuationToken=chat.token, message="More").status_code == 429
    ok(Chat(office, chat.accepted).decide(asked["callId"], "deny", reason="withheld"))
    events = chat.settle()
    assert (statuses(events), replies(events)[-1]) == (["denied"], "Sorry.")
    assert len(data(events, "message.received")) == 1 and "withheld" not in str(events)


def test_erasing_a_guest_takes_their_request_and_leaves_the_hosts(
    office_site, office, scripts, name
):
    def speak(sender, text):
        body = {"text": text, "key": name, "state": {"room": f"{name} room"}}
        sent = office.post("/channels/room/say", json=body, headers={"X-Name": f"person:{sender}"})
        return Chat(office, ok(office.get(f"/session/{sent.headers['X-Agent-Sessions']}")))

    guest, marker = new_id(), new_id()
    scripts.plan(name, refund(name), PENDING, refund(marker), PENDING, say("Paid."))
    call_id = requested(speak("host", name))
    requested(chat := speak(guest, "Me too"))
    backend = office_site.agent("office", office_site.create_token("eraser", "chat", "users"))
    assert ok(backend.delete(f"/users/{guest}"))["finished"]
    assert_gone(office_site, marker)
    assert [each["callId"] for each in chat.get("/approvals")["approvals"]] == [call_id]
    ok(chat.decide(call_id, "approve"))
    assert replies(chat.settle())[-1] == "Paid." and len(office_site.ledger(name)) == 1


def test_after_a_restore_a_request_cannot_be_approved_again(
    office_site, office, scripts, name, tmp_path
):
    def command(*arguments):
        agentserve(*arguments, "--state-root", office_site.state_root, env=office_site.env)

    chat = scripts.start(office, name, refund(name), PENDING, say("Paid."), say("I will check."))
    call_id = requested(chat)
    command("backup", tmp_path / "backup.tar.gz")
    ok(chat.decide(call_id, "approve"))
    settled(chat)
    office_site.kill()
    command("restore", tmp_path / "backup.tar.gz", "--force")
    office_site.start()
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")
    assert statuses(settled(chat.send("Was it paid?"))) == ["unknown"]
    assert "may or may not have run" in heard(scripts, name)[-2]


def test_the_playground_shows_the_card_in_a_long_chat_and_then_the_woken_turn(
    office_site, office, scripts, name
):
    def page():
        url = f"{office_site.url}/office/playground"
        return office.get(url, params={"sessionId": chat.id}).text

    reads = calls(*(call("read", path=f"file-{n}") for n in range(130)))
    chat = scripts.start(office, name, refund(name), PENDING, reads, say("None."), say("Paid 500."))
    call_id = requested(chat)
    settled(chat.send("Read them all"))
    assert 'aria-label="Approval of refund"' in page()

    ok(chat.decide(call_id, "approve", input={"cents": 500}))
    settled(chat)
    woken = page().partition("The call of refund was approved.")[2]
    assert "cents: 500" in woken and "Paid 500." in woken and 'class="bubble"' not in woken
    assert "Approval of refund" not in page()
