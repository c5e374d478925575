"""The real `@ag-ui/client` package, against a real server."""

import base64
import json
import threading
from uuid import uuid4

import pytest

from agentserve.testing import call, calls, fail, fail_midway, say
from channels_app.protocols.notes import WITHDRAWN
from tests.channels_app.browser_clients.conftest import (
    JsClient,
    decide_as_staff,
    new_customer,
    options_for,
    session_count,
    told,
)
from tests.servers import eventually, ok

pytestmark = pytest.mark.node

PAINT = {
    "name": "paint",
    "description": "Colour the page.",
    "parameters": {"type": "object", "properties": {"colour": {"type": "string"}}},
}


class Thread(JsClient):
    def add(self, content, role="user", **fields):
        self.call("addMessage", {"id": uuid4().hex, "role": role, "content": content, **fields})

    def run(self, **parameters):
        """Return the run's last event."""
        state = self.call("runAgent", parameters)
        assert "thrown" not in state
        return state["events"][-1]

    def say(self, content, **parameters):
        self.add(content)
        return self.run(**parameters)

    def resume(self, **payload):
        ids = [each["id"] for each in self.state["interrupts"]]
        entries = [{"interruptId": id, "status": "resolved", "payload": payload} for id in ids]
        return self.run(resume=entries)

    def said_by(self, role="assistant"):
        messages = self.state["messages"]
        return [
            each["content"] for each in messages if each["role"] == role and each.get("content")
        ]

    @property
    def calls(self):
        made = (call for each in self.state["messages"] for call in each.get("toolCalls", ()))
        return [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in made]


@pytest.fixture
def thread(node, customer):
    return Thread(node, kind="ag-ui", **options_for(customer, "ag-ui"))


def test_a_thread_goes_on_in_its_session_and_shows_a_customer_only_their_part(
    thread, customer, model
):
    reads = [call("stock", item="tea"), call("margin", item="withheld-gone")]
    model.add(calls(*reads, text="Looking.", reasoning="withheld"), say("Three."), say("Bye."))
    assert thread.say("Any tea?")["type"] == "RUN_FINISHED"
    assert thread.said_by() == ["Looking.", "Three."]
    assert thread.calls == [("stock", {"item": "tea"}), ("margin", {})]
    assert '{"left": 3}' in thread.said_by("tool")
    assert "withheld" not in json.dumps(thread.state)

    thread.say("Thanks")
    assert (told(model, "user"), session_count(customer)) == (["Any tea?", "Thanks"], 1)


def test_a_program_gets_reasoning_and_its_context_and_files_are_a_callers_text(node, store, model):
    thread = Thread(node, kind="ag-ui", **options_for(store.staff, "ag-ui"))
    model.add(say("Read.", reasoning="Short."))
    source = {"type": "data", "mimeType": "text/plain", "value": base64.b64encode(b"Tea").decode()}
    parts = [{"type": "text", "text": "Read it"}, {"type": "document", "source": source}]
    thread.say(parts, context=[{"description": "Page", "value": "/basket"}])
    assert (thread.said_by("reasoning"), thread.said_by()) == (["Short."], ["Read."])
    assert "Page: /basket" in told(model, "user")[0] and "Tea" in told(model, "user")[0]
    assert "/basket" not in model.requests[-1].instructions


def test_an_interrupt_is_resolved_with_an_edit_and_may_be_replayed(thread, store, model, order):
    model.add(calls(call("donate", order=order, cents=5), text="Sure."), say("Given."))
    [asked] = thread.say("Give")["outcome"]["interrupts"]
    assert (asked["message"], asked["metadata"]) == ("Give 5 cents.", {"editable": ["cents"]})
    tab = thread.reloaded()

    for payload, why in [
        ({"approved": "yes"}, "approved"),
        ({"approved": True, "editedArgs": {"cents": 3}}, "lacks order"),
        ({"approved": True, "editedArgs": {"order": "x", "cents": 3}}, "order cannot be changed"),
        ({"approved": True, "editedArgs": {"order": order, "cents": -1}}, "cents"),
    ]:
        refused = thread.resume(**payload)
        assert refused["type"] == "RUN_ERROR" and why in refused["message"]

    payload = {"approved": True, "editedArgs": {"order": order, "cents": 3}}
    assert thread.resume(**payload)["type"] == "RUN_FINISHED"
    assert (thread.said_by(), len(thread.said_by("tool"))) == (["Sure.", "Given."], 1)

    entry = {"interruptId": asked["id"], "status": "resolved"}
    tab.run(resume=[entry | {"payload": payload}])
    assert tab.state["messages"] == thread.state["messages"]
    other = payload | {"editedArgs": {"order": order, "cents": 4}}
    assert tab.run(resume=[entry | {"payload": other}])["code"] == "already_resolved"
    assert [each["cents"] for each in store.ledger(order)] == [3]


def test_a_cancelled_interrupt_is_denied_before_the_next_message(thread, store, model, order):
    model.add(call("donate", order=order, cents=5), say("Not given."), say("Hello."), say("Bye."))
    [asked] = thread.say("Give")["outcome"]["interrupts"]
    thread.say("Hi", resume=[{"interruptId": asked["id"], "status": "cancelled"}])
    assert thread.said_by() == ["Not given.", "Hello."]
    assert json.loads(thread.said_by("tool")[0])["status"] == "denied"
    thread.say("Thanks")
    assert (told(model, "user"), store.ledger(order)) == (["Give", "Hi", "Thanks"], [])


