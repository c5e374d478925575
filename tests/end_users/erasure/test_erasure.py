import json
import os
import time
from contextlib import suppress

import pytest

from agentserve.testing import call, say
from tests.end_users.conftest import new_id, signed
from tests.end_users.erasure.conftest import assert_gone, places_with, unzip
from tests.servers import Chat, data, error_of, eventually, ok
from tests.sessions.scripted_agents import replies


def count(site, module, rows):
    return float(
        site.run_python(f"from {module} import *\nfrom django.db.models import Sum\nprint({rows})")
    )


def leave_traces(site, client, scripts, marker):
    """Have a conversation that puts the marker everywhere that it can go."""
    save = call("memory", action="save", name="note", text=marker)
    scripts.plan(f"nurse {marker}", say(marker))
    scripts.plan(f"peer {marker}", save, say(marker))
    steps = [save, call("jot", text=marker), call("edit", path="a/note.txt", new_text=marker)]
    steps += [call("reminders_create", message=marker, after_seconds=3600)]
    steps += [call("task", subagent="nurse", prompt=f"nurse {marker}")]
    steps += [call("billing__send_message", message=f"peer {marker}"), say(marker)]
    scripts.plan(marker, *steps, call("ask", question=marker))
    sent = client.post("/session", json={"message": marker}, headers={"Idempotency-Key": marker})
    chat = Chat(client, ok(sent))
    chat.wait_for("turn.completed")
    chat.send(marker).wait_for("question.requested")
    rating = {"session_id": chat.id, "agent": "clinic", "rating": "up", "comment": marker}
    site.run_python(f"from sessions.models import Feedback\nFeedback.objects.create(**{rating})")
    (traces := site.state_root / "traces").mkdir(exist_ok=True)
    (traces / f"{chat.id}.ndjson").write_text(json.dumps(chat.events()))
    return chat


def fork_as_staff(site, session_id, at_index):
    """Staff may fork anyone's session. A local program stands in for them, as its owner."""
    set_owner = (
        "from sessions.models import Session\nSession.objects.filter(id={!r}).update(owner={!r})"
    )
    owner = site.run_python(
        f"from sessions.models import Session\nprint(Session.objects.get(id={session_id!r}).owner)"
    )
    site.run_python(set_owner.format(session_id, "loopback"))
    fork = ok(site.agent("clinic").post(f"/session/{session_id}/fork", json={"atIndex": at_index}))
    site.run_python(set_owner.format(session_id, owner))
    return Chat(site.agent("clinic"), fork)


def test_what_u1_typed_is_exported_and_then_nowhere_while_u10_keeps_theirs(
    users_site, as_user, clinic, scripts
):
    gone, kept = new_id(), new_id()
    chat = leave_traces(users_site, as_user("u1", "clinic"), scripts, gone)
    other = leave_traces(users_site, as_user("u10", "clinic"), scripts, kept)
    chat.fork(5)
    deleted = scripts.start(chat.agent, f"old {gone}", call("jot", text=gone), say("Done."))
    deleted.settle()
    ok(chat.agent.delete(deleted.path))  # Its log lines stay.
    fork_as_staff(users_site, chat.id, 5).fork(3)
    fork_as_staff(users_site, chat.id, 0)  # It has only the title and the workspace.
    for client, marker in [
        (chat.agent, gone),
        (other.agent, kept),
        (users_site.agent("clinic"), gone),
    ]:
        assert ok(client.get("/sessions", params={"q": marker}))["sessions"]
    tables = "session event approval feedback searchwords"
    everywhere = {f"agent_sessions_{table}" for table in tables.split()}
    everywhere |= {"memory_entry", "schedules_reminder", "deployments_logline"}
    everywhere |= {"workspaces", "traces"}
    eventually(
        lambda: everywhere <= places_with(users_site, gone) & places_with(users_site, kept), 20
    )
    money = (
        "sessions.models",
        "Spend.objects.filter(top_agent='clinic').aggregate(s=Sum('usd'))['s']",
    )
    spent = count(users_site, *money)

    exported = unzip(clinic.get("/users/u1/export"))
    tables = "sessions events approvals feedback memory reminders log_lines"
    files = {f"files/{chat.id}/clinic/{name}" for name in ("a/note.txt", ".._jotted_ one")}
    with_marker = {name for name, text in exported.items() if gone in text}
    assert with_marker >= {f"{table}.ndjson" for table in tables.split()} | files
    assert len(exported["memory.ndjson"].splitlines()) == 2  # The peer has a note too.
    assert json.loads(exported["user.ndjson"])["principal"] == "person:u1"
    assert not any(kept in text or other.id in text for text in exported.values())

    assert ok(clinic.delete("/users/u1")) == {"ok": True, "finished": True}
    assert {place for place in places_with(users_site, gone) if "sqlite" not in place} == set()
    assert_gone(users_site, rf"{gone}|clinic:?person:u1\b|clinic', 'person:u1\b")
    assert everywhere <= places_with(users_site, kept)
    assert data(other.events(), "question.requested") and count(users_site, *money) == spent > 0
    assert list(unzip(clinic.get("/users/u1/export"))) == ["export.json"]
    assert ok(clinic.delete("/users/u1"))["finished"]
    entries = (
        "AuditEntry.objects.filter(agent='clinic').order_by('id').values_list('action', 'detail')"
    )
    audited = users_site.run_python(f"from agentserve.access.models import *\nprint(*{entries})")
    assert "('user.export', {'user': 'erased'}) ('user.erase', {})" in audited
    assert "u1" not in audited


