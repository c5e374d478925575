import json
import threading

import pytest

from agentserve.testing import call, calls, cut, fail, fail_midway, raw_call, say
from tests.servers import data, error_of, eventually, ok, types


def test_a_turn_calls_a_tool_and_answers_with_its_result(shop, model):
    model.add(call("lookup", order="A1"), say("It cost twelve.", reasoning="Divide by 100."))
    chat = shop.start("What did A1 cost?")
    events = chat.settle()

    assert types(events) == [
        "session.started",
        "message.received",
        "turn.started",
        "message.completed",
        "actions.requested",
        "action.started",
        "action.result",
        "message.completed",
        "turn.completed",
        "session.waiting",
    ]
    assert [event["index"] for event in events] == list(range(len(events)))
    assert "".join(d["delta"] for d in data(events, "message.appended")) == "It cost twelve."
    assert "".join(d["delta"] for d in data(events, "reasoning.appended")) == "Divide by 100."
    [completed] = data(events, "turn.completed")
    assert completed["result"] == "It cost twelve."
    assert (completed["usage"]["inputTokens"], completed["usage"]["outputTokens"]) == (20, 10)
    assert json.loads(model.requests[1].messages[-1]["text"]) == {"order": "A1", "cents": 1200}
    assert chat.accepted["playgroundUrl"].endswith(f"/shop/playground?sessionId={chat.id}")


def test_a_follow_up_carries_the_history_and_rotates_the_token(shop, model):
    model.add(say("Hello."), say("Again."))
    chat = shop.start("One")
    chat.settle()
    first_token = chat.token
    chat.send("Two").settle()

    assert [m["text"] for m in model.requests[1].messages] == ["One", "Hello.", "Two"]
    assert chat.token != first_token == chat.accepted["continuationToken"]
    assert chat.get()["continuationToken"] == chat.token
    assert error_of(chat.post(continuationToken=first_token, message="x")) == (409, "stale_token")
    malformed = chat.post(continuationToken="nonsense", message="x")
    assert error_of(malformed) == (400, "invalid_continuation_token")


def test_the_first_words_are_streamed_before_the_reply_ends(shop, model):
    hold = threading.Event()
    model.add(say("First and last", hold=hold))
    chat = shop.start("Go")
    assert chat.wait_for("message.appended")["delta"].strip() == "First"
    assert chat.get()["status"] == "running"
    hold.set()
    assert data(chat.settle(), "turn.completed")[0]["result"] == "First and last"


def test_a_follow_up_interrupts_by_default(shop, model):
    model.add(say("Half a reply", hold=threading.Event()), say("New."))
    chat = shop.start("Old")
    half = chat.wait_for("message.appended")
    events = chat.send("Never mind").settle()

    assert data(events, "message.discarded") == [{"messageId": half["messageId"]}]
    assert data(events, "turn.failed") == [{"code": "interrupted", "message": "turn interrupted"}]
    assert types(events).count("session.waiting") == 1
    assert [m["text"] for m in model.requests[1].messages] == ["Old", "Never mind"]


def test_queued_messages_run_in_order_after_the_running_turn(site, shop, model):
    model.add(call("slow_read", gate="queued"), say("1"), say("2"), say("3"))
    chat = shop.start("One")
    chat.wait_for("action.started")
    chat.send("Two", whenBusy="queue").send("Three", whenBusy="queue")
    assert chat.get()["queued"] == 2
    site.open_gate("queued")
    events = chat.settle()

    assert [d["result"] for d in data(events, "turn.completed")] == ["1", "2", "3"]
    texts = [m["text"] for m in model.requests[-1].messages]
    assert texts == ["One", "", "queued", "1", "Two", "2", "Three"]
    assert chat.get()["queued"] == 0


def test_stop_ends_the_running_turn_and_those_behind_it_and_is_then_harmless(shop, model):
    model.add(call("slow_read", gate="never"), say("Back."))
    chat = shop.start("One")
    chat.wait_for("action.started")
    chat.send("Two", whenBusy="queue")

    assert ok(chat.post("/stop"))["stopped"] is True
    events = chat.settle()
    assert [d["code"] for d in data(events, "turn.failed")] == ["interrupted"] * 2
    assert ok(chat.post("/stop"))["stopped"] is False
    assert chat.events() == events
    chat.send("Three").settle()
    assert [m["text"] for m in model.requests[-1].messages][-2:] == ["Two", "Three"]


@pytest.mark.parametrize(
    ("tool", "status", "words"),
    [
        ("slow_read", "interrupted", "ended while this call ran"),
        ("slow_write", "interrupted", "may or may not have taken effect"),
        ("blocking_write", "unknown", "is being stopped, and may still finish"),
    ],
)
def test_a_stopped_call_gets_one_honest_result(site, shop, model, tool, status, words):
    gate = f"stop-{tool}"
    model.add(calls(call(tool, gate=gate), call("note", text=gate + "-next")), say("Fine."))
    chat = shop.start("Go")
    eventually(lambda: site.ledger(gate))
    ok(chat.post("/stop"))
    site.open_gate(gate)
    running, waiting = data(chat.send("And now?").settle(), "action.result")

    assert running["status"] == status and words in running["output"]
    assert waiting["status"] == "interrupted" and "did not run" in waiting["output"]
    assert site.ledger(gate + "-next") == []


