import json

from agentserve.testing import call, say
from tests.cli import shell
from tests.end_users.conftest import new_id
from tests.servers import error_of, ok

_CASE = """
from agentserve import User, case


@case
async def customer(t):
    await t.send({user!r}, user=User({user!r}, "Ada", {{"plan": "pro"}}))
    await t.answer("Yes.")
    await t.send("And now?", user="other")
    t.succeeded()
"""


def agentserve(site, *arguments):
    server = ["--url", f"{site.url}/desk", "--bearer-token", site.local_token]
    return shell.agentserve(*arguments, *server).stdout


def test_the_command_line_sends_as_a_customer_and_keeps_the_session(users_site, scripts, as_user):
    user = new_id()
    scripts.plan(user, call("whoami"), say("Hello."))
    agentserve(users_site, "run", "-m", user, "--user", user)
    told = json.loads(scripts.told(user)[0])
    assert (told["user"]["id"], told["owner"]) == (user, "loopback")
    assert ok(as_user(user, "desk").get("/sessions"))["sessions"] == []


def test_an_eval_sends_each_turn_as_a_user(users_site, scripts, tmp_path):
    user = new_id()
    steps = call("ask", question="Sure?"), call("whoami"), say("Hi."), call("whoami"), say("Hi.")
    scripts.plan(user, *steps)
    for name, text in (("evals/users.py", _CASE), ("agent/instructions.md", "Help.")):
        (path := tmp_path / "desk" / name).parent.mkdir(parents=True)
        path.write_text(text.format(user=user))
    agentserve(users_site, "eval", "--dir", str(tmp_path / "desk"))
    first, second = (json.loads(told)["user"] for told in scripts.told(user)[1:])
    assert first == {"id": user, "name": "Ada", "claims": {"plan": "pro"}}
    assert second["id"] == "other"


def test_it_needs_the_scope_users(users_site, as_user):
    body = {"message": "Hello.", "sendAs": {"id": "ada"}}
    for client in (users_site.agent("shop", users_site.create_token("chat")), as_user(new_id())):
        assert error_of(client.post("/session", json=body)) == (403, "forbidden")
