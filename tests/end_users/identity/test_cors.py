import http.client
from urllib.parse import urlsplit

import pytest

from agentserve.testing import say
from tests.end_users.conftest import new_id, signed
from tests.servers import error_of

SHOP = "https://shop.example"
ALLOW = "Access-Control-Allow-Origin"


def preflight(site, path, origin=SHOP, slug="shop"):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    return site.bare_agent(slug).options(path, headers=headers)


@pytest.mark.parametrize(
    "path", ["/session", "/session/s/stream", "/sessions", "/mcp", "/visitors", "/visitors/sign-in"]
)
def test_a_listed_origin_passes_the_preflight(users_site, path):
    answer = preflight(users_site, path)
    assert (answer.status_code, answer.headers[ALLOW]) == (204, SHOP)
    allowed = answer.headers["Access-Control-Allow-Headers"]
    assert all(name in allowed for name in ("Authorization", "Idempotency-Key", "Last-Event-ID"))
    assert "Access-Control-Allow-Credentials" not in answer.headers


def test_no_other_origin_agent_or_route_does(users_site):
    for origin in ("https://shop.example.org", "http://shop.example", "null"):
        assert ALLOW not in preflight(users_site, "/session", origin).headers
    assert ALLOW not in preflight(users_site, "/session", slug="desk").headers
    for path in ("/tools/whoami", "/users/ada/token", "/schedules", "/nothing"):
        assert ALLOW not in preflight(users_site, path).headers


def test_at_the_root_a_page_reaches_only_an_agent_that_lists_it(users_site, issuer):
    url, body = f"{users_site.url}/v1/chat/completions", {"model": "shop", "messages": []}
    assert preflight(users_site, url).headers[ALLOW] == SHOP
    assert ALLOW not in preflight(users_site, url, "https://other.example").headers
    assert ALLOW not in preflight(users_site, f"{users_site.url}/v1/agents").headers
    for origin, status in ((SHOP, 400), (issuer.url, 403)):  # Only the desk lists the second.
        answer = users_site.agent("shop", signed(new_id()), Origin=origin).post(url, json=body)
        assert (answer.status_code, answer.headers[ALLOW]) == (status, origin)


def test_a_listed_page_with_no_token_is_not_told_that_its_origin_is_wrong(users_site):
    answer = users_site.bare_agent("shop", Origin=SHOP).get("/sessions")
    assert error_of(answer) == (401, "unauthenticated")
    assert "the user's token" in answer.text and "Origin" not in answer.text


def test_answers_streams_and_errors_can_all_be_read(users_site, scripts):
    user = new_id()
    client = users_site.agent("shop", signed(user), Origin=SHOP)
    chat = scripts.start(client, user, say("Hello."))
    answers = [
        client.get(f"{chat.path}/stream?until=idle"),
        client.get(chat.path),
        client.post("/session", json={}),
        users_site.agent("shop", "wrong", Origin=SHOP).get(f"{chat.path}/stream"),
        users_site.agent("shop", "wrong", Origin=SHOP).post("/mcp"),
        client.get("/session/none"),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 400, 401, 401, 404]
    for answer in answers:
        assert answer.headers[ALLOW] == SHOP and "Origin" in answer.headers["Vary"]
        assert "Retry-After" in answer.headers["Access-Control-Expose-Headers"]


def test_so_can_the_refusal_of_a_body_that_is_too_large(users_site):
    connection = http.client.HTTPConnection(urlsplit(users_site.url).netloc, timeout=30)
    headers = {"Origin": SHOP, "Content-Length": str(2**30)}
    connection.request("POST", "/shop/v1/session", headers=headers)
    with connection.getresponse() as answer:
        assert (answer.status, answer.headers[ALLOW]) == (413, SHOP)
    connection.close()


def test_another_origin_is_refused_and_a_listed_one_needs_a_token(users_site):
    foreign = {"Origin": "https://other.example"}
    assert error_of(users_site.bare_agent(**foreign).post("/visitors")) == (403, "forbidden")
    answer = users_site.agent("shop", signed("ada"), **foreign).get("/sessions")
    assert error_of(answer) == (403, "forbidden") and ALLOW not in answer.headers
    local = users_site.agent("shop", Origin=SHOP).get("/sessions")
    assert error_of(local) == (401, "unauthenticated")


_CHAT = """async ([api, message]) => {
  const {token} = await (await fetch(`${api}/visitors`, {method: "POST"})).json();
  const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
  const post = (body) => fetch(`${api}/session`, {
    method: "POST", headers: {...headers, "Idempotency-Key": "1"}, body: JSON.stringify(body)});
  const refused = await (await post({})).json();
  const session = `${api}/session/${(await (await post({message})).json()).sessionId}`;
  const stream = await (await fetch(`${session}/stream?until=idle`, {headers})).text();
  const socket = new WebSocket(
    `${session.replace("http", "ws")}/ws`, ["agentserve", `bearer.${token}`]);
  const frame = await new Promise((resolve, reject) => {
    socket.onmessage = (event) => resolve(JSON.parse(event.data));
    socket.onerror = reject;
  });
  const cookies = await fetch(session, {headers, credentials: "include"}).catch(() => "blocked");
  return [refused.error.code, stream.includes("Hello there."), frame.index, cookies];
}"""


@pytest.mark.browser
def test_a_page_on_a_listed_origin_chats_as_a_visitor(
    users_site, issuer, scripts, new_page, console
):
    console.expect("status of 400", "CORS policy", "ERR_FAILED")
    page, message = new_page(), new_id()
    scripts.plan(message, say("Hello there."))
    arguments = [f"{users_site.url}/desk/v1", message]
    page.goto(issuer.url)  # Any page will do, and the desk lists this origin.
    assert page.evaluate(_CHAT, arguments) == ["invalid_request", True, 0, "blocked"]
    page.goto(issuer.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(Exception, match="Failed to fetch"):
        page.evaluate(_CHAT, arguments)
