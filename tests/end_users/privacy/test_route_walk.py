"""Walks every route as one user against another's data, and against their own.

The routes come from the URL configuration and from `asgi.py`, so a new one is walked too.
"""

import ast
import re
from itertools import product
from pathlib import Path

import httpx
import pytest
from django.urls import Resolver404, URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize
from websockets.exceptions import InvalidStatus

import agentserve
from agentserve.access.end_users.routes import open_methods
from agentserve.deployments.api import CallerView
from agentserve.testing import call, calls
from tests.end_users.conftest import new_id
from tests.end_users.privacy.reading import frames, mcp_call, mcp_messages
from tests.servers import data, ok

SESSION = "/bank/v1/session/{sessionId}"
# Each route that is open to end users, with a body that it accepts.
OPEN = {
    ("GET", "/bank/v1/info"): None,
    ("GET", "/bank/v1/sessions"): None,
    ("GET", "/bank/v1/approvals"): None,
    ("GET", "/bank/v1/files/1"): None,
    ("POST", "/bank/v1/session"): {},
    ("POST", "/bank/v1/visitors"): None,
    ("POST", "/bank/v1/visitors/sign-in"): {},
    ("GET", SESSION): None,
    ("POST", SESSION): {"message": "Hi", "continuationToken": "http:stale"},
    ("DELETE", SESSION): None,
    ("POST", f"{SESSION}/stop"): None,
    ("POST", f"{SESSION}/fork"): {"atIndex": 3},
    ("POST", f"{SESSION}/feedback"): {"turnId": "turn_1", "rating": "up"},
    ("GET", f"{SESSION}/stream"): None,
    ("GET", f"{SESSION}/ws"): None,
    ("GET", f"{SESSION}/events"): None,
    ("GET", f"{SESSION}/approvals"): None,
    ("POST", f"{SESSION}/approvals/{{callId}}"): {"decision": ""},
    ("POST", f"{SESSION}/questions/{{callId}}"): {"answer": ""},
    ("GET", "/bank/v1/ai-sdk/1/stream"): None,
    **{
        ("POST", f"/bank/v1/{protocol}{path}"): None
        for protocol in ("ai-sdk", "ag-ui")
        for path in ("", "/1/stop")
    },
    **{
        (method, f"{prefix}/v1/{path}"): None
        for prefix in ("", "/bank")
        for method, path in [
            *(("GET", path) for path in ("models", "models/1", "responses/1")),
            *(("POST", path) for path in ("chat/completions", "responses", "responses/1/cancel")),
        ]
    },
}
# The pages that anyone may read, and which say nothing of an agent.
PUBLIC = re.compile(r"/(docs|llms|static/|admin/login|playground/sign-in|bank/widget.js)")
NO_SESSION = "ses_" + "0" * 27


def walk(patterns, prefix=""):
    for each in patterns:
        regex = prefix + each.pattern.regex.pattern.removeprefix("^")
        if isinstance(each, URLResolver):
            yield from walk(each.url_patterns, regex)
        else:
            yield regex, each.callback


def template_of(regex, view):
    """Return a path that reaches the view, with `{sessionId}` and `{callId}` left to fill in."""
    known = {"slug": "bank", "channel": "desk", "sessionId": "{sessionId}", "callId": "{callId}"}
    words = ("1", "/send", *re.findall("[a-z_]+", regex), "x/y", "0" * 32)
    for form, names in reversed(normalize(regex)):
        choices = ([known[name]] if name in known else words for name in names)
        for values in product(*choices):
            path = "/" + form % dict(zip(names, values, strict=True))
            try:
                if resolve(path).func is view:
                    return path
            except Resolver404:
                continue
    raise AssertionError(f"No path reaches {regex}. Add a word that fits it.")


@pytest.fixture(scope="module")
def routes():
    found = []
    for regex, view in walk(get_resolver().url_patterns):
        path, view_class = template_of(regex, view), getattr(view, "view_class", None)
        names = view_class.http_method_names if view_class else ("get", "post")
        handled = [name for name in names if not view_class or hasattr(view_class, name)]
        found += [(name.upper(), path, view) for name in handled if name != "head"]
    return found


@pytest.fixture(scope="module")
def make_user(users_site, backend_token, as_user, scripts):
    """Makes a user whose session has used tools, and waits for an approval and an answer."""

    def make(way_in):
        name = new_id()
        client = as_user(name, "bank")
        if way_in == "token":
            token = ok(users_site.agent("bank", backend_token).post(f"/users/{name}/token"))[
                "token"
            ]
            client = users_site.agent("bank", token)
        reads = [call("risk", account="withheld"), call("risk", account="withheld-unknown")]
        steps = (
            calls(*reads, text=f"Hello, {name}.", reasoning="withheld"),
            calls(call("ask", question=f"{name}?"), call("transfer", to="withheld")),
        )
        chat = scripts.start(client, name, *steps)
        chat.name, chat.call_id = name, data(chat.settle(), "question.requested")[0]["callId"]
        return chat

    return make


