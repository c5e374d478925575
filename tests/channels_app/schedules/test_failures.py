"""A run, a reminder or a delivery is no success if a turn that it started has failed."""

from tests.channels_app.schedules.office_agent import (
    REMINDERS,
    SCHEDULES,
    chat_of,
    dispatch,
    row_of,
)
from tests.servers import eventually, ok

DELIVERIES = "/admin/channels_app/delivery/"
WHY = "A turn that it started failed with model_error."


def test_a_run_shows_the_outcome_of_its_own_turn_in_a_shared_conversation(schedule_site):
    failed = dispatch(schedule_site, "chore", "blot")
    assert (failed["status"], failed["reason"]) == ("failed", WHY)
    assert " failed " in schedule_site.viewer.read(SCHEDULES, q="chore").partition("0 0 29 2")[2]

    later = dispatch(schedule_site, "chore", "log")

    assert (later["status"], later["sessionId"]) == ("completed", failed["sessionId"])
    history = schedule_site.viewer.read(
        row_of(schedule_site.viewer, SCHEDULES, "chore") + "change/"
    )
    newest, before = history.partition("History")[2].split("Run by loopback")[:2]
    assert newest.endswith("completed ") and before.endswith("failed ") and WHY in history


def test_a_run_whose_deferred_work_failed_has_failed(schedule_site):
    dispatch(schedule_site, "chore", "delegate")
    page = row_of(schedule_site.viewer, SCHEDULES, "chore") + "change/"
    eventually(lambda: "failed Run by loopback No helper came." in schedule_site.viewer.read(page))


def test_a_reminder_whose_turn_failed_is_shown_as_failed(schedule_site):
    chat = schedule_site.api.start("Hello.")
    made = schedule_site.server.create_reminder(chat.id, "FAIL to wake.", after=0)
    chat.wait_for("turn.failed")

    shown = schedule_site.viewer.read(f"{REMINDERS}{made['id']}/change/")
    assert f"{made['id']} failed" in shown and WHY in shown
    assert "FAIL to wake." in schedule_site.viewer.read(REMINDERS, status="failed")
    assert "FAIL to wake." not in schedule_site.viewer.read(REMINDERS, status="fired")


def test_a_delivery_whose_turn_failed_is_shown_as_failed(schedule_site):
    sent = schedule_site.api.post(
        "/channels/desk/ticket", json={"id": "F1", "message": "FAIL please."}
    )
    chat_of(schedule_site.api, ok(sent)["sessionId"]).wait_for("turn.failed")
    uid = sent.headers["X-Agent-Delivery"]

    assert WHY in schedule_site.viewer.read(
        row_of(schedule_site.viewer, DELIVERIES, uid) + "change/"
    )
    assert "turn failed" in schedule_site.viewer.read(DELIVERIES, q=uid, status="failed")
    assert "/ticket" not in schedule_site.viewer.read(DELIVERIES, q=uid, status="completed")
