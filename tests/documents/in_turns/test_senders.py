import threading

from agentserve.testing import call, say
from tests.documents.in_turns.conftest import encoded
from tests.documents.samples import pdf
from tests.end_users.erasure.conftest import assert_gone
from tests.servers import Chat, data, ok

LOCKED = pdf("a", locked=True)


def test_a_user_is_told_of_the_files_that_they_sent_and_not_of_a_tools(talk_to, readers_site):
    talk = talk_to("chat")
    token = readers_site.create_token("backend", "chat", "users")
    talk.agent = readers_site.agent("chat", token, **{"X-Agent-User": "ann"})
    made = call("make", name="internal.pdf", data=encoded(LOCKED))
    talk.model.add(made, call("ask", question="Another copy?"), say("No luck."))
    chat = talk.agent.start("Read.", attachments=[{"name": "first.pdf", "data": encoded(LOCKED)}])
    [question] = data(chat.settle(), "question.requested")
    second = [{"name": "second.pdf", "data": encoded(LOCKED)}]
    ok(chat.post(f"/questions/{question['callId']}", attachments=second))
    told = [each["message"].partition(",")[0] for each in data(chat.settle(), "file.unreadable")]
    assert told == ["first.pdf is encrypted", "second.pdf is encrypted"]


def test_a_stopped_messages_file_is_read_in_the_next_turn_and_erased_with_its_sender(
    talk_to, readers_site
):
    def speak(user, *notes):
        client = readers_site.bare_agent("chat", **{"X-From": f"person:{user}"})
        return ok(client.post("/channels/room/say", json={"notes": notes}))["sessionId"]

    talk, hold, marker = talk_to("chat"), threading.Event(), "words-of-the-guest"
    talk.model.add(say("Never said.", hold=hold), say("Read."), say("Still here."))
    chat = Chat(talk.agent, {"sessionId": speak("host"), "continuationToken": ""})
    talk.model.wait_for_requests(1)
    speak("guest", marker)
    ok(chat.post("/stop"))
    hold.set()
    speak("host")
    chat.settle()
    assert marker in talk.said

    assert ok(talk.agent.delete("/users/guest"))["finished"]
    assert_gone(readers_site, marker)
    speak("host")
    assert data(chat.settle(), "turn.completed")[-1]["result"] == "Still here."
    assert marker not in talk.said
