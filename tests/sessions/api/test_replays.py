"""Dry runs, `asOf`, workspace files, forks and `Idempotency-Key`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentserve.testing import call, calls, say
from tests.servers import Chat, data, error_of, ok, types


def test_a_dry_run_reads_for_real_and_stubs_writes_with_no_approval(site, shop, model):
    step = [
        call("lookup", order="dry"),
        call("refund", order="dry", cents=5),
        call("note", text="dry"),
    ]
    model.add(calls(*step), say("Done."))
    chat = shop.start("Refund", dryRun=True)
    events = chat.settle()

    read, refund, note = data(events, "action.result")
    assert (read["stubbed"], refund["stubbed"], note["stubbed"]) == (False, True, True)
    assert refund["output"] == {"refunded": "pretend"}
    assert "approval.requested" not in types(events) and events[0]["data"]["dryRun"] is True
    assert ok(shop.call("note", {"text": "dry"}, sessionId=chat.id))["stubbed"] is True
    assert ok(shop.call("note", {"text": "dry"}, sessionId=chat.fork(1).id))["stubbed"] is True
    assert [entry["tool"] for entry in site.ledger("dry")] == ["lookup"]


def test_as_of_is_the_time_for_the_model_and_the_tools(shop, model):
    times = [None, "yesterday", "2026-03-01T08:00:00", "2026-03-01T09:00:01Z", "2026-03-01T09:00Z"]
    model.add(calls(*(call("sales", until=until) for until in times)), say("Done."))
    chat = shop.start("Sales?", asOf="2026-03-01T10:00:00+01:00")
    *refused, allowed = data(chat.settle(), "action.result")

    assert "2026-03-01T09:00:00Z" in model.requests[0].instructions
    assert allowed["output"] == chat.get()["asOf"] == "2026-03-01T09:00:00Z"
    causes = ["is required", "not an absolute", "no time zone", "in the future"]
    assert all(cause in r["output"] for cause, r in zip(causes, refused, strict=True))
    assert error_of(shop.call("sales", sessionId=chat.id)) == (400, "invalid_request")


def test_workspace_files_come_with_a_first_message_or_a_follow_up(shop, model):
    model.add(say("One."), say("Two."))
    chat = shop.start("Here", workspaceFiles={"docs/a.txt": "first"})
    chat.settle()
    stale = chat.token
    chat.send("And here", workspaceFiles={"b.txt": "second"}).settle()
    refused = chat.post(continuationToken=stale, message="x", workspaceFiles={"b.txt": "lost"})

    assert error_of(refused) == (409, "stale_token")
    for path, text in (("docs/a.txt", "first"), ("b.txt", "second")):
        assert text in str(ok(shop.call("read", {"path": path}, sessionId=chat.id))["result"])


@pytest.mark.parametrize("path", ["../out.txt", "a/../../out.txt", "/out.txt", "..\\out.txt", ""])
def test_a_workspace_file_cannot_leave_the_workspace(site, shop, path):
    response = shop.post(
        "/session", json={"message": "Hi", "workspaceFiles": {"ok": "", path: "x"}}
    )
    assert error_of(response) == (400, "invalid_request") and "workspaceFiles" in response.text
    assert [*site.folder.rglob("out.txt"), *site.folder.rglob("ok")] == []


def test_a_fork_has_the_history_up_to_its_index_and_a_life_of_its_own(shop, model):
    model.add(say("Red."), say("Blue."), say("Green."))
    chat = shop.start("One", workspaceFiles={"a.txt": "copied"})
    at = next(e["index"] for e in chat.settle() if e["type"] == "message.completed")
    original = chat.send("Two").settle()
    fork = chat.fork(at, message="Other")
    events = fork.settle()

    assert [m["text"] for m in model.requests[2].messages] == ["One", "Red.", "Other"]
    assert [e["data"] for e in events[: at + 2]] == [e["data"] for e in original[: at + 2]]
    assert {e["sessionId"] for e in events} == {fork.id} and "turn.failed" not in types(events)
    assert chat.events() == original
    assert [len(session.get("/cost")["turns"]) for session in (chat, fork)] == [2, 1]
    assert error_of(chat.post("/fork", atIndex=len(original))) == (400, "invalid_request")
    ok(shop.delete(chat.path))
    assert "copied" in str(ok(shop.call("read", {"path": "a.txt"}, sessionId=fork.id))["result"])


def test_a_fork_of_a_parked_turn_cannot_run_its_call(site, shop, model):
    model.add(call("refund", order="forked", cents=1), say("Nothing happened."))
    chat = shop.start("Refund")
    events = chat.settle()
    call_id = data(events, "approval.requested")[0]["callId"]
    fork = chat.fork(len(events) - 1)

    assert error_of(fork.decide(call_id, "approve")) == (404, "not_found")
    assert "did not run" in data(fork.send("Well?").settle(), "action.result")[0]["output"]
    assert len(chat.get("/approvals")["approvals"]) == 1 and site.ledger("forked") == []


def test_repeats_of_an_idempotency_key_get_the_first_answer_and_start_nothing(site, model):
    model.add(say("One."), say("Two."))
    keyed = site.agent(**{"Idempotency-Key": "order-7"})

    def repeated(path, **body):
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda _: ok(keyed.post(path, json=body)), range(8)))
        assert all(answer == answers[0] for answer in answers)
        return Chat(keyed, answers[0])

    chat = repeated("/session", message="First")
    chat.settle()
    repeated(chat.path, message="Second", continuationToken=chat.token)

    assert [d["text"] for d in data(chat.settle(), "message.received")] == ["First", "Second"]
    other = keyed.post("/session", json={"message": "Another"})
    assert error_of(other) == (409, "idempotency_conflict")
