"""One `kill -9` that finds sessions in every kind of step."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from agentserve import serve
from agentserve.config import StartError
from agentserve.testing import call, calls, say
from tests.servers import data, error_of, eventually, ok, types
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses

DONE = say("Done.")
SCRIPTS = {
    "reply": [call("note", text="reply"), say("Half of it", hold=threading.Event()), DONE],
    "read": [calls(call("lookup", order="read first"), call("slow_read", gate="read")), DONE],
    "idempotent": [call("safe_write", gate="idempotent"), DONE],
    "write": [calls(call("slow_write", gate="write"), call("note", text="after")), DONE, DONE],
    "thread": [call("blocking_write", gate="thread"), DONE],
    "approved": [call("slow_refund", gate="approved"), DONE],
    "queued": [call("slow_read", gate="queued"), say("1"), say("2"), say("3")],
    "parked": [refund("parked"), DONE],
    "question": [call("ask", question="Which?"), DONE],
    "changed": [call("pay", order="changed", cents=5000), DONE],
    "finished": [DONE],
    "direct": [DONE, DONE],
}
GATES = ("read", "idempotent", "write", "thread", "approved", "queued", "direct")


@pytest.fixture(scope="module")
def crash(own_variants_site, scripts):
    site = own_variants_site()
    agent = site.agent()
    chats = {name: scripts.start(agent, f"kill {name}", *steps) for name, steps in SCRIPTS.items()}
    for name in ("parked", "question", "changed", "finished", "direct"):
        settled(chats[name])
    ok(chats["approved"].decide(parked(chats["approved"])[0], "approve"))
    chats["queued"].send("Two", whenBusy="queue").send("Three", whenBusy="queue")
    chats["reply"].wait_for("message.appended")
    chats["read"].wait_for("action.result")
    with ThreadPoolExecutor() as pool:
        direct = pool.submit(
            agent.call, "slow_write", {"gate": "direct"}, sessionId=chats["direct"].id
        )
        eventually(lambda: all(map(site.ledger, GATES)))
        before = {name: chat.events() for name, chat in chats.items()}
        site.kill()
    assert isinstance(direct.exception(), httpx.TransportError)

    pay = site.path / "shop/agent/tools/pay.py"
    pay.write_text(pay.read_text().replace("cents: int = 1", "cents: int, currency: str"))
    for gate in GATES:
        site.open_gate(gate)
    site.start()
    after = {name: settled(chat) for name, chat in chats.items()}
    return SimpleNamespace(site=site, chats=chats, before=before, after=after)


def test_every_event_from_before_the_kill_is_unchanged(crash):
    for name, before in crash.before.items():
        assert crash.after[name][: len(before)] == before


def test_half_a_reply_is_withdrawn_and_the_steps_before_it_are_not_repeated(crash, scripts):
    events = crash.after["reply"]
    assert types(events[len(crash.before["reply"]) :])[:2] == ["turn.resumed", "message.discarded"]
    assert (field(events, "turn.resumed", "reason"), replies(events)) == (["crash"], ["Done."])
    _, cut_off, again = scripts.requests("kill reply")
    assert again.messages == cut_off.messages
    assert len(crash.site.ledger("reply")) == 1


@pytest.mark.parametrize("name", ["read", "idempotent"])
def test_a_call_that_is_safe_to_repeat_runs_again_under_the_same_id(crash, scripts, name):
    first, second = crash.site.ledger(name)
    assert first == second
    assert set(statuses(crash.after[name])) == {"completed"}
    assert len(scripts.requests(f"kill {name}")) == 2


def test_a_read_that_had_finished_beside_it_does_not(crash):
    assert len(crash.site.ledger("read first")) == 1


@pytest.mark.parametrize("name", ["write", "thread", "approved"])
def test_any_other_write_ends_as_unknown_and_the_model_is_told(crash, scripts, name):
    assert len(crash.site.ledger(name)) == 1
    assert (statuses(crash.after[name])[0], replies(crash.after[name])) == ("unknown", ["Done."])
    assert "may or may not have taken effect" in scripts.told(f"kill {name}")[0]


def test_the_rest_of_the_step_runs_and_the_session_takes_more_messages(crash):
    assert len(crash.site.ledger("after")) == 1
    assert replies(settled(crash.chats["write"].send("And now?"))) == ["Done."] * 2


def test_queued_messages_run_in_order(crash, scripts):
    assert replies(crash.after["queued"]) == ["1", "2", "3"]
    texts = [message["text"] for message in scripts.requests("kill queued")[-1].messages]
    assert texts[-4:] == ["1", "Two", "2", "Three"]


def test_a_direct_call_is_closed_as_unknown_and_not_repeated(crash):
    assert statuses(crash.after["direct"]) == ["unknown"]
    assert len(crash.site.ledger("direct")) == 1
    assert replies(settled(crash.chats["direct"].send("And now?"))) == ["Done."] * 2


def test_an_approval_waits_on_and_is_decided_once(crash):
    chat = crash.chats["parked"]
    assert crash.after["parked"] == crash.before["parked"]
    [call_id] = parked(chat)
    ok(chat.decide(call_id, "approve"))
    assert statuses(settled(chat)) == ["completed"] and len(crash.site.ledger("parked")) == 1
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")


def test_a_question_waits_on(crash, scripts):
    settled(crash.chats["question"].send("That one"))
    assert scripts.told("kill question") == ["That one"]


def test_an_approved_input_that_no_longer_fits_its_tool_does_not_run(crash):
    chat = crash.chats["changed"]
    ok(chat.decide(parked(chat)[0], "approve"))
    [result] = data(settled(chat), "action.result")
    assert result["status"] == "failed"
    assert "did not run" in result["output"] and "currency" in result["output"]
    assert crash.site.ledger("changed") == []


def test_a_reader_of_a_finished_turn_gets_its_end_from_any_index(crash):
    before = crash.before["finished"]
    for start in (0, len(before) - 2, len(before)):
        assert crash.chats["finished"].settle(start) == before[start:]


@pytest.mark.sqlite
def test_a_second_server_on_the_state_root_refuses_and_disturbs_nothing(crash, scripts):
    site = crash.site
    chat = scripts.start(site.agent(), "second server", call("slow_write", gate="second"), DONE)
    chat.wait_for("action.started")
    with pytest.raises(StartError, match=r"Another server is using the state root .*DATABASE_URL"):
        serve(site.path, env=site.env, state_root=site.state_root)
    site.open_gate("second")
    assert statuses(settled(chat)) == ["completed"]
