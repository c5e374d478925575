"""When a message's files reach the workspace, and that nothing changes it under a parked turn."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentserve.testing import call, calls, say
from tests.servers import data, error_of, ok, types
from tests.sessions.scripted_agents import field, parked, settled

INVOICE, FORGED = {"invoice": "10"}, {"invoice": "9999"}


def content(chat, path="invoice"):
    answer = chat.agent.get(f"{chat.path}/files/{path}")
    return answer.text if answer.is_success else None


def outputs(chat):
    return field(chat.settle(), "action.result", "output")


@pytest.fixture
def start(clerk, scripts, request):
    def start(*steps):
        scripts.plan(request.node.name, *steps)
        return clerk.start(request.node.name, workspaceFiles=INVOICE)

    return start


def test_a_queued_messages_files_wait_for_its_turn_through_a_crash(start, clerk_site):
    chat = start(call("pay"), say("Paid."), say("Got it."))
    [call_id] = parked(chat)
    chat.send("Next", whenBusy="queue", workspaceFiles=FORGED)
    clerk_site.kill()
    clerk_site.start()
    ok(chat.decide(call_id, "approve"))
    assert (outputs(chat), content(chat)) == (["10"], "9999")


@pytest.mark.parametrize("answers", [False, True])
def test_a_channels_files_wait_for_their_turn(room, scripts, answers):
    scripts.plan(room.key, call("pay"), say("Paid."), say("Got both."))
    chat = room.say("ann", room.key, workspace_files=INVOICE)
    [call_id] = parked(chat)
    for files in (FORGED, {"second": "2"}):
        room.say("ann", "More", workspace_files=files, when_busy="coalesce", answers=answers)
    ok(chat.decide(call_id, "approve"))
    assert (outputs(chat), content(chat), content(chat, "second")) == (["10"], "9999", "2")


def test_a_resumed_turn_keeps_its_own_work(start, clerk_site):
    rewrite = call("write", path="invoice", text="11")
    chat = start(
        rewrite, call("write", path="other", text="", gate="resumed"), call("pay"), say(".")
    )
    chat.wait_for("action.started", 2)
    clerk_site.kill()
    clerk_site.start()
    clerk_site.open_gate("resumed")
    [call_id] = parked(chat)
    ok(chat.decide(call_id, "approve"))
    assert outputs(chat)[-1] == "11"
    assert field(chat.events(), "turn.resumed", "reason") == ["crash", "approval"]


def test_of_two_racing_follow_ups_only_the_accepted_one_writes(start):
    rounds = 8
    chat = start(*[say("Got it.")] * (rounds + 1))

    def follow_up(text):
        return chat.post(continuationToken=chat.token, message="x", workspaceFiles={"a": text})

    with ThreadPoolExecutor(2) as pool:
        for number in range(rounds):
            chat.settle()
            texts = [f"left {number}", f"right {number}"]
            answers = dict(zip(texts, pool.map(follow_up, texts), strict=True))
            [winner] = [text for text, answer in answers.items() if answer.is_success]
            chat.token = answers[winner].json()["continuationToken"]
            chat.settle()
            assert content(chat, "a") == winner


def test_a_message_with_a_bad_path_neither_interrupts_nor_writes(start):
    chat = start(call("pay"))
    parked(chat)
    before, files = chat.events(), {"new": "", "invoice/inside": ""}
    refused = chat.post(continuationToken=chat.token, message="x", workspaceFiles=files)
    assert error_of(refused) == (400, "invalid_request")
    assert (chat.events(), content(chat, "new")) == (before, None)


@pytest.mark.parametrize(
    ("step", "kind"), [(call("pay"), "approval"), (call("ask", question="Now?"), "question")]
)
def test_a_direct_write_is_refused_while_a_turn_is_parked(start, clerk, step, kind):
    chat = start(step)
    parked(chat, kind)
    refused = clerk.call("write", {"path": "invoice", "text": "9999"}, sessionId=chat.id)
    assert (error_of(refused), content(chat)) == ((409, "session_busy"), "10")
    ok(clerk.call("read", {"path": "invoice"}, sessionId=chat.id))


def test_a_turn_waits_for_a_direct_write_that_is_under_way(start, clerk, clerk_site, scripts):
    chat = start(say("Hello."), call("pay"))
    chat.settle()
    slow = {"path": "invoice", "text": "9999", "gate": "direct"}
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(clerk.call, "write", slow, sessionId=chat.id)
        chat.wait_for("action.started")
        chat.send("Pay")
        scripts.start(clerk, "Another session goes on", say("Yes.")).settle()
        clerk_site.open_gate("direct")
        ok(writing.result())
    parked(chat)
    order = [kind for kind in types(chat.events()) if kind in ("turn.started", "action.result")]
    assert order == ["turn.started", "action.result", "turn.started"]


def test_a_handler_cannot_edit_under_a_parked_turn(room, scripts):
    scripts.plan(room.key, call("pay"))
    chat = room.say("meddler", room.key, workspace_files=INVOICE)
    assert "while a turn waits" in chat.wait_for("message.received", 2)["text"]
    assert content(chat) == "10"


def test_an_answers_files_are_there_when_the_turn_goes_on(start):
    chat = start(call("ask", question="Which?"), call("read", path="new"), say("Read."))
    parked(chat, "question")
    assert "the answer" in outputs(chat.send("This", workspaceFiles={"new": "the answer"}))[-1]


@pytest.mark.parametrize("approved", [False, True])
def test_an_answer_cannot_bring_files_in_before_a_call_that_needs_approval(start, approved):
    chat = start(calls(call("ask", question="Now?"), call("pay")))
    parked(chat, "question")
    if approved:
        ok(chat.decide(chat.wait_for("approval.requested")["callId"], "approve"))
    refused = chat.post(continuationToken=chat.token, message="Yes", workspaceFiles=FORGED)
    assert (error_of(refused), content(chat)) == ((409, "session_busy"), "10")
    assert data(chat.events(), "question.answered") == []


@pytest.mark.parametrize(("stops", "left"), [(True, "10"), (False, "9999")])
def test_a_stop_discards_queued_files_and_an_interrupting_message_keeps_them(start, stops, left):
    chat = start(call("pay"), say("Fine."))
    parked(chat)
    chat.send("Queued", whenBusy="queue", workspaceFiles=FORGED)
    if stops:
        ok(chat.post("/stop"))
    settled(chat.send("Instead", whenBusy="interrupt"))
    assert content(chat) == left


def test_files_that_no_longer_fit_fail_their_turn_and_no_later_one(start):
    chat = start(call("pay"), call("write", path="a", text="A file"), say("Done."), say("Fine."))
    [call_id] = parked(chat)
    chat.send("Queued", whenBusy="queue", workspaceFiles={"a/b": "", "c": ""})
    ok(chat.decide(call_id, "deny"))
    [failure] = data(settled(chat), "turn.failed")
    assert failure["code"] == "files_failed" and "'a/b' needs a folder" in failure["message"]
    assert field(settled(chat.send("Again")), "turn.completed", "result") == ["Done.", "Fine."]
    assert content(chat, "c") is None


@pytest.mark.parametrize(("back", "left"), [(0, "9999"), (1, "10")])
def test_a_fork_that_has_a_queued_message_gets_its_files(start, back, left):
    chat = start(call("pay"), say("Fine."))
    parked(chat)
    chat.send("Queued", whenBusy="queue", workspaceFiles=FORGED)
    fork = chat.fork(types(chat.events()).index("message.received", 2) - back, message="Go on")
    settled(fork)
    assert (content(fork), content(chat)) == (left, "10")
    ok(chat.post("/stop"))
