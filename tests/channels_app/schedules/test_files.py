"""Schedules as people write them: in files and in the agent form."""

from datetime import datetime, timedelta

import pytest
from pydantic import ValidationError

from agentserve.deployments.form import AgentForm
from agentserve.loader import LoadError, load
from agentserve.sdk.validation.cron import Timing
from tests.deployments.test_form import write

DIGEST = "---\ncron: 0 9 * * 1-5\ntimezone: Europe/Berlin\n---\nSum up.\n"
SWEEP = '''\
from agentserve import schedule

@schedule("@daily")
def sweep(ctx):
    """Tidy up."""
'''


@pytest.fixture
def schedules(tmp_path):
    def describe(files):
        files = {f"agent/schedules/{name}": text for name, text in files.items()}
        project = load(write(tmp_path, files | {"agent/instructions.md": "Help."}), "desk")
        return {each.pop("id"): each for each in project.describe()["schedules"]}

    return describe


def test_info_has_prompts_and_functions(schedules):
    found = schedules({"digest.md": DIGEST, "sweep.py": SWEEP, "README.md": "Notes."})
    assert found == {
        "digest": {
            "cron": "0 9 * * 1-5",
            "timezone": "Europe/Berlin",
            "when": "At 09:00 on Monday through Friday",
            "description": "",
            "prompt": "Sum up.",
        },
        "sweep": {
            "cron": "0 0 * * *",
            "timezone": "UTC",
            "when": "At 00:00 every day",
            "description": "Tidy up.",
            "prompt": None,
        },
    }


@pytest.mark.parametrize(
    "text",
    [
        "---\ncron: */5 * * * *\n---\nLook.",
        "---\ncron: '*/5 * * * *'\n---\nLook.",
        "---\ncron: */5  * * * *  # often\n---\nLook.",
        "\ufeff---\r\ncron: */5 * * * *\r\ntimezone: utc\r\n---\r\n\r\nLook.\r\n",
        "\n---\ncron:\xa0*/5\xa0* * * *\n---\nLook.",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(schedules, text):
    [found] = schedules({"poll.md": text}).values()
    assert (found["cron"], found["timezone"], found["prompt"]) == ("*/5 * * * *", "UTC", "Look.")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.md": "Sum up."}, r"a.md:1: must start with front matter"),
        ({"a.md": DIGEST.replace("Sum up.", "")}, r"a.md:4: has no prompt"),
        ({"a.md": DIGEST.replace("0 9", "0 25")}, r"a.md:2: .*bad hour"),
        ({"a.md": DIGEST.replace("0 9", "0 0 9")}, r"a.md:2: .*five fields"),
        ({"a.md": DIGEST.replace("* * 1-5", "30 2 *")}, r"a.md:2: .*day"),
        ({"a.md": DIGEST.replace("Europe/", "")}, r"a.md:3: .*did you mean 'Europe/Berlin'"),
        ({"a.md": DIGEST.replace("timezone", "timezon")}, r"a.md:3: .*'timezone'"),
        ({"a.md": DIGEST, "a.py": SWEEP}, r"keep only one of a.md and a.py"),
        ({"a.py": SWEEP.replace("(ctx)", "()")}, r"a.py:3: .*takes one argument, ctx"),
        ({"a.py": SWEEP.replace('("@daily")', "")}, r"a.py:3: .*needs its times"),
        ({"a.py": "x = 1"}, r"defines no schedule"),
    ],
)
def test_a_mistake_is_named_with_its_line(schedules, files, said):
    with pytest.raises(LoadError, match=said):
        schedules(files)


@pytest.mark.parametrize("prompt", ["Sum up.", "---\ncron: * * * * *\n---\nx", "a: b # c", "no"])
def test_a_schedule_of_the_form_loads_as_it_was_typed(tmp_path, prompt):
    row = {"name": "poll", "cron": " */5 * * * * ", "timezone": "asia/tokyo", "prompt": prompt}
    form = AgentForm(instructions="Help.", schedules=[row])
    found = load(write(tmp_path, form.files()), "desk").schedules["poll"]
    assert (found.timing, found.prompt) == (Timing("*/5 * * * *", "Asia/Tokyo"), prompt)