def test_reads_run_side_by_side_and_a_write_waits_for_them(site, shop, model):
    model.add(
        calls(
            call("slow_read", gate="side-a"),
            call("slow_read", gate="side-b"),
            call("note", text="side-note"),
        ),
        say("Done."),
    )
    chat = shop.start("Go")
    eventually(lambda: site.ledger("side-a") and site.ledger("side-b"))
    site.open_gate("side-b")
    assert chat.wait_for("action.result")["output"] == "side-b"
    assert site.ledger("side-note") == []
    site.open_gate("side-a")

    assert data(chat.settle(), "action.progress")[0]["text"] == "Writing"
    told = [m["text"] for m in model.requests[1].messages if m["role"] == "tool"]
    assert told == ["side-a", "side-b", "side-note"]


def test_bad_calls_become_error_results_and_the_turn_goes_on(shop, model):
    model.add(
        calls(
            call("lookup", order="missing"),
            call("lookup", ordre="A1"),
            call("look_up", order="A1"),
            raw_call("lookup", '{"order": '),
            call("refund", order="A1", cents="many"),
        ),
        say("Sorry."),
    )
    events = shop.start("Go").settle()

    told = [m["text"] for m in model.requests[1].messages if m["role"] == "tool"]
    causes = ["no such order", "ordre", "The tools are", "JSON", "cents"]
    assert all(cause in text for cause, text in zip(causes, told, strict=True)), told
    assert {d["status"] for d in data(events, "action.result")} == {"failed"}
    assert types(events)[-2] == "turn.completed"


@pytest.mark.parametrize("broken", [fail_midway("Half ", "Overloaded"), cut("Half ")])
def test_half_a_reply_is_withdrawn_before_the_retry(shop, model, broken):
    model.add(broken, say("Whole."))
    events = shop.start("Go").settle()

    void = {d["messageId"] for d in data(events, "message.discarded")}
    kept = [d["delta"] for d in data(events, "message.appended") if d["messageId"] not in void]
    assert "".join(kept) == data(events, "turn.completed")[0]["result"] == "Whole."


def test_a_model_that_refuses_fails_the_turn_and_not_the_session(shop, model):
    model.add(fail(401, "Bad key"), say("Better."))
    chat = shop.start("One")
    assert data(chat.settle(), "turn.failed")[0]["code"] == "model_auth"
    assert data(chat.send("Two").settle(), "turn.completed")[0]["result"] == "Better."


def test_unstorable_characters_are_replaced_once_and_real_text_is_kept(shop, model):
    dirty, kept = "a\x00b\ud800c", " 😀 \\u0000 \u2028\u2029\x85"
    cleaned = "a\ufffdb\ufffdc" + kept
    model.add(call("note", text=dirty + kept), say(dirty + kept))
    body = json.dumps({"message": dirty + kept, "title": dirty})
    session_id = ok(shop.post("/session", content=body))["sessionId"]
    stream = shop.get(f"/session/{session_id}/stream?until=idle")
    events = [json.loads(line) for line in stream.text.splitlines() if line]

    assert data(events, "message.received")[0]["text"] == cleaned
    assert data(events, "action.result")[0]["output"] == cleaned
    assert data(events, "turn.completed")[0]["result"] == cleaned
    assert model.requests[0].messages[0]["text"] == cleaned
    assert ok(shop.get(f"/session/{session_id}"))["title"] == "a\ufffdb\ufffdc"


def test_the_request_behind_a_reply_is_rebuilt_from_the_log(shop, model):
    model.add(call("lookup", order="A1"), say("Twelve."))
    chat = shop.start("Cost?")
    index = [e["index"] for e in chat.settle() if e["type"] == "message.completed"][-1]
    sent, real = chat.get(f"/events/{index}/request"), model.requests[1]

    assert sent["instructions"] == real.instructions
    assert [tool["name"] for tool in sent["tools"]] == real.tools
    assert [m["text"] for m in sent["messages"]] == [m["text"] for m in real.messages]
    assert error_of(shop.get(f"{chat.path}/events/0/request")) == (404, "not_found")


def test_deleting_a_running_session_erases_it_with_its_workspace(site, shop, model):
    model.add(call("slow_read", gate="never"))
    chat = shop.start("Go", workspaceFiles={"a.txt": "text"})
    chat.wait_for("action.started")
    workspace = site.state_root / "workspaces" / "shop" / chat.id
    assert workspace.is_dir()

    with shop.stream("GET", f"{chat.path}/stream") as stream:
        ok(shop.delete(chat.path))
        assert b"action.started" in stream.read()
    assert error_of(shop.get(f"{chat.path}/events")) == (404, "not_found")
    assert not workspace.exists()


def test_sessions_are_listed_newest_first_in_pages(shop, model):
    chats = []
    for number in range(3):
        model.add(say("Hi."))
        chats.append(shop.start(f"Paged   message\n{number}"))
        chats[-1].settle()
    first = ok(shop.get("/sessions", params={"q": "paged", "limit": 2, "status": "waiting"}))
    rest = ok(shop.get("/sessions", params={"q": "paged", "cursor": first["next"]}))

    listed = first["sessions"] + rest["sessions"]
    assert [s["title"] for s in listed] == [f"Paged message {n}" for n in (2, 1, 0)]
    assert [s["continuationToken"] for s in listed] == [chat.token for chat in reversed(chats)]
    assert rest["next"] is None