def test_turns_in_a_shared_session_go_and_the_others_stay(users_site, clinic, scripts, logged):
    host, guest, room, marker = (new_id() for _ in range(4))

    def speak(user, text, turns):
        client = users_site.bare_agent("clinic", **{"X-From": f"person:{user}"})
        sent = ok(client.post("/channels/group/say", json={"text": text, "room": room}))
        eventually(lambda: len(logged(sent["sessionId"], "turn.completed")) == turns)
        return sent["sessionId"]

    scripts.plan(f"nurse {marker}", say(marker))
    delegate = call("task", subagent="nurse", prompt=f"nurse {marker}")
    remind = call("reminders_create", message=marker, after_seconds=3600)
    scripts.plan(room, say("One."), delegate, remind, say(marker), say("Two."), say("Three."))
    speak(host, room, 1)
    speak(guest, marker, 2)
    session_id = speak(host, "Again.", 3)
    end = count(users_site, "sessions.models", f"Session.objects.get(id={session_id!r}).next_index")
    fork = fork_as_staff(users_site, session_id, int(end) - 1)

    def finds(word):
        page = ok(fork.agent.get("/sessions", params={"q": word}))
        return fork.id in [session["sessionId"] for session in page["sessions"]]

    assert finds(marker)
    exported = unzip(clinic.get(f"/users/{guest}/export"))
    assert not any("again" in text.lower() for name, text in exported.items() if "search" in name)
    assert marker in exported["events.ndjson"] and "Again." not in exported["events.ndjson"]

    assert ok(clinic.delete(f"/users/{guest}"))["finished"]
    assert_gone(users_site, f"{marker}|{guest}")
    assert finds("again") and not finds(marker)
    events = fork.events()
    assert replies(events) == ["One.", "Two."]
    assert [event["index"] for event in events] == list(range(len(events)))
    speak(host, "Still there?", 3)
    history = [message["text"] for message in scripts.requests(room)[-1].messages]
    assert history == [room, "One.", "Again.", "Two.", "Still there?"]


def test_a_running_tool_leaves_nothing_behind(users_site, as_user, clinic, scripts):
    user, marker = new_id(), new_id()
    jot = call("jot", text=marker, until_stopped=True)
    chat = scripts.start(as_user(user, "clinic"), marker, jot)
    eventually((users_site.folder / f"began-{marker}").exists)
    assert ok(clinic.delete(f"/users/{user}"))["finished"]
    eventually((users_site.folder / f"ended-{marker}").exists)
    # As a thread that nothing could stop would write.
    (late := users_site.state_root / "workspaces/clinic" / chat.id).mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        (late / "late.txt").write_text(marker)
    assert_gone(users_site, f"{marker}|{user}")


CUT_OFF = """
from django.utils import timezone
from agentserve.access.models import Erasure
from sessions.models import Event, Session
now = timezone.now()
old = now.replace(2020, 1, 1)
many = [
    Session(f"ses_{user}{n}", "clinic", "http", f"{user}{n}", f"person:{user}", user,
            status="waiting", waiting_for="message", next_index=1, updated_at=old)
    for n in range(101)
]
Session.objects.bulk_create(many)
Event.objects.bulk_create(Event(session=s, index=0, type="x", at=now, data=user) for s in many)
"""


