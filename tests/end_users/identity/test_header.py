import pytest

from agentserve.testing import call, say
from tests.end_users.conftest import new_id
from tests.servers import error_of


@pytest.mark.parametrize("start", ["plain", "gid://shop/Customer/", "Zoë 山田|"])
def test_a_backend_acts_for_the_user_in_the_header(as_user, scripts, logged, start):
    user = start + new_id()
    chat = scripts.start(as_user(user), user, call("whoami"), say("Hello."))
    chat.settle()
    [result] = logged(chat.id, "action.result")
    assert result["output"] == {
        "user": {"id": user, "name": None, "claims": {}},
        "owner": f"person:{user}",
    }
    assert logged(chat.id, "message.received")[0]["sender"] == f"person:{user}"


def test_the_header_needs_the_scope_users(users_site):
    token = users_site.create_token("only chat")
    response = users_site.agent("shop", token, **{"X-Agent-User": "ada"}).get("/sessions")
    assert error_of(response) == (403, "forbidden")


@pytest.mark.parametrize(
    "header",
    [
        "",
        "x" * 129,
        "a%00b",
        "a%0Ab",
        "%FF",
        "%61da",
        "50%25",
        "github:1042",
        "a/",
        "a/export",
        "..",
    ],
)
def test_a_bad_id_is_refused(backend, header):
    response = backend.get("/sessions", headers={"X-Agent-User": header})
    assert error_of(response) == (400, "invalid_request")
