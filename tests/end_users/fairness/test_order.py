import pytest

from tests.end_users.fairness.conftest import SETTINGS
from tests.servers import data


def test_callers_of_one_agent_take_turns_and_each_keeps_their_order(
    small_site, turns, user_of, second_service
):
    service = small_site.agent("narrow")
    turns.hold(service, "first")
    turns.queue(service, "s1", "s2", "s3", "s4")
    turns.queue(user_of("narrow", "al"), "b1")
    first = turns.queue(second_service, "a1")
    turns.queue(second_service, "a2")

    assert data(first.events(), "turn.queued") == [{"position": 3}]
    assert turns.finish() == ["s1", "b1", "a1", "s2", "a2", "s3", "s4"]


def test_a_stream_of_new_callers_does_not_starve_an_old_one(small_site, turns, user_of):
    service = small_site.agent("narrow")
    gate = turns.hold(service, "first")
    turns.queue(service, "s1", "s2")
    newcomer = turns.gate("n1")
    turns.queue(user_of("narrow", "n1"), "n1")
    gate.set()
    turns.model.wait_for_requests(3)
    turns.queue(user_of("narrow", "n2"), "n2")
    newcomer.set()

    assert turns.finish() == ["s1", "s2", "n2"]


def test_follow_ups_that_waited_in_their_session_take_one_turn_a_round(
    small_site, turns, second_service
):
    service = small_site.agent("narrow")
    turns.hold(service, "first")
    for name in ("f1", "f2", "f3"):
        turns.chats[0].send(name, whenBusy="queue")
    turns.queue(service, "s4")
    turns.queue(second_service, "a1", "a2")

    assert turns.finish() == ["f1", "a1", "f2", "a2", "f3", "s4"]


def test_visitors_together_alternate_with_other_callers(small_site, turns, visitors):
    service, (one, two, three) = small_site.agent("narrow"), visitors["narrow"]
    turns.hold(service, "first")
    turns.queue(one, "v1", "v4")
    turns.queue(two, "v2")
    turns.queue(three, "v3")
    turns.queue(service, "s1", "s2")

    assert turns.finish()[:5] == ["v1", "s1", "v2", "s2", "v3"]


def test_a_subagent_and_its_parent_do_not_wait_behind_their_callers_queue(small_site, turns):
    service = small_site.agent("narrow")
    turns.hold(service, "first")
    turns.queue(service, "delegate", "s2", "s3", "s4")

    assert turns.finish() == ["delegate", "s2", "subagent", "resumed", "s3", "s4"]


def test_a_user_with_one_place_can_delegate(turns, user_of):
    turns.queue(user_of("narrow", "delegator"), "delegate")
    assert turns.finish() == ["delegate", "subagent", "resumed"]


def test_agents_take_turns_on_a_full_node(small_site, turns):
    wide, other = small_site.agent("wide"), small_site.agent("other")
    gate, *_ = [turns.hold(wide, f"held {n}") for n in range(SETTINGS["max_node_turns"])]
    last = turns.queue(wide, "w1", "w2", "w3", "w4")
    turns.queue(other, "o1", "o2")
    gate.set()
    last.settle()

    assert turns.order() == ["o1", "w1", "o2", "w2", "w3", "w4"]


@pytest.mark.postgres
def test_callers_take_turns_over_two_nodes(small_site, turns, user_of, own_site):
    second = own_site(small_site.path, small_site.env, **SETTINGS)
    services = [node.agent("narrow") for node in (small_site, second)]
    turns.hold(services[0], "first")
    for number in range(4):
        turns.queue(services[number % 2], f"s{number + 1}")
    turns.queue(user_of("narrow", "eve", second), "a1")
    turns.queue(user_of("narrow", "fay"), "b1")

    assert turns.finish() == ["s1", "a1", "b1", "s2", "s3", "s4"]