def request(http, method, template, session_id, call_id):
    path = template.format(sessionId=session_id, callId=call_id)
    query = {"until": "idle"} if path.endswith("/stream") else {}
    if "/playground" in path:
        query = {"sessionId": session_id}
    return http.request(method, path, params=query, json=OPEN.get((method, template)))


def test_the_open_routes_are_those_listed_here(routes):
    opened = [(method, path, view) for method, path, view in routes if method in open_methods(view)]
    assert {(method, path) for method, path, _ in opened} == OPEN.keys()
    # That class is what filters answers and errors. The route that makes a visitor has no caller.
    unfiltered = [path for _, path, view in opened if not issubclass(view.view_class, CallerView)]
    assert unfiltered == ["/bank/v1/visitors"]


@pytest.mark.parametrize("way_in", ["token", "header"])
def test_no_route_leaks(users_site, routes, make_user, way_in):
    victim, walker = make_user("header"), make_user(way_in)
    before = victim.events()
    leak = re.compile(f"withheld|{victim.name}|{victim.token[5:]}|billing|agent/tools|Traceback")
    with httpx.Client(
        base_url=users_site.url, headers=walker.agent.headers, trust_env=False
    ) as http:
        # The user's own session is read while its calls are pending, and deleted last.
        for method, template, _ in sorted(
            routes, key=lambda route: (route[0] == "DELETE", route[0] != "GET")
        ):
            route = method, template
            if way_in == "header" and template.startswith("/admin/"):
                continue  # The admin takes only a staff login, so once is enough.
            other = request(http, *route, victim.id, victim.call_id)
            answers = [other]
            if "{sessionId}" in template or "/playground" in template:
                absent = request(http, *route, NO_SESSION, victim.call_id)
                answers.append(request(http, *route, walker.id, walker.call_id))
                assert other.status_code == absent.status_code, route
                if "json" in other.headers["Content-Type"]:
                    assert other.text.replace(victim.id, NO_SESSION) == absent.text, route
            if route in OPEN and "{sessionId}" in template:
                assert other.status_code == 404 or template.endswith("/ws"), route
                assert answers[1].status_code not in (403, 404), route
            for answer in answers:
                if PUBLIC.match(template):
                    assert victim.name not in answer.text, route
                    continue
                assert not leak.search(answer.text + str(answer.headers)), route
                assert answer.status_code < 500, route
                assert route in OPEN or not answer.is_success, route
                if answer.is_redirect:
                    assert re.match("/admin/|/$", answer.headers["Location"]), route
    assert victim.events() == before


def test_what_asgi_serves_by_itself_is_walked_below():
    source = ast.parse((Path(agentserve.__file__).parent / "asgi.py").read_text())
    texts = (node.value for node in ast.walk(source) if isinstance(node, ast.Constant))
    paths = {text for text in texts if isinstance(text, str) and re.match(r"(\(\?:)?/.", text)}
    assert paths == {
        r"(?:/(?P<slug>[^/]+))?/v1/session/(?P<sessionId>[^/]+)/(?P<kind>stream|ws)",
        r"(?:/(?P<slug>[^/]+))?/v1/mcp",
        *("/admin/", "/metrics"),  # These two go on to Django.
    }


def test_websockets_and_mcp_answer_as_if_anothers_session_did_not_exist(make_user):
    victim, walker = make_user("header"), make_user("header").agent
    before = victim.events()

    def told(session_id, token):
        answers = [next(frames(walker, f"session/{session_id}/ws"))]
        arguments = {
            "continue_session": {"continuationToken": token, "message": "Hi"},
            "check_session": {"sessionId": session_id},
            "stop_session": {"sessionId": session_id},
        }
        [listed] = mcp_messages(walker, "tools/list")
        assert {tool["name"] for tool in listed["result"]["tools"]} == {"send_message", *arguments}
        answers += [mcp_call(walker, tool, **given)[0] for tool, given in arguments.items()]
        assert {answer["error"]["code"] for answer in answers} == {"not_found"}
        return answers

    absent = str(told(NO_SESSION, "http:none"))
    assert str(told(victim.id, victim.token)).replace(victim.id, NO_SESSION) == absent
    assert victim.id not in str(told(NO_SESSION, victim.token))
    assert victim.events() == before


def test_a_users_token_does_not_tell_which_other_agents_there_are(users_site, routes, make_user):
    client = make_user("token").agent
    asgi = [("POST", "/bank/v1/mcp", None)]
    for method, template, _ in [*routes, *asgi]:
        if template.startswith("/bank") and method != "OPTIONS":
            path = template.format(sessionId=NO_SESSION, callId="c").removeprefix("/bank")
            told = {
                client.request(method, f"{users_site.url}/{slug}{path}").text.replace(slug, "")
                for slug in ("billing", "nowhere")
            }
            assert len(told) == 1, (method, template)
    with pytest.raises(InvalidStatus):
        next(frames(client, f"/billing/v1/session/{NO_SESSION}/ws"))
