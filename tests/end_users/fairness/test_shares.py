from contextlib import ExitStack

from tests.servers import error_of, eventually


def is_refused(agent):
    response = agent.post("/session", json={"message": "refused"})
    return error_of(response) == (429, "queue_full") and int(response.headers["Retry-After"]) > 0


def test_a_user_runs_only_their_share_of_a_node_that_has_room(turns, user_of):
    ann = user_of("wide", "ann")
    turns.hold(ann, "first")
    waiting = turns.queue(ann, "a1", "a2")
    turns.queue(user_of("wide", "bob"), "b1").settle()

    assert turns.order() == ["b1"] and waiting.get()["status"] == "queued"
    assert turns.finish() == ["b1", "a1", "a2"]


def test_visitors_together_run_at_most_half_of_a_node(turns, user_of, visitors):
    one, two, three = visitors["wide"]
    turns.hold(one, "first")
    turns.hold(two, "second")
    waiting = turns.queue(three, "v3")
    turns.queue(user_of("wide", "cy"), "c1").settle()

    assert waiting.get()["status"] == "queued"
    assert turns.finish() == ["c1", "v3"]


def test_a_user_and_visitors_together_have_a_share_of_the_queue(small_site, turns, visitors):
    service, (one, two, three) = small_site.agent("narrow"), visitors["narrow"]
    turns.hold(service, "first")
    turns.queue(one, *["v1"] * 4)
    assert is_refused(one)
    turns.queue(two, *["v2"] * 2)
    assert is_refused(three)
    turns.queue(service, "s1")
    for chat in reversed(turns.chats):
        chat.post("/stop")


def test_a_service_may_fill_the_queue_and_others_still_get_in(small_site, turns, user_of):
    service, ann = small_site.agent("narrow"), user_of("narrow", "ann")
    turns.hold(service, "first")
    turns.queue(service, *["s"] * 12)
    assert is_refused(service)
    turns.queue(ann, "a1")
    assert is_refused(ann)
    turns.queue(user_of("narrow", "bob"), "b1")
    assert is_refused(user_of("narrow", "cy"))

    assert turns.finish()[:4] == ["s", "a1", "b1", "s"]


def test_a_user_and_visitors_together_have_a_share_of_the_streams(turns, user_of, visitors):
    agents = [*visitors["wide"][:2], user_of("wide", "dee")]
    one, two, customer = [turns.queue(agent, "Hello") for agent in agents]
    turns.finish()

    with ExitStack() as streams:

        def limit_met(chat):
            response = streams.enter_context(chat.agent.stream("GET", f"{chat.path}/stream"))
            if response.status_code == 200:
                return None
            response.read()
            assert error_of(response) == (429, "rate_limited") and response.headers["Retry-After"]
            return response.json()["error"]["details"]["limit"]

        assert [limit_met(one) for _ in range(3)] == [None, None, "userStreams"]
        assert [limit_met(two) for _ in range(2)] == [None, "visitorStreams"]
        assert limit_met(customer) is None
        sessions = one.agent.get("/sessions").json()
        streamed = one.agent.post("/session", json={"message": "Hi", "stream": True})
        assert streamed.json()["error"]["details"]["limit"] == "userStreams"
        assert one.agent.get("/sessions").json() == sessions
        streams.close()
        eventually(lambda: limit_met(one) is None)
