"""Real servers fire the slots of Berlin's clock. On PostgreSQL two of them share the work."""

from tests.channels_app.schedules.office_agent import SCHEDULES, row_of, set_clock
from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.databases import POSTGRES_URL
from tests.servers import error_of, eventually

NOON = "schedule:noon answered"
# The time in UTC, and what it brings.
AUTUMN = {
    "2026-10-24T10:00:01Z": [NOON],
    "2026-10-25T00:30:01Z": ["night 10-25 02:30+0200", "hourly 10-25 02:30+0200"],
    "2026-10-25T01:30:01Z": ["hourly 10-25 02:30+0100"],
    "2026-10-25T10:30:01Z": ["hourly 10-25 11:30+0100"],
    "2026-10-25T11:00:01Z": [NOON],
}
SPRING = {
    "2027-03-28T00:30:01Z": [NOON, "night 03-27 02:30+0100", "hourly 03-28 01:30+0100"],
    "2027-03-28T01:00:01Z": ["night 03-28 03:00+0200"],
    "2027-03-28T10:00:01Z": [NOON, "hourly 03-28 11:30+0200"],
}
NOONS = """
from channels_app.schedules.models import Run
for run in Run.objects.filter(schedule__name="noon").order_by("id"):
    what = f"{run.slot:%m-%d %H:%M}" if run.slot else f"{run.missed} missed"
    print(f"{what} at {run.created_at:%m-%d %H:%M}")
"""


def test_each_slot_fires_once_across_clock_changes_and_months_of_downtime(start_schedule_site):
    first = start_schedule_site()
    nodes = [first, start_schedule_site(beside=first)] if POSTGRES_URL else [first]
    expected = []

    def fired():
        return sorted(f"{entry['about']} {entry['slot']}" for entry in first.ledger())

    def live_through(times):
        for instant, brought in times.items():
            set_clock(first.env, instant)
            expected.extend(brought)
            eventually(lambda: len(fired()) >= len(expected))
            assert fired() == sorted(expected), instant

    assert error_of(first.agent("office").post("/dev/schedules/noon")) == (404, "not_found")
    live_through(AUTUMN)
    for node in nodes:
        node.stop()
    set_clock(first.env, next(iter(SPRING)))
    for node in nodes:
        node.start()
    live_through(SPRING)
    first.run_python(ADD_USERS)
    viewer = log_in_as(first, "viewer")
    for name, said in {"noon": "missed 152 slots did", "hourly": "missed 1,000 or more"}.items():
        assert said in viewer.read(row_of(viewer, SCHEDULES, name) + "change/")
    for node in nodes:
        node.stop()
        assert "Traceback" not in node.server.log

    assert fired() == sorted(expected)
    assert first.run_python(NOONS).splitlines() == [
        "10-24 10:00 at 10-24 10:00",
        "10-25 11:00 at 10-25 11:00",
        "152 missed at 03-28 00:30",
        "03-27 11:00 at 03-28 00:30",
        "03-28 10:00 at 03-28 10:00",
    ]
