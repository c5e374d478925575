import json
import shutil
from datetime import datetime, timedelta
from functools import partial

import pytest

from agentserve.providers.recordings import FOLDER_VARIABLE
from evals.recordings import CaseRecordings
from tests.evals.instructed_model import CLERK, ENV, SECRET, by_name, faults, run_all, write

WORLD = """
@case
async def test(t):
    await t.send(do({"read_world": {"name": "world"}}, {"echo": {"text": "$DAY"}}))
    t.log(t.tool_calls[-1].input)
    t.succeeded()
"""


@pytest.fixture(scope="module")
def recording_site(make_site, instructed_model, tmp_path_factory):
    """A server like the one that `--record` and `--replay` start, with a small context window."""
    desk = tmp_path_factory.mktemp("desk")
    folder = shutil.copytree(CLERK, desk / "clerk")
    with (folder / "agent/agent.toml").open("a") as settings:
        settings.write('model = { id = "chat:scripted", context_window = 3000 }\n')
    site = make_site(folder, instructed_model.env | ENV | {FOLDER_VARIABLE: str(desk)})
    site.desk = desk
    yield site
    site.close()


@pytest.fixture
def run_recorded(recording_site, instructed_model, tmp_path):
    def run(mode, source=None, **options):
        write(tmp_path, {"evals/a.py": source} if source else {})
        asked = len(instructed_model.requests)
        recordings = partial(
            CaseRecordings, mode, folder=recording_site.desk, state=recording_site.state_root
        )
        env = instructed_model.env if mode == "record" else {}
        result = run_all(tmp_path, recording_site, recordings, env=env, **options)
        assert (len(instructed_model.requests) > asked) == (mode == "record")
        return result

    run.file = tmp_path / "evals/recordings/a.json"
    return run


def error_of(result):
    [(_, error, _)] = faults(result)
    return error


def test_a_recording_holds_through_new_ids_subagents_a_channel_and_a_judge(
    run_recorded, recording_site
):
    source = """
    @case
    async def test(t):
        jobs = [{"task": {"subagent": "scout", "prompt": do({"peek": {"at": at}})}} for at in "aba"]
        await t.send(do({"open_ticket": {}}, {"echo": {"text": "$ID"}}, jobs))
        t.called_tool("echo", input={"text": t.tool_calls[0].output["ticket"]})
        t.called_tool("peek", count=3)
        await t.judge("It is polite.", model="chat:scripted")
        await t.deliver("tickets/ticket", {"id": 1, "message": "Help"})
        assert t.reply == "Heard 1."
    """
    assert faults(run_recorded("record", source)) == []
    first = run_recorded.file.read_text()
    assert faults(run_recorded("record")) == []

    assert run_recorded.file.read_text() == first
    assert json.loads(first)["format"] == 1
    assert "[secret CLERK_KEY]" in first
    assert not [
        each for each in (SECRET, str(recording_site.state_root), "127.0.0.1") if each in first
    ]
    replayed = run_recorded("replay", repeat=3)
    assert (faults(replayed), replayed.mode) == ([], "replay")
    assert {attempt.cost_usd for attempt in replayed.results[0].attempts} == {0}


def test_each_repeat_and_each_twin_subagent_gets_its_own_answers(run_recorded):
    source = """
    @case
    async def test(t):
        await t.send(do([{"task": {"subagent": "scout", "prompt": '["\\\\u0024N"]'}}] * 2))
        t.log(*(call.output for call in t.tool_calls))
        t.succeeded()
    """
    [recorded] = run_recorded("record", source, repeat=2).results
    [replayed] = run_recorded("replay", repeat=4).results

    said = [attempt.logs[0] for attempt in recorded.attempts]
    assert len({number for line in said for number in line.split()}) == 4
    assert [attempt.logs[0] for attempt in replayed.attempts] == said * 2


def test_a_summarised_conversation_replays(run_recorded):
    source = """
    @case
    async def test(t):
        for number in range(4):
            await t.send(f"{number} " + "word " * 500)
        assert "compaction.completed" in [event.type for event in t.events]
    """
    assert faults(run_recorded("record", source)) == faults(run_recorded("replay")) == []


def test_a_reply_that_was_cut_off_fails_its_turn_in_a_replay_too(run_recorded):
    source = """
    @case
    async def test(t):
        await t.send(do("Half a"))
        [failure] = [event.data for event in t.events if event.type == "turn.failed"]
        assert (failure.code, failure.partial_text, t.reply) == ("output_limit", "Half a", "")
    """
    assert faults(run_recorded("record", source)) == faults(run_recorded("replay")) == []


