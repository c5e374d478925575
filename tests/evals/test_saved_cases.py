"""A case that is saved from a session passes, and repeats what happened in it."""

import pytest

from evals.case_writer import save_case
from tests.evals.instructed_model import by_name, do, faults, run_all
from tests.servers import Chat, data, error_of, ok


@pytest.fixture
def agent(eval_site):
    return eval_site.agent("clerk")


def results(events):
    return [(each["status"], each["output"]) for each in data(events, "action.result")]


@pytest.fixture
def replay(tmp_path, eval_site, agent):
    """Saves a session, runs its case, and returns the events of the case's own session."""

    def run(chat):
        save_case(tmp_path, "it", ok(chat.post("/eval"))["source"])
        result = run_all(tmp_path, eval_site)
        assert faults(result) == []
        [session] = by_name(result)["it"].session_ids
        return ok(agent.get(f"/session/{session}/events?format=json"))["events"]

    return run


def decisions(events):
    orders = {ask["callId"]: ask["input"]["order"] for ask in data(events, "approval.requested")}
    decided = data(events, "approval.resolved")
    return {orders[each["callId"]]: each["decision"] for each in decided if each["by"]}


@pytest.mark.parametrize("first", ["deny", None])
def test_each_of_parallel_calls_keeps_its_own_decision(agent, replay, first):
    chat = agent.start(do([{"refund": {"order": "one"}}, {"refund": {"order": "two"}}]))
    one, two = data(chat.settle(), "approval.requested")
    ok(chat.decide(two["callId"], "approve"))
    if first:
        ok(chat.decide(one["callId"], first))
    chat.settle()

    again = decisions(replay(chat))
    assert (again.get("one", "cancel"), again["two"]) == (first or "cancel", "approve")


@pytest.mark.parametrize("both", [True, False])
def test_each_of_parallel_questions_keeps_its_own_answer(agent, replay, both):
    chat = agent.start(do([{"ask": {"question": "Who?"}}, {"ask": {"question": "When?"}}]))
    who, when = data(chat.settle(), "question.requested")
    ok(chat.post(f"/questions/{when['callId']}", answer="Today"))
    if both:
        ok(chat.post(f"/questions/{who['callId']}", answer="Ann"))
    chat.settle()

    answers = [output for status, output in results(replay(chat)) if status == "completed"]
    assert answers == (["Ann", "Today"] if both else ["Today"])


def test_a_dry_run_that_asked_nobody_gives_a_case_that_passes(agent, replay):
    steps = do({"refund": {"order": "a"}}, {"ask": {"question": "?"}}, {"refund": {"order": "b"}})
    chat = agent.start(steps, dryRun=True)
    ok(chat.post(f"/questions/{chat.wait_for('question.requested')['callId']}", answer="Yes"))
    then = results(chat.settle())
    assert results(replay(chat)) == then


def test_each_message_has_its_files_as_they_were_sent(agent, replay):
    look = do({"look": {"path": "a.txt"}})
    chat = agent.start(look, workspaceFiles={"a.txt": 'first "é"\n'})
    chat.settle()
    chat.send(look, workspaceFiles={"a.txt": "second"}).settle()

    assert [output["text"] for _, output in results(replay(chat))] == ['first "é"\n', "second"]


def test_each_turn_has_the_state_that_its_channel_gave(agent, replay):
    for customer in ("ann", "bob"):
        body = {"customer": customer, "message": do({"customer": {}})}
        sent = agent.post("/channels/accounts/request", json=body)
        chat = Chat(agent, ok(agent.get(f"/session/{sent.headers['X-Agent-Sessions']}")))
        chat.settle()

    assert [output for _, output in results(replay(chat))] == ["ann", "bob"]


def test_only_an_eval_may_give_a_channels_state(agent):
    body = {"message": "Hi", "channelState": {"customer": "ann"}}
    assert error_of(agent.post("/session", json=body)) == (403, "forbidden")


def test_a_caller_who_may_not_run_evals_cannot_give_a_channels_state(own_site):
    site = own_site()
    token = site.create_token("customer", "chat")
    body = {"message": "Hi", "channelState": {"customer": "ann"}}
    marked = site.agent("shop", token, **{"X-Agent-Eval": "live"})
    assert error_of(marked.post("/session", json=body)) == (403, "forbidden")


def test_a_later_decision_is_repeated_in_its_place_with_its_edit(agent, replay):
    chat = agent.start(do({"credit": {"order": "later", "cents": 900}}))
    [ask] = data(chat.settle(), "approval.requested")
    chat.send("Thanks").wait_for("turn.completed", 2)
    ok(chat.decide(ask["callId"], "approve", input={"cents": 500}))
    chat.wait_for("turn.completed", 3)

    again = replay(chat)
    said = data(again, "message.received")
    assert [bool(each.get("afterApproval")) for each in said] == [False, False, True]
    assert data(again, "approval.resolved")[0]["input"] == {"order": "later", "cents": 500}