def test_a_node_finishes_an_erasure_that_was_cut_off(users_site, as_user, clinic):
    user = new_id()
    ok(clinic.delete(f"/users/{user}"))
    record = "Erasure.objects.filter(pk=Erasure.objects.latest('began_at').pk)"
    pending = f"{record}.update(principal='person:{user}', due_at=None)"
    users_site.run_python(f"user = {user!r}\n{CUT_OFF}\n{pending}")
    refused = as_user(user, "clinic").post("/session", json={"message": "Hello"})
    assert error_of(refused) == (409, "conflict")
    due = "Erasure.objects.exclude(principal='').update(due_at=Now())"
    imports = "from agentserve.access.models import *\nfrom django.db.models.functions import Now"
    users_site.run_python(f"{imports}\n{due}")
    assert_gone(users_site, user)
    assert ok(as_user(user, "clinic").get("/sessions"))["sessions"] == []


@pytest.mark.sqlite
def test_text_that_was_deleted_without_secure_delete_goes_too(users_site, clinic):
    """That is how the first release deleted."""
    marker = new_id()
    users_site.run_python(
        "from django.db import connection\nfrom sessions.models import Prompt\n"
        "connection.cursor().execute('PRAGMA secure_delete=OFF')\n"
        f"Prompt.objects.create(digest='old', content={marker!r} * 20_000).delete()"
    )
    assert places_with(users_site, marker)
    ok(clinic.delete(f"/users/{new_id()}"))
    assert_gone(users_site, marker)


def test_tokens_from_before_an_erasure_stop_working(users_site, clinic, new_visitor, scripts):
    user, visitor = new_id(), new_visitor("clinic")
    given = ok(clinic.post(f"/users/{user}/token"))["token"]
    tokens = [given, signed(user, aud="clinic", iat=int(time.time())), visitor["token"]]
    holders = [users_site.agent("clinic", token) for token in tokens]
    scripts.start(holders[2], f"visitor {user}", say("Hello.")).settle()
    assert [holder.get("/sessions").status_code for holder in holders] == [200] * 3
    for user_id in (user, visitor["userId"]):
        ok(clinic.delete(f"/users/{user_id}"))
    assert {error_of(holder.get("/sessions")) for holder in holders} == {(401, "unauthenticated")}
    assert_gone(users_site, f"{user}|{visitor['userId']}")
    fresh = ok(clinic.post(f"/users/{user}/token"))["token"]
    assert ok(users_site.agent("clinic", fresh).get("/sessions"))["sessions"] == []


def test_it_takes_the_scope_and_a_valid_id(users_site, as_user, clinic):
    chat_only = users_site.agent("clinic", users_site.create_token("chat", "chat"))
    elsewhere = users_site.agent("clinic", users_site.create_token("shop", "users", agent="shop"))
    for client in (chat_only, elsewhere, as_user("u2", "clinic")):
        for response in (client.delete("/users/u2"), client.get("/users/u2/export")):
            assert error_of(response) == (403, "forbidden")
    assert error_of(clinic.delete("/users/user:ada")) == (400, "invalid_request")


MEASURED = """
from evals.experiments.models import Enrolment, Reading
from evals.models import Run
from sessions.models import Session
Session.objects.filter(id=session).update(eval="live")
enrolment = Enrolment.objects.create(session_id=session, experiment="e", unit=f"person:{user}")
Reading.objects.create(enrolment=enrolment, values={user: 1})
for name, sessions in ((user, [session]), ("unrelated", [])):
    run = Run.objects.create(id=f"run_{name}", agent="clinic", status="passed")
    data = {"sessionIds": sessions, "reply": name}
    run.attempts.create(ok=True, duration_ms=0, tokens=0, data=data)
"""


def test_experiment_rows_and_eval_runs_go_and_a_large_file_is_exported_whole(
    users_site, as_user, clinic, scripts
):
    user, content = new_id(), os.urandom(2**20).hex()
    chat = scripts.start(as_user(user, "clinic"), user, say("Hello."))
    chat.settle()
    users_site.run_python(f"user, session = {user!r}, {chat.id!r}\n{MEASURED}")
    (workspace := users_site.state_root / "workspaces/clinic" / chat.id).mkdir(parents=True)
    (workspace / "large.txt").write_text(content)
    (workspace / "link").symlink_to(users_site.state_root / "secret.key")
    exported = unzip(clinic.get(f"/users/{user}/export"))
    files = {name: text for name, text in exported.items() if name.startswith("files/")}
    assert files == {f"files/{chat.id}/clinic/large.txt": content}
    assert {"eval_runs.ndjson", "experiment_readings.ndjson"} <= exported.keys()
    ok(clinic.delete(f"/users/{user}"))
    assert_gone(users_site, user)
    assert count(users_site, "evals.models", "Run.objects.filter(id='run_unrelated').count()") == 1