def test_a_refusal_as_too_long_replays_with_its_recovery(
    run_recorded, instructed_model, monkeypatch
):
    source = """
    @case
    async def test(t):
        for number in range(3):
            await t.send(f"{number} " + "word " * 300)
        assert "overflow" in [getattr(event.data, "reason", "") for event in t.events]
        t.succeeded()
    """
    monkeypatch.setattr(instructed_model, "context_window", 1500)
    assert faults(run_recorded("record", source)) == faults(run_recorded("replay")) == []


def test_drift_is_reported_with_its_difference_even_if_every_check_passes(
    run_recorded, recording_site
):
    source = WORLD.replace("t.succeeded()", "assert t")
    (recording_site.folder / "world").write_text("x" * 500 + " 18 degrees")
    run_recorded("record", source)
    (recording_site.folder / "world").write_text("x" * 500 + " 19 degrees")

    lines = error_of(run_recorded("replay")).splitlines()
    assert lines[0] == "Request 2 has drifted (- recorded, + now):"
    assert lines[1] == f"- message, result: ...{'x' * 58} 18 degrees"
    assert lines[2] == f"+ message, result: ...{'x' * 58} 19 degrees"

    write(run_recorded.file.parents[1], {"config.toml": r"replay_ignore = ['\d+ degrees']"})
    run_recorded("record")
    (recording_site.folder / "world").write_text("x" * 500 + " 5 degrees")
    assert faults(run_recorded("replay")) == []


def test_a_date_may_move_with_the_clock_and_no_further(run_recorded, recording_site):
    def set_world(now, due):
        (recording_site.folder / "world").write_text(f"{now.date()} {now.isoformat()}, due {due}")

    now = datetime.now().astimezone()
    then = now - timedelta(days=30, hours=3)
    set_world(then, "2031-05-06")
    run_recorded("record", WORLD)
    recording = json.loads(run_recorded.file.read_text())
    for step in recording["takes"][0]["sessions"][0]["steps"][1:]:
        step["recordedAt"] = then.isoformat()
    run_recorded.file.write_text(json.dumps(recording))

    set_world(now, "2031-05-06")
    replayed = run_recorded("replay")
    assert (faults(replayed), by_name(replayed)["a"].logs) == ([], [f"{{'text': '{now.date()}'}}"])
    set_world(now, "2031-05-08")
    assert "due 2031-05-08" in error_of(run_recorded("replay"))


def test_more_or_fewer_requests_are_drift(run_recorded):
    source = "@case\nasync def test(t):\n    for _ in range({}): await t.send('Hi')\n    assert t"
    run_recorded("record", source.format(2))
    assert "did not make 1 of the recording's" in error_of(run_recorded("replay", source.format(1)))
    assert "Request 3 is not in the recording" in error_of(run_recorded("replay", source.format(3)))


def test_an_outage_leaves_the_old_recording_and_a_bad_file_is_named(
    run_recorded, instructed_model, monkeypatch
):
    source = "@case\nasync def test(t):\n    await t.send('Hi')\n    assert t"
    assert "recordings/a.json does not exist" in error_of(run_recorded("replay", source))
    run_recorded("record")
    good = run_recorded.file.read_text()
    monkeypatch.setattr(instructed_model, "down", True)

    assert "was not recorded" in error_of(run_recorded("record"))
    assert run_recorded.file.read_text() == good
    run_recorded.file.write_bytes(("\ufeff" + good.replace("\n", "\r\n")).encode())
    assert faults(run_recorded("replay")) == []
    for text, cause in {
        good.replace('"format": 1', '"format": 2'): "is in format 2, and this release reads 1",
        "<<<<<<< HEAD\n" + good: "is not JSON",
        good.replace('"reply"', '"replied"'): "it has no reply",
    }.items():
        run_recorded.file.write_text(text)
        assert cause in error_of(run_recorded("replay"))


def test_a_built_in_tool_may_be_reworded_and_an_authors_may_not(run_recorded):
    run_recorded("record", "@case\nasync def test(t):\n    await t.send('Hi')\n    t.succeeded()")
    recording = json.loads(run_recorded.file.read_text())
    tools = recording["takes"][0]["sessions"][0]["steps"][0]["sent"]["tools"]

    def replay_with_reworded(name):
        tools[name]["description"] = "As it once was."
        run_recorded.file.write_text(json.dumps(recording))
        return run_recorded("replay")

    assert faults(replay_with_reworded("ask")) == []
    for name in ("echo", "task"):
        assert f"- tool {name}, description: As it once" in error_of(replay_with_reworded(name))
