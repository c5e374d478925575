import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.channels_app.schedules.office_agent import REMINDERS, SCHEDULES, asking, row_of
from tests.console.admin.staff import words
from tests.servers import data, error_of, eventually, ok


def pending(chat):
    return [each["message"] for each in chat.get("/reminders")["reminders"]]


def use(chat, tool, **input):
    """Have the model call a tool, and return the call's result."""
    start = len(chat.settle())
    return data(chat.send(asking(tool, **input)).settle(start), "action.result")[0]


def test_a_reminder_wakes_its_conversation_and_the_answer_goes_out_on_its_channel(schedule_site):
    message = asking("reminders_create", message="Chase it.", after_seconds=0)
    ok(schedule_site.api.post("/channels/desk/ticket", json={"id": "T1", "message": message}))

    _, woken = eventually(
        lambda: len(schedule_site.ledger("T1")) == 2 and schedule_site.ledger("T1")
    )

    assert woken["answer"].startswith("Heard: Reminder set for 20")
    assert woken["answer"].endswith("Z: Chase it.")


def test_the_model_lists_and_cancels_only_its_own_conversations_reminders(schedule_site):
    chat, other = schedule_site.api.start("Hello."), schedule_site.api.start("Hello.")
    at = (datetime.now(UTC) + timedelta(days=2)).strftime("%Y-%m-%dT09:00:00+02:00")
    made = use(chat, "reminders_create", message="Call back.", at=at)["output"]
    assert made["at"] == f"{at[:10]}T07:00:00Z"
    assert use(chat, "reminders_list")["output"]["reminders"] == [made]

    assert "No reminder" in use(other, "reminders_cancel", id=made["id"])["output"]
    assert error_of(schedule_site.api.delete(f"{other.path}/reminders/{made['id']}"))[0] == 404
    assert use(chat, "reminders_cancel", id=made["id"])["output"] == "Cancelled."
    assert pending(chat) == []
    late = use(chat, "reminders_create", message="Too late.", at="2025-01-01T00:00:00Z")
    assert late["isError"] and "in the past. It is now" in late["output"]


def test_a_subagents_reminder_belongs_to_the_conversation_that_it_works_for(schedule_site):
    chat = schedule_site.api.start("Hello.")
    prompt = asking("reminders_create", message="From the clerk.", after_seconds=99)
    use(chat, "task", subagent="clerk", prompt=prompt)
    assert pending(chat) == ["From the clerk."]


def test_a_reminder_waits_behind_an_approval_and_leaves_the_token_valid(schedule_site):
    chat = schedule_site.api.start(asking("refund", order="A1"))
    call_id = chat.wait_for("approval.requested")["callId"]
    schedule_site.server.create_reminder(chat.id, "Meanwhile.", at=datetime.now(UTC))
    eventually(lambda: chat.get()["queued"])

    ok(chat.decide(call_id, "approve"))

    assert chat.wait_for("turn.completed", 2)["result"].endswith("Meanwhile.")
    chat.send("Thanks.")


def test_a_dry_run_or_an_eval_sets_and_cancels_nothing(schedule_site):
    real, dry = schedule_site.api.start("Hello."), schedule_site.api.start("Hello.", dryRun=True)
    live = schedule_site.agent("office", **{"X-Agent-Eval": "live"}).start("Hello.")
    for chat in (dry, live):
        assert not use(chat, "reminders_create", message="No.", after_seconds=99)["isError"]
        assert use(chat, "nudge", message="No.", session=real.id)["output"].startswith("rem_")
        ok(chat.post("/reminders", message="No.", afterSeconds=99))
        assert pending(chat) == []
    use(real, "nudge", message="Yes.")
    assert pending(real) == ["Yes."]


@pytest.mark.parametrize(
    "body",
    [
        {"message": "When?"},
        {"message": " ", "afterSeconds": 1},
        {"message": "x" * 10_001, "afterSeconds": 1},
        {"message": "Both.", "afterSeconds": 1, "at": "2030-01-01T00:00:00Z"},
        {"message": "No zone.", "at": "2030-01-01T00:00:00"},
        {"message": "Far.", "at": "9999-12-31T23:59:59-23:00"},
        {"message": "Far.", "afterSeconds": 1e300},
        {"message": "Back.", "afterSeconds": -1},
    ],
)
def test_a_bad_reminder_is_refused(schedule_site, body):
    chat = schedule_site.api.start("Hello.")
    assert error_of(chat.post("/reminders", **body)) == (400, "invalid_request")


def test_a_repeated_request_makes_one_reminder_and_a_conversation_has_a_limit(schedule_site):
    chat, body = schedule_site.api.start("Hello."), {"message": "Once.", "afterSeconds": 99}
    path, key = f"{chat.path}/reminders", {"Idempotency-Key": "k"}
    first, again = (ok(schedule_site.api.post(path, json=body, headers=key)) for _ in range(2))
    assert first == again
    other = schedule_site.api.post(path, json=body | {"message": "Other."}, headers=key)
    assert error_of(other)[1] == "idempotency_conflict"

    ok(chat.post("/reminders", **body))
    ok(chat.post("/reminders", **body))
    assert "3 pending" in chat.post("/reminders", **body).text
    ok(schedule_site.api.delete(f"{path}/{first['id']}"))
    assert "3 reminders in 24 hours" in chat.post("/reminders", **body).text


def test_an_operator_cancels_a_reminder_and_it_is_erased_with_its_session(schedule_site):
    chat = schedule_site.api.start("Hello.")
    made = schedule_site.server.create_reminder(chat.id, "<b>Water</b>", after=timedelta(hours=1))
    row = row_of(schedule_site.viewer, REMINDERS, made["id"])
    assert "pending <b>Water</b>" in schedule_site.viewer.read(row + "change/")
    assert schedule_site.viewer.submit(row + "cancel/").status_code == 403

    assert "Cancelled by user:operator" in words(schedule_site.operator.submit(row + "cancel/"))

    assert pending(chat) == []
    ok(schedule_site.api.delete(chat.path))
    assert schedule_site.viewer.get(row + "change/").status_code == 404


def test_after_a_crash_a_reminder_fires_once_and_a_run_does_not_send_again(schedule_site):
    (schedule_site.folder / "chore").write_text("linger")
    run = row_of(schedule_site.operator, SCHEDULES, "chore")
    schedule_site.operator.submit(run + "run/")
    eventually(lambda: schedule_site.ledger("lingering"))
    chat = schedule_site.api.start("Hello.")
    chat.settle()
    made = schedule_site.server.create_reminder(chat.id, "Still here.", after=1)

    schedule_site.kill()
    eventually(lambda: time.time() > datetime.fromisoformat(made["at"]).timestamp())
    schedule_site.start()

    assert chat.wait_for("turn.completed", 2)["result"].endswith("Still here.")
    eventually(
        lambda: (
            "completed Run by user:operator · attempt 2"
            in schedule_site.viewer.read(run + "change/")
        )
    )
    assert len(ok(schedule_site.api.get("/sessions", params={"q": "Sent once"}))["sessions"]) == 1
    assert len(data(chat.events(), "message.received")) == 2 and pending(chat) == []
