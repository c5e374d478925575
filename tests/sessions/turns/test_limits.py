import threading

import pytest

from agentserve.testing import call, calls, raw_call, say
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses

LOOKUP = call("lookup", order="A1")


def test_a_tool_that_times_out_gets_one_result_and_the_turn_goes_on(variants_site, scripts):
    both = calls(call("hasty", gate="never"), call("hasty_thread", gate="late"))
    chat = scripts.start(variants_site.agent(), "timeouts", both, say("Too slow."))
    events = settled(chat)
    variants_site.open_gate("late")
    ok(variants_site.agent().call("hasty_thread", {"gate": "late"}))
    assert len(variants_site.ledger("late")) == 1  # The first call never passed the gate.

    assert (statuses(events), replies(events)) == (["failed", "unknown"], ["Too slow."])
    cancelled, running = scripts.told("timeouts")
    assert "was cancelled" in cancelled and "was stopped" in running
    assert chat.events() == events


def test_blocked_threads_do_not_hold_up_other_turns(variants_site, scripts):
    agent, block = variants_site.agent(), call("blocking_write", gate="blocked")
    # More of them than there are threads for requests.
    blocked = [scripts.start(agent, f"blocked {n}", block, say("Free.")) for n in range(12)]
    eventually(lambda: len(variants_site.ledger("blocked")) == 12)
    other = scripts.start(agent, "unblocked", call("note", text="unblocked"), say("Noted."))

    assert replies(settled(other)) == ["Noted."]
    variants_site.open_gate("blocked")
    assert all(replies(settled(chat)) == ["Free."] for chat in blocked)


@pytest.mark.parametrize("depth", [220, 400])
def test_deeply_nested_json_in_a_call_or_a_result_does_not_end_the_session(
    variants_site, scripts, depth
):
    nested = raw_call("lookup", '{"order": ' + "[" * depth + "]" * depth + "}")
    steps = (call("nest", depth=depth), nested, say("Deep."))
    events = settled(scripts.start(variants_site.agent(), f"nested {depth}", *steps))
    assert replies(events) == ["Deep."]


def test_the_step_limit_ends_a_turn_and_starts_afresh_with_the_next(variants_site, scripts):
    chat = scripts.start(
        variants_site.agent("brief"), "steps", LOOKUP, LOOKUP, LOOKUP, say("Enough.")
    )
    events = settled(chat)
    assert field(events, "turn.failed", "code") == ["step_limit"]
    assert statuses(events) == ["completed"] * len(scripts.requests("steps")) == ["completed"] * 2
    assert replies(settled(chat.send("Go on"))) == ["Enough."]


def test_the_time_limit_counts_running_and_not_waiting(variants_site, scripts):
    agent = variants_site.agent("hurried")
    waits = scripts.start(agent, "time parked", refund("time parked"), say("In time."))
    [call_id] = parked(waits)
    runs = scripts.start(agent, "time running", call("slow_write", gate="never"), say("Back."))
    queues = scripts.start(agent, "time queued", say("In time."))

    events = settled(runs)
    assert field(events, "turn.failed", "code") == ["time_limit"]
    assert "may or may not" in field(events, "action.result", "output")[0]
    ok(waits.decide(call_id, "approve"))
    assert replies(settled(waits)) == replies(settled(queues)) == ["In time."]
    assert replies(settled(runs.send("Hello?"))) == ["Back."]


def test_the_cost_limit_holds_for_the_whole_session(variants_site, scripts):
    dear = {"input_tokens": 300_000, "output_tokens": 1}
    steps = (say("One.", usage=dear), calls(LOOKUP, usage=dear))
    chat = scripts.start(variants_site.agent("thrifty"), "cost", *steps)
    assert 0.5 < field(settled(chat), "turn.completed", "costUsd")[0] < 1
    settled(chat.send("More"))

    assert field(settled(chat.send("Still more")), "turn.failed", "code") == ["cost_limit"] * 2
    assert len(scripts.requests("cost")) == 2


def test_a_model_with_no_list_price_costs_what_its_author_says(variants_site, scripts):
    usage = {"input_tokens": 3000, "cache_read_tokens": 1000, "output_tokens": 100}
    events = settled(
        scripts.start(variants_site.agent("unpriced"), "own price", say("Hi.", usage=usage))
    )
    assert field(events, "turn.completed", "costUsd") == [pytest.approx(0.006 + 0.001 + 0.0015)]


def test_an_answer_that_does_not_fit_the_output_is_corrected(variants_site, scripts):
    chat = scripts.start(
        variants_site.agent("shaped"), "fits", say('{"cents": "a"}'), say('{"cents": 12}')
    )
    assert field(settled(chat), "turn.completed", "output") == [{"cents": 12}]
    correction = scripts.requests("fits")[1].messages[-1]
    assert correction["role"] == "user" and "cents" in correction["text"]


def test_three_misfits_fail_the_turn_even_with_a_pause_between_them(variants_site, scripts):
    steps = (say("No."), say("{}"), refund("misfits"), say("[]"), say('{"cents": 1}'))
    chat = scripts.start(variants_site.agent("shaped"), "misfits", *steps)
    ok(chat.decide(parked(chat)[0], "deny"))
    assert field(settled(chat), "turn.failed", "code") == ["invalid_output"]
    assert field(settled(chat.send("Again")), "turn.completed", "output") == [{"cents": 1}]


def test_a_stop_hangs_up_on_the_model(variants_site, scripts):
    chat = scripts.start(variants_site.agent(), "hang up", say("On and on", hold=threading.Event()))
    chat.wait_for("message.appended")
    ok(chat.post("/stop"))

    assert scripts.requests("hang up")[0].abandoned.wait(30)
    assert len(data(settled(chat), "message.discarded")) == 1
