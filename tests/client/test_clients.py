import asyncio
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from pydantic import BaseModel

from agentserve import ApiError, AsyncClient, Client, File
from agentserve.sdk.events import MessageAppended, MessageDiscarded
from agentserve.testing import call, fail, say


def new_id():
    return uuid.uuid4().hex


class OnALoop:
    """An `AsyncClient` on an event loop of its own, so that one test serves both clients."""

    def __init__(self, client, loop):
        self.client, self.loop = client, loop

    def finish(self, awaitable):
        return asyncio.run_coroutine_threadsafe(awaitable, self.loop).result()

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.finish(getattr(self.client, name)(*args, **kwargs))

    def stream(self, *args, **kwargs):
        events = self.client.stream(*args, **kwargs)

        async def next_event():
            return await anext(events, None)

        return iter(lambda: self.finish(next_event()), None)


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    @contextmanager
    def connected(url, token, **options):
        if request.param == "blocking":
            with Client(url, token, **options) as client:
                yield client
            return
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        client = OnALoop(AsyncClient(url, token, **options), loop)
        try:
            yield client
        finally:
            client.close()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    return connected


@pytest.fixture(scope="module")
def own(make_site):
    """A server that a test may kill, if it starts it again."""
    site = make_site()
    site.token = site.create_token("backend", "chat", "users", "approve")
    yield site
    site.close()


@pytest.fixture
def client(connect, own):
    with connect(f"{own.url}/shop", own.token) as client:
        yield client


def test_a_conversation_goes_through_an_approval_and_a_failure(client, own, model):
    order = new_id()
    model.add(say("Hello."), call("refund", order=order, cents=5), say("Done."), fail(401, "No"))
    first = client.run("Hi", attachments=[File(b"a note", name="note.txt")])
    assert (first.status, first.text) == ("completed", "Hello.")
    [received] = [e.data for e in first.events if e.type == "message.received"]
    assert client.download(received.attachments[0].id) == b"a note"

    parked = client.run("Refund it", session_id=first.session_id)
    assert (parked.status, parked.pending[0].tool_name) == ("waiting", "refund")
    [approval] = client.approvals(first.session_id)
    assert approval in client.approvals() and approval.input == {"order": order, "cents": 5}
    assert client.decide(approval.session_id, approval.call_id, "approve").approvals_needed == 0
    ended = client.wait(first.session_id)
    assert (ended.status, ended.text, ended.turn_id) == ("completed", "Done.", parked.turn_id)
    assert len(own.ledger(order)) == 1

    failed = client.run("Again", session_id=first.session_id)
    assert (failed.status, failed.text, failed.error.code) == ("failed", "", "model_auth")


def test_a_question_is_answered_and_a_turn_is_stopped(client, model):
    hold = threading.Event()
    model.add(call("ask", question="Which?"), say("Green it is."), say("Slow words", hold=hold))
    asked = client.run("Tea", user=(user := new_id()))
    client.answer(asked.session_id, asked.pending[0].call_id, "Green", user=user)
    assert client.wait(asked.session_id, user=user).text == "Green it is."

    stream = client.stream("More", session_id=asked.session_id, user=user)
    next(event for event in stream if isinstance(event.data, MessageAppended))
    client.stop(asked.session_id, user=user)
    hold.set()
    assert list(stream)[-1].data.code == "interrupted"


def test_a_user_has_their_own_sessions_and_typed_output(client, model):
    class Ticket(BaseModel):
        urgent: bool

    model.add(say('{"urgent": true}'))
    result = client.run("Sort this", user="zoë 1", output=Ticket)
    assert result.output == Ticket(urgent=True)
    with pytest.raises(ApiError) as refused:
        client.run("Hi", user=2, session_id=result.session_id)
    assert (refused.value.status, refused.value.code) == (404, "not_found")
    with pytest.raises(ValueError, match="user is empty"):
        client.run("Hi", user="")


def test_a_key_makes_a_repeated_call_give_the_first_result(client, model):
    model.add(say("One."), say("Two."))
    key = new_id()
    first = client.run("Hi", idempotency_key=key)
    again = {"session_id": first.session_id, "idempotency_key": key}
    assert [client.run("More", **again).text for _ in range(2)] == ["Two.", "Two."]
    assert client.run("Hi", idempotency_key=key).text == "One."


def test_a_stream_and_a_send_both_outlast_a_killed_server(client, own, model):
    hold = threading.Event()
    model.add(say("Lost words", hold=hold), say("Whole reply"), say("Whole reply"))
    stream, events = client.stream("Hi"), []
    while not (events and isinstance(events[-1].data, MessageAppended)):
        events.append(next(stream))
    own.kill()
    hold.set()
    with ThreadPoolExecutor() as pool:
        sent_while_down = pool.submit(client.run, "Hello")
        own.start()
        events += stream
        assert sent_while_down.result().text == "Whole reply"
    assert [event.index for event in events] == list(range(len(events)))
    assert any(isinstance(event.data, MessageDiscarded) for event in events)
    assert events[-1].data.result == "Whole reply"


def test_an_address_with_no_scheme_is_refused_without_retries(connect):
    with connect("agents.example/shop", None) as client, pytest.raises(ApiError) as refused:
        client.run("Hi")
    assert refused.value.code == "bad_url"


def test_importing_them_loads_no_django():
    source = "import sys; from agentserve import Client; assert 'django' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True)
