import json
import threading
from socket import create_connection

import pytest
from httpx_sse import connect_sse
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect
from websockets.uri import parse_uri

from agentserve.testing import call, say
from tests.servers import Chat, data, error_of, types

SENT = ("authorization", "cookie")


def socket_for(chat, query="", **options):
    url = str(chat.agent.base_url).replace("http", "ws", 1).rstrip("/")
    credential = {name: value for name, value in chat.agent.headers.items() if name in SENT}
    options.setdefault("additional_headers", credential)
    return connect(f"{url}{chat.path}/ws{query}", proxy=None, **options)


def over_websocket(chat, start):
    with socket_for(chat, f"?startIndex={start}&until=idle") as socket:
        return [json.loads(frame) for frame in socket]


def over_sse(chat, **headers):
    with connect_sse(
        chat.agent, "GET", f"{chat.path}/stream?until=idle", headers=headers
    ) as source:
        events = list(source.iter_sse())
    assert [int(event.id) for event in events] == [event.json()["index"] for event in events]
    return [event.json() for event in events]


def test_every_way_of_reading_gives_the_same_events_from_any_index_and_after_a_restart(
    own_site, model
):
    site, hold = own_site(), threading.Event()
    model.add(call("lookup", order="A1"), say("Zwölf\u2028Euro, genau.", hold=hold))
    chat = site.agent().start("Cost?")
    with socket_for(chat, "?until=idle") as socket:
        live = [json.loads(socket.recv())]
        while live[-1]["type"] != "message.appended":
            live.append(json.loads(socket.recv()))
        hold.set()
        live += map(json.loads, socket)
    assert types(live)[-2:] == ["turn.completed", "session.waiting"]

    def check():
        assert chat.events() == over_sse(chat) == live
        for start in range(len(live) + 2):
            plain = chat.agent.get(f"{chat.path}/events", params={"startIndex": start})
            assert [json.loads(x) for x in plain.text.splitlines() if x] == live[start:]
            assert chat.settle(start) == over_websocket(chat, start) == live[start:]
            assert over_sse(chat, **{"Last-Event-ID": str(start)}) == live[start + 1 :]

    check()
    site.kill()
    site.start()
    check()


def test_a_stream_stays_open_from_one_turn_to_the_next(shop, model):
    model.add(say("One."), say("Two."))
    chat = shop.start("First")
    start = len(chat.settle())
    with shop.stream("GET", f"{chat.path}/stream", params={"startIndex": start}) as stream:
        assert stream.headers["content-type"] == "application/x-ndjson"
        chat.send("Second")
        seen = []
        for line in filter(None, stream.iter_lines()):
            seen.append(json.loads(line))
            if seen[-1]["type"] == "session.waiting":
                break
    assert seen == chat.events()[start:]


def test_a_log_of_many_pages_is_streamed_whole(shop, model):
    model.add(call("refund", order="paged", cents=1))
    chat = shop.start("Park")
    chat.settle()
    for _ in range(80):
        shop.call("lookup", {"order": "paged"}, sessionId=chat.id)
    events = chat.events()
    assert len(data(events, "action.result")) == 80
    assert chat.settle() == over_websocket(chat, 0) == events


@pytest.mark.parametrize("query", ["startIndex=-1", "startIndex=x", "until=never", "start=1"])
def test_a_bad_query_is_refused_with_its_name(shop, model, query):
    model.add(say("Hi."))
    chat = shop.start("Go")
    chat.settle()
    response = shop.get(f"{chat.path}/stream?{query}")
    assert error_of(response) == (400, "invalid_request")
    assert query.partition("=")[0] in response.text


def test_a_websocket_for_no_session_says_so_and_closes(shop):
    chat = Chat(shop, {"sessionId": "ses_none", "continuationToken": ""})
    with socket_for(chat) as socket:
        assert json.loads(socket.recv())["error"]["code"] == "not_found"
        with pytest.raises(ConnectionClosedError) as closed:
            socket.recv()
    assert closed.value.rcvd.code == 4404


def test_a_websocket_waits_for_a_slow_reader_to_answer_its_close(shop, model):
    model.add(say("Hello."))
    chat = shop.start("Hi")
    chat.settle()
    url = shop.base_url
    client = ClientProtocol(
        parse_uri(f"ws://{url.netloc.decode()}{url.path[:-1]}{chat.path}/ws?until=idle")
    )
    request = client.connect()
    request.headers["Authorization"] = shop.headers["Authorization"]
    client.send_request(request)
    with create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(b"".join(client.data_to_send()))
        while not client.close_rcvd:
            received = connection.recv(2**16)
            assert received
            client.receive_data(received)
        # By default the connection is reset within a second, and what is unread goes with it.
        connection.settimeout(1.2)
        with pytest.raises(TimeoutError):
            connection.recv(1)
