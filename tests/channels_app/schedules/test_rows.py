"""What becomes of schedules and reminders as an agent changes, with no server running."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone
from django_q.models import Schedule as Alarm

from agentserve.backup.unfinished import end_unfinished
from agentserve.catalog import Mount, catalog
from agentserve.config import get_config
from agentserve.deployments.models import Deployment
from agentserve.jobs.schedules import fire_due
from agentserve.loader import load
from channels_app.models import Delivery, Reach
from channels_app.schedules import actions
from channels_app.schedules.clock import Clock
from channels_app.schedules.models import Reminder, Run, Schedule
from sessions import retention
from sessions.models import Session, Turn
from tests.deployments.test_form import write

pytestmark = pytest.mark.django_db


@pytest.fixture
def scheduler_state(tmp_path, monkeypatch):
    """An agent with a schedule at noon, on a clock that `at` sets."""
    now, clock = [datetime.fromisoformat("2026-06-01T09:00Z")], Clock()
    monkeypatch.setattr(timezone, "now", lambda: now[0])
    # It would close the connection that holds the test's transaction.
    monkeypatch.setattr("django_q.scheduler.close_old_django_connections", lambda: None)

    def serve(cron="0 12 * * *", **mount):
        name = "noon.md" if cron else "README.md"
        files = {
            "agent/instructions.md": "Hi.",
            f"agent/schedules/{name}": f"---\ncron: {cron}\n---\nGo.",
        }
        project = load(write(tmp_path / str(len(list(tmp_path.iterdir()))), files), "desk")
        monkeypatch.setattr(catalog, "mounts", {"desk": Mount("desk", project, **mount)})
        clock.check()

    def at(day_and_time, look=True):
        now[0] = datetime.fromisoformat(f"2026-06-{day_and_time}Z")
        fire_due({})
        if look:
            clock.check()
        return [f"{run.slot:%dT%H:%M}" for run in Run.objects.exclude(slot=None).order_by("id")]

    serve()
    return SimpleNamespace(serve=serve, at=at, clock=clock)


def remind(name, due):
    session = Session.objects.create(
        id=f"ses_{name}", agent="desk", key=name, status="waiting", waiting_for="message"
    )
    due_at = datetime.fromisoformat(f"2026-06-{due}Z")
    Reminder.objects.create(id=name, agent="desk", session=session, message=name, due_at=due_at)


@pytest.mark.django_db(transaction=True)
def test_schedulers_that_look_at_the_same_moment_fire_a_slot_and_a_reminder_once(scheduler_state):
    remind("lunch", "01T12:00")
    scheduler_state.at("01T12:01", look=False)
    together = threading.Barrier(4)

    def look(_):
        together.wait()
        try:
            scheduler_state.clock.check()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, range(4)))

    assert sorted(Delivery.objects.values_list("name", flat=True)) == ["reminder", "run"]


def test_a_clock_that_is_set_back_does_not_fire_a_slot_again(scheduler_state):
    scheduler_state.at("01T12:01")
    scheduler_state.at("01T11:00")
    for paused in (True, False):
        actions.set_paused("desk", "noon", "ann", paused=paused)
    assert scheduler_state.at("01T12:02") == ["01T12:00"]
    assert scheduler_state.at("02T12:01") == ["01T12:00", "02T12:00"]


def missed():
    gaps = Run.objects.filter(slot=None).order_by("id")
    return [(gap.missed, f"{gap.missed_from:%dT%H}", f"{gap.missed_until:%dT%H}") for gap in gaps]


def test_slots_fire_again_after_the_clock_has_jumped_forward_and_back(scheduler_state):
    assert scheduler_state.at("20T12:01") == ["20T12:00"]
    scheduler_state.at("01T09:01")
    assert missed() == []
    assert scheduler_state.at("01T12:01") == ["20T12:00", "01T12:00"]
    assert scheduler_state.at("02T12:01")[-1] == "02T12:00"


def test_a_server_that_starts_after_the_clock_was_put_right_fires_again(scheduler_state):
    scheduler_state.at("20T12:01")
    scheduler_state.at("01T09:01", look=False)
    Clock().check()
    assert f"{Schedule.objects.get().next_at:%dT%H:%M}" == "01T12:00"


def test_a_clock_that_jumps_back_and_forward_repeats_nothing_and_misses_nothing(scheduler_state):
    for day in ("01", "02", "03"):
        scheduler_state.at(f"{day}T12:01")
    scheduler_state.at("01T09:00")
    assert len(scheduler_state.at("03T13:00")) == 3 and missed() == []


def test_deliveries_and_recurring_jobs_go_on_after_the_clock_has_jumped_back(scheduler_state):
    scheduler_state.at("20T12:01")
    Delivery.objects.update(created_at=timezone.now())
    recurring = {retention.erase_expired: 60}
    fire_due(recurring)
    Alarm.objects.filter(minutes=60).update(next_run=timezone.now() + timedelta(minutes=60))

    scheduler_state.at("01T09:01")
    fire_due(recurring)

    assert Delivery.objects.get().due_at <= timezone.now()
    assert Alarm.objects.get(minutes=60).next_run <= timezone.now() + timedelta(minutes=60)


def test_slots_that_were_missed_are_recorded_and_the_last_is_caught_up(scheduler_state):
    assert scheduler_state.at("01T12:01") == ["01T12:00"] and missed() == []
    assert scheduler_state.at("05T13:00") == ["01T12:00", "05T12:00"]
    assert missed() == [(3, "02T12", "04T12")]


def test_missed_slots_are_recorded_when_the_server_comes_back_with_another_cron(scheduler_state):
    scheduler_state.at("03T13:00", look=False)
    scheduler_state.serve("0 18 * * *")
    assert missed() == [(3, "01T12", "03T12")]


def test_a_run_that_has_not_begun_gives_way_to_the_next(scheduler_state):
    scheduler_state.at("01T12:01")
    scheduler_state.at("02T12:01")
    statuses = Delivery.objects.order_by("id").values_list("status", flat=True)
    assert list(statuses) == ["skipped", "waiting"]


def test_a_pause_outlasts_a_deploy_and_is_not_caught_up(scheduler_state):
    actions.set_paused("desk", "noon", "ann", paused=True)
    scheduler_state.serve("0 13 * * *")
    assert scheduler_state.at("03T14:00") == []
    actions.set_paused("desk", "noon", "ann", paused=False)
    assert scheduler_state.at("03T14:01") == []
    assert scheduler_state.at("04T13:01") == ["04T13:00"]


@pytest.mark.parametrize("change", [{"stopped": True}, {"cron": None}])
def test_a_stopped_agent_or_a_removed_file_misses_its_slots(scheduler_state, change):
    scheduler_state.serve(**change)
    assert scheduler_state.at("03T13:00") == [] and not Alarm.objects.exists()
    scheduler_state.serve()
    assert scheduler_state.at("03T13:01") == []
    assert scheduler_state.at("04T12:01") == ["04T12:00"]


def test_no_schedules_leaves_a_slot_to_another_node(scheduler_state, monkeypatch):
    monkeypatch.setattr(get_config(), "schedules", False)
    assert scheduler_state.at("01T12:01") == []
    monkeypatch.setattr(get_config(), "schedules", True)
    assert scheduler_state.at("01T12:02") == ["01T12:00"]


def test_a_restore_catches_up_on_nothing_that_may_have_fired_since_the_backup(scheduler_state):
    remind("past", "02T10:00")
    remind("ahead", "09T10:00")
    scheduler_state.at("03T13:00", look=False)

    end_unfinished()

    assert scheduler_state.at("03T13:01") == []
    assert dict(Reminder.objects.values_list("id", "state")) == {
        "past": "cancelled",
        "ahead": "pending",
    }
    assert scheduler_state.at("04T12:01") == ["04T12:00"]


def test_retention_keeps_a_conversation_until_its_reminder_has_fired(scheduler_state, monkeypatch):
    for name in ("kept", "cancelled"):
        remind(name, "09T10:00")
    Reminder.objects.filter(id="cancelled").update(state="cancelled")
    Session.objects.update(updated_at=timezone.now() - timedelta(days=9))
    monkeypatch.setattr(get_config(), "retention_days", 1)
    chosen = []
    monkeypatch.setattr("sessions.retention.erase", lambda id, **_: bool(chosen.append(id)))
    retention.erase_expired()
    assert chosen == ["ses_cancelled"]


def test_a_deleted_agent_leaves_nothing_to_fire(scheduler_state):
    remind("orphan", "09T10:00")
    Deployment.objects.create(slug="desk").delete()
    assert not any(model.objects.exists() for model in (Schedule, Reminder, Alarm))


@pytest.mark.parametrize(("minutes", "linked"), [((-5, 1, 5), "turn_1"), ((0, 1), None)])
def test_an_upgrade_links_a_fired_reminder_to_its_delivery_and_its_one_turn(
    scheduler_state, minutes, linked
):
    remind("old", "01T10:00")
    scheduler_state.at("01T10:01")
    now, delivery = timezone.now(), Delivery.objects.get()
    Delivery.objects.update(created_at=now, ended_at=now + timedelta(minutes=2))
    Reminder.objects.update(delivery_id="")
    Reach.objects.create(delivery=delivery, session_id="ses_old")
    for each in minutes:
        fields = {"session_id": "ses_old", "state": "failed", "first_index": 0}
        Turn.objects.create(uid=f"turn_{each}", created_at=now + timedelta(minutes=each), **fields)

    import_module("channels_app.migrations.0005_link_turns").link_turns(apps, None)
    import_module("channels_app.schedules.migrations.0003_link_reminders").link_reminders(
        apps, None
    )

    assert Reach.objects.get().turn_id == linked
    assert Reminder.objects.get().delivery_id == delivery.uid
