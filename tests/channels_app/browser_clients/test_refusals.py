"""Bad requests to the routes of the AI SDK and AG-UI."""

from agentserve.testing import say
from tests.channels_app.browser_clients.conftest import session_count
from tests.servers import error_of

SAID = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
CHAT = {"id": "c", "messages": [SAID]}
RUN = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}


def with_tool(**fields):
    return RUN | {"tools": [{"name": "paint", "description": "Paints."} | fields]}


def with_content(content):
    return RUN | {"messages": [{"id": "m", "role": "user", "content": content}]}


CASES = [
    ("ai-sdk", {"messages": [SAID]}, 400, "id"),
    ("ai-sdk", {"id": "c"}, 400, "messages"),
    ("ai-sdk", CHAT | {"tools": {"paint": {}}}, 400, "Use AG-UI"),
    ("ai-sdk", CHAT | {"messages": [SAID | {"parts": []}]}, 400, "no text and no file"),
    ("ai-sdk", CHAT | {"messages": [SAID | {"parts": [{"type": "x"}]}]}, 400, "parts.0.type"),
    ("ai-sdk", CHAT | {"messages": [SAID | {"role": "assistant"}]}, 400, "The last one"),
    ("ai-sdk", {"id": "c", "message": SAID, "trigger": "regenerate-message"}, 400, "whole history"),
    ("ag-ui", {"runId": "r", "messages": []}, 400, "threadId"),
    ("ag-ui", with_content([{"type": "image", "source": {"type": "file"}}]), 400, "source"),
    ("ag-ui", with_tool(name="refund"), 400, "Another tool has the name"),
    ("ag-ui", with_tool(name="two words"), 400, "name"),
    ("ag-ui", with_tool(parameters={"type": 3}), 400, "tools.0.parameters"),
    ("ag-ui", with_tool(description="x" * 20_000), 413, "tools: The limit"),
]


def test_a_bad_request_is_refused_with_its_cause(customer):
    for route, body, status, cause in CASES:
        answer = customer.post(f"/{route}", json=body)
        assert (error_of(answer)[0], cause in answer.text) == (status, True), answer.text
    assert session_count(customer) == 0


def test_a_listed_site_may_call_each_route_with_a_token(store):
    page = store.bare_agent("store", Origin="https://store.example")
    for method, route in [
        *(("POST", route) for route in ("ai-sdk", "ai-sdk/c/stop", "ag-ui", "ag-ui/t/stop")),
        ("GET", "ai-sdk/c/stream"),
    ]:
        asked = page.options(f"/{route}", headers={"Access-Control-Request-Method": method})
        assert method in asked.headers["Access-Control-Allow-Methods"]
        assert page.request(method, f"/{route}").status_code == 401


def test_a_made_up_reply_id_ends_in_an_error(customer, model):
    model.add(say("Hello."))
    assert "Hello." in customer.post("/ai-sdk", json=CHAT).text
    for made_up in ("turn_none-0", "turn_none-999999999"):
        reply = {"id": made_up, "role": "assistant", "parts": []}
        answer = customer.post("/ai-sdk", json=CHAT | {"messages": [SAID, reply]})
        assert "error" in answer.text and "Hello." not in answer.text