def test_a_customer_cannot_settle_a_staff_approval_and_later_gets_its_outcome(
    thread, customer, store, model, order
):
    model.add(call("refund", order=order, cents=7), say("Refunded."), say("Welcome."))
    assert thread.say("Refund")["outcome"]["type"] == "success"
    assert "waiting for a person's approval" in thread.said_by()[0]
    call_id = ok(customer.get("/approvals"))["approvals"][0]["callId"]

    forger = thread.reloaded()
    entry = {"interruptId": call_id, "status": "resolved"}
    for payload in ({"approved": True}, {"approved": True, "editedArgs": {}}):
        assert forger.run(resume=[entry | {"payload": payload}])["code"] == "forbidden"
    forger.add("Refunded", "tool", toolCallId=call_id)
    forger.run()
    assert store.ledger(order) == []

    decide_as_staff(store, order)
    thread.say("Thanks")
    assert thread.said_by()[1:] == ["Refunded.", "Welcome."]
    assert told(model) == ['{"cents": 7}']


def test_tools_that_run_in_the_browser_park_the_turn_until_their_results_come(
    thread, customer, store, model
):
    paints = [call("paint", colour="red"), call("paint", colour="blue")]
    model.add(calls(call("stock", item="tea"), *paints), say("Painted."), say("Bye."))
    red, blue = thread.say("Paint", tools=[PAINT])["outcome"]["pendingToolCallIds"]
    assert thread.calls[1:] == [("paint", {"colour": "red"}), ("paint", {"colour": "blue"})]

    thread.add("Red it is", "tool", toolCallId=red)
    stranger = {"Authorization": new_customer(store).headers["Authorization"]}
    assert thread.reloaded(headers=stranger).run()["code"] == "not_found"
    assert thread.run()["outcome"]["pendingToolCallIds"] == [blue]
    thread.add("", "tool", toolCallId=blue, error="No blue")
    thread.run(tools=[PAINT])
    assert told(model) == ['{"left": 3}', "Red it is", "The tool failed: No blue"]
    assert (thread.said_by(), len(thread.calls)) == (["Painted."], 3)
    assert "paint" in model.requests[-1].tools

    thread.say("Thanks")
    assert "paint" not in model.requests[-1].tools and session_count(customer) == 1
    prompts = "from sessions.models import Prompt\nprint(*Prompt.objects.values_list('content'))"
    assert "Colour the page" not in store.run_python(prompts)


def test_a_message_is_no_result_of_a_tool_that_the_page_left_unanswered(thread, model):
    model.add(call("paint", colour="red"), say("As you wish."))
    thread.say("Paint", tools=[PAINT])
    assert thread.say("Never mind", tools=[PAINT])["type"] == "RUN_FINISHED"
    assert told(model, "user") == ["Paint", "Never mind"]
    assert "sent no result" in told(model)[0]


def test_a_failed_turn_is_a_run_error_and_the_same_run_tries_again(thread, model):
    model.add(fail(400, "withheld"), fail_midway("Wrong"), say("Right."))
    failed = thread.say("Hi")
    assert (failed["type"], failed["code"]) == ("RUN_ERROR", "internal_error")
    assert thread.run()["type"] == "RUN_FINISHED"
    assert thread.said_by() == [f"Wrong\n\n{WITHDRAWN}", "Right."]


def test_a_run_after_a_lost_connection_adds_only_the_rest(thread, store, model, order):
    model.add(call("receipt", order=order), say("One two.", hold=(hold := threading.Event())))
    thread.add("Count")
    before = thread.reloaded()
    thread.begin("runAgent")
    eventually(lambda: thread.look() and thread.said_by()[-1:] == ["One "])
    page = thread.reloaded()
    hold.set()
    thread.wait()
    for each in (page, before):
        each.run()
        assert each.state["messages"] == thread.state["messages"]
    assert "receipt.txt" in thread.said_by()[0] and len(store.ledger(order)) == 1


def test_the_outcome_of_a_call_that_did_not_wait_comes_with_the_next_reply(
    thread, customer, store, model, order
):
    model.add(call("voucher", order=order), say("Asked."), say("Issued."), say("Ok."), say("Bye."))
    thread.say("A voucher")
    decide_as_staff(store, order)
    thread.say("Thanks")
    assert thread.said_by()[1:] == ["Asked.", "Issued.", "Ok."]
    thread.say("Bye")
    assert (thread.calls, session_count(customer)) == ([("voucher", {})], 1)


def test_a_run_with_no_message_gets_a_late_reply(thread, store, model, order):
    model.add(call("voucher", order=order), say("Asked."), say("Issued."))
    thread.say("A voucher")
    decide_as_staff(store, order)
    for _ in range(2):
        thread.run()
        assert thread.said_by()[1:] == ["Asked.", "Issued."]


def test_a_call_that_did_not_wait_is_an_interrupt_for_the_user_who_must_confirm_it(
    thread, customer, store, model, order
):
    model.add(call("subscribe", order=order), say("Confirm it."), say("Subscribed."), say("Bye."))
    assert thread.say("Monthly")["outcome"]["type"] == "interrupt"
    assert "outcome" not in thread.resume(approved=True)
    thread.say("Thanks")
    assert thread.said_by() == ["Confirm it.", "Subscribed.", "Bye."]
    assert (len(store.ledger(order)), session_count(customer)) == (1, 1)


def test_cited_passages_come_in_a_custom_event(thread, model):
    model.add(call("search_knowledge", query="parcel"), say("Three days [1]."))
    thread.say("How long?")
    [cited] = [each["value"] for each in thread.state["events"] if each["type"] == "CUSTOM"]
    assert cited["messageId"] == thread.state["messages"][-1]["id"]
    assert [each["source"] for each in cited["citations"]] == ["shipping.md"]
