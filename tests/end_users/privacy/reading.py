"""Every way in which a user can read a session. The bank marks what must not reach them."""

import json

from httpx_sse import connect_sse
from websockets.sync.client import connect

from tests.servers import ok

WITHHELD = "withheld"
_CREDENTIALS = ("authorization", "x-agent-user")


def frames(client, path):
    url = str(client.base_url.join(path)).replace("http", "ws", 1)
    headers = {name: value for name, value in client.headers.items() if name in _CREDENTIALS}
    with connect(url, proxy=None, additional_headers=headers) as socket:
        for frame in socket:
            yield json.loads(frame)


def events_on_every_transport(chat):
    """Return the events of a session that waits, once all transports agree on them."""
    streamed, client = chat.settle(), chat.agent
    assert [event["index"] for event in streamed] == list(range(len(streamed)))
    document = chat.get("/events", format="json")
    assert document == {"ok": True, "sessionId": chat.id, "events": streamed}
    lines = client.get(f"{chat.path}/events").text.splitlines()
    assert [json.loads(line) for line in lines] == streamed
    with connect_sse(client, "GET", f"{chat.path}/stream?until=idle") as source:
        assert [event.json() for event in source.iter_sse()] == streamed
    sent = list(frames(client, f"session/{chat.id}/ws?until=idle"))
    assert sent == streamed, (sent, streamed)
    return streamed


def mcp_messages(client, method, **params):
    """Send one request to the MCP endpoint, and return its notifications and its response."""
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    response = client.post("/mcp", json=request, headers=accept)
    if "event-stream" not in response.headers["Content-Type"]:
        return [ok(response)]
    lines = response.text.splitlines()
    return [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:")]


def mcp_call(client, tool, **arguments):
    """Return the report or the error's envelope, and all that came with it."""
    meta = {"progressToken": "p"}
    messages = mcp_messages(client, "tools/call", name=tool, arguments=arguments, _meta=meta)
    return json.loads(messages[-1]["result"]["content"][0]["text"]), messages
