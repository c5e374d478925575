"""Runs that someone asks for, under `--dev`."""

import pytest

from agentserve.client import ApiError
from tests.channels_app.schedules.office_agent import (
    SCHEDULES,
    chat_of,
    dispatch,
    row_of,
    set_clock,
)
from tests.console.admin.staff import words
from tests.console.admin.test_double_click import form_on
from tests.servers import data, error_of, eventually, ok, types


def test_a_prompt_runs_as_a_task_session(schedule_site):
    answer = schedule_site.server.dispatch_schedule("noon")
    chat = chat_of(schedule_site.api, answer["sessionId"])
    events = chat.settle()

    assert data(events, "turn.completed")[0]["result"] == "Heard: Sum up the day."
    assert (events[0]["data"]["channel"], types(events)[-1]) == ("schedule", "session.completed")
    assert answer["playgroundUrl"].endswith(chat.id) and chat.get()["title"] == "noon"
    refused = chat.post("/reminders", message="Later.", afterSeconds=1)
    assert error_of(refused) == (409, "task_session")


def test_a_run_parks_on_an_approval_and_its_history_says_so(schedule_site):
    chat = chat_of(schedule_site.api, dispatch(schedule_site, "payday")["sessionId"])
    call_id = chat.wait_for("approval.requested")["callId"]
    page = row_of(schedule_site.viewer, SCHEDULES, "payday") + "change/"
    assert "needs approval" in schedule_site.viewer.read(page) and not schedule_site.ledger(
        "by the clock"
    )

    ok(chat.decide(call_id, "approve"))

    chat.wait_for("session.completed")
    assert len(schedule_site.ledger("by the clock")) == 1
    assert "completed Run by loopback" in schedule_site.viewer.read(page)


def test_runs_with_a_key_continue_one_conversation(schedule_site):
    first, second = (dispatch(schedule_site, "chore", "diary") for _ in range(2))
    assert first["sessionId"] == second["sessionId"] and second["status"] == "completed"
    assert len(data(chat_of(schedule_site.api, first["sessionId"]).events(), "turn.completed")) == 2


@pytest.mark.parametrize(
    ("name", "chore", "status", "reason"),
    [
        ("chore", "fail", "failed", "ValueError: <i>No</i> paper"),
        ("chore", "skip", "skipped", "Nothing to do."),
        ("stuck", "", "failed", "It timed out after 0.01 s."),
    ],
)
def test_a_function_that_does_not_finish_says_why_and_is_not_tried_again(
    schedule_site, name, chore, status, reason
):
    answer = dispatch(schedule_site, name, chore)
    assert (answer["status"], answer["reason"], answer["sessionIds"]) == (status, reason, [])
    assert reason in schedule_site.viewer.read(
        row_of(schedule_site.viewer, SCHEDULES, name) + "change/"
    )


def test_a_request_for_the_wrong_thing_is_refused(schedule_site):
    with pytest.raises(ApiError, match="did you mean 'noon'"):
        schedule_site.server.dispatch_schedule("non")
    as_eval = schedule_site.api.post("/dev/schedules/noon", headers={"X-Agent-Eval": "dry"})
    assert error_of(as_eval) == (400, "invalid_request")


def test_no_slot_fires_by_itself_under_dev(schedule_site):
    page = row_of(schedule_site.viewer, SCHEDULES, "hourly") + "change/"
    set_clock(schedule_site.env, "2026-10-24T10:30:01Z")
    # The look that fires reminders is the one that fires slots, and the alarm rings within 1 s.
    chat = schedule_site.api.start("Hello.")
    schedule_site.server.create_reminder(chat.id, "Time has passed.", after=1.5)
    chat.wait_for("turn.completed", 2)

    shown = schedule_site.viewer.read(page)
    assert "It has not run yet" in shown and "fires no schedule by itself" in shown


def test_an_operator_pauses_runs_and_resumes_and_a_viewer_may_not(schedule_site):
    row = row_of(schedule_site.viewer, SCHEDULES, "night")
    assert "Next run Sun 2026-10-25 02:30 CEST" in schedule_site.viewer.read(row + "change/")
    for button in ("pause", "run", "resume"):
        assert schedule_site.viewer.submit(f"{row}{button}/").status_code == 403
        assert schedule_site.operator.get(f"{row}{button}/").status_code == 405

    paused = words(schedule_site.operator.submit(row + "pause/"))
    assert "night paused" in paused and "Next run" not in paused
    assert "Run by user:operator" in words(schedule_site.operator.submit(row + "run/"))
    assert eventually(lambda: schedule_site.ledger("night")) == [{"about": "night", "slot": None}]
    resumed = schedule_site.operator.act(SCHEDULES, "resume", row.split("/")[-2])
    assert "active Sun 2026-10-25 02:30 CEST" in words(resumed)

    trail = schedule_site.operator.read(
        "/admin/deployments/auditentry/", kind="schedules", q="night"
    )
    assert all(f"schedule.{action}" in trail for action in ("pause", "run", "resume"))


def test_a_double_click_runs_a_schedule_once(schedule_site):
    row = row_of(schedule_site.operator, SCHEDULES, "noon")
    before = schedule_site.operator.read(row + "change/").count("Run by user:operator")
    form = form_on(schedule_site.operator, row + "change/")
    for _ in range(2):
        schedule_site.operator.post(row + "run/", data=form)
    assert schedule_site.operator.read(row + "change/").count("Run by user:operator") == before + 1


def test_openapi_has_the_routes(schedule_site):
    paths = ok(schedule_site.api.get("/openapi.json"))["paths"]
    assert {"/v1/dev/schedules/{id}", "/v1/session/{sessionId}/reminders"} <= set(paths)


@pytest.mark.browser
def test_the_playground_lists_schedules_and_runs_one(schedule_site, page):
    from playwright.sync_api import expect

    page.goto(f"{schedule_site.url}/office/playground?view=agent")
    page.get_by_text("At 12:00 every day (Europe/Berlin)").click()
    expect(page.get_by_text("The <b>midday</b> digest")).to_be_visible()
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_text("Heard: Sum up the day.")).to_be_visible()
