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


def test_a_run_shows_the_outcome_of_its_own_turn_in_a_shared_conversation(office):
    failed = dispatch(office, "chore", "blot")
    assert (failed["status"], failed["reason"]) == ("failed", WHY)
    assert " failed " in office.viewer.read(SCHEDULES, q="chore").partition("0 0 29 2")[2]

    later = dispatch(office, "chore", "log")

    assert (later["status"], later["sessionId"]) == ("completed", failed["sessionId"])
    history = office.viewer.read(row_of(office.viewer, SCHEDULES, "chore") + "change/")
    newest, before = history.partition("History")[2].split("Run by loopback")[:2]
    assert newest.endswith("completed ") and before.endswith("failed ") and WHY in history


def test_a_run_whose_deferred_work_failed_has_failed(office):
    dispatch(office, "chore", "delegate")
    page = row_of(office.viewer, SCHEDULES, "chore") + "change/"
    eventually(lambda: "failed Run by loopback No helper came." in office.viewer.read(page))


def test_a_reminder_whose_turn_failed_is_shown_as_failed(office):
    chat = office.api.start("Hello.")
    made = office.server.create_reminder(chat.id, "FAIL to wake.", after=0)
    chat.wait_for("turn.failed")

    shown = office.viewer.read(f"{REMINDERS}{made['id']}/change/")
    assert f"{made['id']} failed" in shown and WHY in shown
    assert "FAIL to wake." in office.viewer.read(REMINDERS, status="failed")
    assert "FAIL to wake." not in office.viewer.read(REMINDERS, status="fired")


def test_a_delivery_whose_turn_failed_is_shown_as_failed(office):
    sent = office.api.post("/channels/desk/ticket", json={"id": "F1", "message": "FAIL please."})
    chat_of(office.api, ok(sent)["sessionId"]).wait_for("turn.failed")
    uid = sent.headers["X-Agent-Delivery"]

    assert WHY in office.viewer.read(row_of(office.viewer, DELIVERIES, uid) + "change/")
    assert "turn failed" in office.viewer.read(DELIVERIES, q=uid, status="failed")
    assert "/ticket" not in office.viewer.read(DELIVERIES, q=uid, status="completed")