def test_the_form_refuses_two_schedules_of_one_name():
    rows = [{"name": name, "cron": "@daily", "prompt": "Go."} for name in ("a", "A")]
    with pytest.raises(ValidationError, match="two schedules are named 'a'"):
        AgentForm(instructions="Help.", schedules=rows)


def test_approval_for_reminders_covers_the_tools_that_write(tmp_path):
    form = AgentForm(instructions="Help.", tools=["reminders"], approve_tools=["reminders"])
    tools = load(write(tmp_path, form.files()), "desk").describe()["tools"]
    gated = {tool["name"]: tool["needsApproval"] for tool in tools}
    assert gated == {"reminders_create": True, "reminders_list": False, "reminders_cancel": True}


@pytest.mark.parametrize(
    ("cron", "start", "slots"),
    [
        ("0 12 * * *", "2026-10-24T00:00Z", ["24 10:00", "25 11:00", "26 11:00"]),
        ("30 2 * * *", "2026-10-24T12:00Z", ["25 00:30", "26 01:30"]),
        ("30 2 * * *", "2026-10-25T01:10Z", ["26 01:30"]),
        ("30 * * * *", "2026-10-25T00:00Z", ["25 00:30", "25 01:30", "25 02:30"]),
        ("30 * * * *", "2026-10-25T01:10Z", ["25 01:30", "25 02:30"]),
        ("30 2 * * *", "2027-03-27T00:00Z", ["27 01:30", "28 01:00", "29 00:30"]),
        ("0,30 2 * * *", "2027-03-28T00:00Z", ["28 01:00", "29 00:00"]),
    ],
)
def test_slots_follow_berlins_clock_when_it_changes(cron, start, slots):
    timing, at = Timing(cron, "Europe/Berlin"), datetime.fromisoformat(start)
    assert [f"{(at := timing.after(at)):%d %H:%M}" for _ in slots] == slots


@pytest.mark.parametrize("cron", ["*/20 * * * *", "30 2 * * *", "0 9 * * 1-5", "* 2 25 * *"])
def test_the_catch_up_is_the_last_slot_that_was_missed(cron):
    timing = Timing(cron, "Europe/Berlin")
    slots = [timing.after(datetime.fromisoformat("2026-10-23T00:00Z"))]
    for minutes in range(0, 4 * 24 * 60, 37):
        now = slots[0] + timedelta(minutes=minutes)
        while (following := timing.after(slots[-1])) <= now:
            slots.append(following)
        assert timing.latest(slots[0], now) == slots[-1]


@pytest.mark.parametrize(
    ("cron", "same_as"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * WED,FRI-MON", "0 9 * * 3,5,6,0,1"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * FRI-TUE/2", "0 9 * * 5,0,2"),
        ("0 9 ? * Saturday-Sunday", "0 9 * * 6,0"),
        ("0 9 1 November-FEB ?", "0 9 1 11,12,1,2 *"),
        ("58-1 22-2/2 * * *", "58,59,0,1 22,0,2 * * *"),
        ("0 0 30-2 * *", "0 0 30,31,1,2 * *"),
        ("@midnight", "0 0 * * *"),
        ("@annually", "0 0 1 1 *"),
    ],
)
def test_ranges_wrap_around_and_names_may_be_written_out(schedules, cron, same_as):
    [found] = schedules({"a.md": f"---\ncron: {cron}\n---\nGo."}).values()
    slot = datetime.fromisoformat("2026-01-01T00:00Z")
    for _ in range(15):
        slot, before = Timing(same_as, "UTC").after(slot), slot
        assert Timing(found["cron"], "UTC").after(before) == slot
