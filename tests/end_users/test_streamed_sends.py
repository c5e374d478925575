"""A send with `stream` answers with its events."""

import json
import threading

import pytest
from httpx_sse import connect_sse

from agentserve.testing import say
from tests.end_users.conftest import new_id, signed
from tests.servers import Chat, data, error_of, ok, types


def streamed(agent, path="/session", headers=None, **body):
    response = agent.post(path, json={**body, "stream": True}, headers=headers)
    assert response.headers["Content-Type"] == "application/x-ndjson", response.text
    accepted, *events = (json.loads(line) for line in response.text.split("\n") if line)
    return Chat(agent, accepted), events


@pytest.fixture(params=["backend", "user"])
def caller(request, users_site, backend):
    return backend if request.param == "backend" else users_site.agent("shop", signed(new_id()))


def test_a_start_and_a_follow_up_give_what_the_stream_gives_that_caller(caller, scripts):
    scripts.plan(name := new_id(), say("Hello."), say("Again."))
    chat, first = streamed(caller, message=name)
    assert first == chat.settle() and data(first, "turn.completed")[0]["result"] == "Hello."

    again, second = streamed(caller, chat.path, message="More", continuationToken=chat.token)
    assert again.accepted["startIndex"] == len(first) and again.token != chat.token
    assert second == chat.settle(len(first))
    assert data(second, "turn.completed")[0]["result"] == "Again."


def test_a_repeat_under_its_key_gets_the_same_answer_with_or_without_a_stream(caller, scripts):
    scripts.plan(name := new_id(), say("Once."))
    key = {"Idempotency-Key": name}
    chat, events = streamed(caller, headers=key, message=name)
    assert ok(caller.post("/session", json={"message": name}, headers=key)) == chat.accepted
    repeat, repeated = streamed(caller, headers=key, message=name)
    assert (repeat.accepted, repeated) == (chat.accepted, events)


def test_a_refusal_is_a_plain_error(users_site, as_user, scripts):
    chat = scripts.start(as_user(new_id()), new_id(), say("Hello."))
    chat.settle()
    body = {"message": "More", "continuationToken": "http:old", "stream": True}
    assert error_of(chat.agent.post(chat.path, json=body)) == (409, "stale_token")
    assert error_of(as_user(new_id()).post(chat.path, json=body)) == (404, "not_found")
    assert error_of(users_site.bare_agent().post(chat.path, json=body))[0] == 401


def test_a_browser_may_read_it_as_server_sent_events(users_site, scripts):
    scripts.plan(name := new_id(), say("Hello."))
    user = users_site.agent("shop", signed(name), Origin="https://shop.example")
    with connect_sse(user, "POST", "/session", json={"message": name, "stream": True}) as source:
        accepted, *events = source.iter_sse()
    assert source.response.headers["Access-Control-Allow-Origin"] == "https://shop.example"
    assert (accepted.event, accepted.id) == ("accepted", "")
    assert [event.json() for event in events] == Chat(user, accepted.json()).settle()
    assert [int(event.id) for event in events] == list(range(len(events)))


def test_the_turn_goes_on_when_its_reader_leaves_and_is_resumed_by_index(backend, scripts):
    scripts.plan(name := new_id(), say("One two three.", hold=(hold := threading.Event())))
    with backend.stream("POST", "/session", json={"message": name, "stream": True}) as response:
        lines = map(json.loads, filter(None, response.iter_lines()))
        chat, seen = Chat(backend, next(lines)), [next(lines)]
        while seen[-1]["type"] != "message.appended":
            seen.append(next(lines))
    hold.set()
    assert seen + chat.settle(len(seen)) == chat.events()
    assert types(chat.events())[-2] == "turn.completed"


def test_it_ends_when_its_user_is_blocked(as_user, scripts, block):
    scripts.plan(name := new_id(), say("One two three.", hold=(hold := threading.Event())))
    body = {"message": name, "stream": True}
    with as_user(name).stream("POST", "/session", json=body) as response:
        lines = response.iter_lines()
        while "message.appended" not in next(lines):
            pass
        block(name)
        assert "turn.completed" not in "".join(lines)
    hold.set()


def test_the_openapi_document_has_both_kinds_of_answer(backend):
    document = ok(backend.get("/openapi.json"))
    for path, body in (("/v1/session", "NewSession"), ("/v1/session/{sessionId}", "FollowUp")):
        kinds = document["paths"][path]["post"]["responses"]["200"]["content"]
        assert set(kinds) == {"application/json", "application/x-ndjson", "text/event-stream"}
        assert "stream" in document["components"]["schemas"][body]["properties"]
