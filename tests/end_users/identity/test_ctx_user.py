import pytest
from pydantic import ValidationError

from agentserve import Agent, Context, User, Users
from agentserve.sdk.context_parts.kv import DictStore
from agentserve.sdk.principals import as_peer_sees, user_of
from agentserve.testing import call, say
from tests.end_users.conftest import AGENTS, SIGNING_KEY, new_id, on_a_loop, signed
from tests.servers import Chat, error_of, eventually, ok


def ada(site, user, **claims):
    return site.agent("desk", signed(user, aud="desk", name="Ada", **claims))


@pytest.fixture
def outputs(logged):
    return lambda session_id: [result["output"] for result in logged(session_id, "action.result")]


def test_a_subagent_has_the_user_and_a_peer_cannot_take_them_for_its_own(
    users_site, as_user, scripts, logged, outputs
):
    user = new_id()
    scripts.plan(f"clerk {user}", call("whoami"), say("Found."))
    note = call("memory", action="save", name="a", text="From the desk.")
    scripts.plan(f"peer {user}", call("whoami"), note, say("Paid."))
    steps = [call("task", subagent="clerk", prompt=f"clerk {user}")]
    steps += [call("billing__send_message", message=f"peer {user}"), say("Done.")]
    chat = scripts.start(ada(users_site, user), user, *steps)
    eventually(lambda: logged(chat.id, "turn.completed"))
    clerk, peer = (outputs(e["childSessionId"])[0] for e in logged(chat.id, "subagent.started"))
    assert (clerk["user"]["id"], clerk["user"]["name"]) == (user, "Ada")
    assert (peer["user"]["id"], peer["user"]["name"]) == (f"peer:desk:person:{user}", "Ada")
    namesake = as_user(user, "billing")
    assert ok(namesake.get("/sessions"))["sessions"] == []
    own = scripts.start(namesake, f"own {user}", call("memory", action="list"), say("None."))
    own.settle()
    assert outputs(own.id) == ["There are no notes yet."]


def test_a_reminder_a_fork_and_a_hook_have_the_user(users_site, scripts, logged, outputs):
    user = new_id()
    steps = [call("reminders_create", message="Look.", after_seconds=1), say("Set.")]
    steps += [call("whoami"), say("Looked."), call("whoami"), call("memory", action="list")]
    chat = scripts.start(ada(users_site, user, hooked=True), user, *steps, say("Forked."))
    eventually(lambda: len(logged(chat.id, "turn.completed")) == 2)
    notes = f"Entry.objects.filter(owner='person:{user}').count()"
    script = f"from agentserve.memory.models import Entry\nprint({notes})"
    eventually(lambda: users_site.run_python(script) == "1")
    fork = chat.fork(len(chat.events()) - 1, message="Again.")
    fork.settle()
    _, reminded, forked, notes = outputs(fork.id)
    assert reminded == forked and (forked["user"]["id"], forked["user"]["name"]) == (user, "Ada")
    assert notes == {"hook": f"{user} Ada"}


def test_each_turn_keeps_its_user_through_the_queue_an_approval_and_a_crash(own_site, scripts):
    site = own_site(AGENTS / "desk", scripts.model.env | {"SHOP_SIGNING_KEY": SIGNING_KEY})
    user, operator = new_id(), site.agent("desk")
    token = ok(operator.post(f"/users/{user}/token", json={"name": "Ada"}))["token"]
    steps = call("refund", order="A1"), say("Refunded."), call("whoami"), say("Hello.")
    chat = scripts.start(site.agent("desk", token), user, *steps)
    chat.settle()
    renamed = site.agent("desk", signed(user, aud="desk", name="Lady Lovelace"))
    Chat(renamed, chat.accepted).send("Who am I?", whenBusy="queue")
    site.kill()
    site.start()
    [waiting] = ok(site.agent("desk").get("/approvals"))["approvals"]
    ok(Chat(site.agent("desk"), chat.accepted).decide(waiting["callId"], "approve"))
    chat.wait_for("turn.completed", 2)
    refund, who = scripts.told(user)
    assert user in refund and '"Ada"' in refund
    assert '"Lady Lovelace"' in who

    # No proxy is trusted by default, so a header gives nobody a new address.
    visitors = site.bare_agent("desk")
    answers = (
        visitors.post("/visitors", headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(41)
    )
    assert any(answer.status_code == 429 for answer in answers)


def test_a_channel_may_name_a_customer(users_site, as_user, scripts, logged, outputs, block):
    def mail(sender, **body):
        client = users_site.bare_agent("desk", **{"X-From": sender})
        return client.post("/channels/mail/message", json={"text": user} | body)

    user = new_id()
    scripts.plan(user, call("whoami"), say("Hello."))
    sent = ok(mail(f"person:{user}"))
    eventually(lambda: logged(sent["sessionId"], "turn.completed"))
    assert sent["user"] == outputs(sent["sessionId"])[0]["user"]["id"] == user
    assert error_of(mail("person:github:1042")) == (400, "invalid_request")
    block(user, "desk")
    assert error_of(mail(f"person:{user}")) == (403, "forbidden")
    assert error_of(mail("mailer", **{"as": f"person:{user}"})) == (403, "forbidden")


def test_memory_is_offered_only_for_a_person(users_site, backend_token, scripts, outputs):
    def turn(token):
        name = new_id()
        chat = scripts.start(users_site.agent("desk", token), name, call("whoami"), say("Hello."))
        chat.settle()
        user = outputs(chat.id)[0]["user"]
        return user and user["id"], "memory" in scripts.requests(name)[0].tools

    assert turn(backend_token) == (None, False)
    assert turn(users_site.local_token) == ("local:operator", True)


def test_only_people_are_users_and_only_a_customer_is_bare():
    people = ["user:ada", "slack:U024", "github:octocat", "visitor:1f"]
    assert [user_of(each).id for each in ("person:ada", *people)] == ["ada", *people]
    services = ["token:ci#1", "bearer", "anonymous", "schedule:daily", "github:renovate[bot]"]
    assert {user_of(each) for each in services} == {None}
    assert len(as_peer_sees("a" * 100, "person:" + "x" * 128)) <= 200


def test_a_unit_test_gives_a_context_its_user():
    store = DictStore()
    one, other = (Context(user=User(name), store=store) for name in ("u1", "u10"))
    on_a_loop(one.kv.set("size", 42))
    assert (one.user.id, Context().user) == ("u1", None)
    assert [on_a_loop(ctx.kv.get("size")) for ctx in (one, other)] == [42, None]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"users": {}}, "give secret"),
        ({"users": {"secret": "s3cret-value"}}, "not the key itself"),
        ({"users": {"issuer": "https://id.example"}}, "audience"),
        ({"users": {"issuer": "http://id.example", "audience": "a"}}, "https://"),
        ({"origins": ["*"]}, "not an origin"),
        ({"origins": ["null"]}, "not an origin"),
        ({"origins": ["https://shop.example/chat"]}, "not an origin"),
    ],
)
def test_unsafe_settings_are_refused(settings, why):
    with pytest.raises(ValidationError, match=why):
        Agent(**settings)


def test_origins_are_spelled_as_a_browser_sends_them():
    agent = Agent(users=Users(visitors=True), origins=["HTTPS://Shop.Example:443/"])
    assert agent.origins == ["https://shop.example"]
