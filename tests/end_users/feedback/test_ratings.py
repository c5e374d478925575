"""Rating a turn, where staff then see it, and the eval that a bad answer becomes."""

import pytest

from agentserve.testing import call, say
from tests.console.admin.staff import SESSIONS
from tests.end_users.conftest import new_id
from tests.end_users.feedback.conftest import rate
from tests.servers import Chat, data, ok


def test_a_rating_replaces_the_callers_last_and_shows_beside_its_turn(answered, staff):
    chat, viewer = answered(say("First answer"), say("Second answer")), staff("viewer")
    chat.send("And now?").settle()

    ok(rate(chat, "up", "Splendid"))
    ok(rate(chat, "down", "<b>Too slow</b>\0"))

    transcript = viewer.read(f"{SESSIONS}{chat.id}/change/")
    first, second = transcript.split("And now?")
    assert f"rated down by person:{chat.user_id}" in first
    assert "<b>Too slow</b>" in first
    assert "rated" not in second
    assert "Splendid" not in transcript
    for word, listed in {"down": True, "commented": True, "up": False}.items():
        assert (chat.id in viewer.get(SESSIONS, params={"feedback": word}).text) is listed


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rating": "meh"}, "rating"),
        ({"rating": "up", "comment": "x" * 2001}, "comment: String should have at most 2000 char"),
        ({"rating": "up", "turn_id": "turn_\0none"}, "turnId"),
    ],
)
def test_a_bad_rating_is_refused_with_its_cause(answered, fields, cause):
    response = rate(answered(), **fields)
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith(cause)


def test_only_an_ended_turn_of_a_session_that_the_caller_may_use_is_rated(
    answered, as_user, backend
):
    chat, waiting = answered(), answered(call("ask", question="Which?"))

    assert rate(Chat(as_user(new_id()), chat.accepted), "up").status_code == 404
    assert rate(Chat(backend, chat.accepted), "up").status_code == 403
    assert rate(chat, "up", turn_id=waiting.accepted["turnId"]).status_code == 400
    assert rate(waiting, "up").json()["error"]["code"] == "session_busy"
    fork = chat.fork(chat.events()[-1]["index"])
    ok(rate(fork, "up", turn_id=chat.accepted["turnId"]))


def test_a_visitors_rating_follows_their_sign_in(users_site, answered, new_visitor, as_user, staff):
    token, user_id = new_visitor()["token"], new_id()
    chat = answered(client=users_site.agent("shop", token))
    ok(rate(chat, "down"))

    ok(as_user(user_id).post("/visitors/sign-in", json={"visitorToken": token}))
    ok(rate(Chat(as_user(user_id), chat.accepted), "up"))

    transcript = staff("viewer").read(f"{SESSIONS}{chat.id}/change/")
    assert f"rated up by person:{user_id}" in transcript
    assert "rated down" not in transcript


def test_a_bad_answer_becomes_a_case_that_does_not_expect_it(answered, with_claims, staff):
    user_id = new_id()
    steps = call("whoami"), say("It ships in a year."), say("Bye")
    chat = answered(*steps, client=with_claims(user_id))
    chat.send("Thanks").settle()
    ok(rate(chat, "down", 'It came "today"\nraise SystemExit'))

    def source(name):
        return staff(name).submit(f"{SESSIONS}{chat.id}/eval/", turn=chat.accepted["turnId"]).text

    case = source("operator")
    compile(case, "case.py", "exec")
    assert f'user=User("{user_id}", name="Ada <b>", claims={{"plan": "pro"}}))' in case
    assert r'complaint: It came \"today\"\nraise SystemExit")' in case
    for repeated in ("called_tool", "turn.reply", "Thanks"):
        assert repeated not in case
    assert f'user=User("{user_id}"))' in source("viewer")


def test_a_visitors_case_is_sent_by_a_visitor(users_site, answered, new_visitor, staff, scripts):
    chat = answered(client=users_site.agent("shop", new_visitor()["token"]))
    ok(rate(chat, "down"))

    case = staff("operator").submit(f"{SESSIONS}{chat.id}/eval/", turn=chat.accepted["turnId"]).text

    assert 'user=User("visitor:eval")' in case
    assert 'which was rated down: It ships in a year.")' in case
    scripts.plan(message := new_id(), say("Hello."))
    again = users_site.agent("shop").start(message, sendAs={"id": "visitor:eval"})
    assert data(again.settle(), "message.received")[0]["sender"] == "visitor:eval"
