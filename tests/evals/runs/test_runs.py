"""Runs as jobs of a real server."""

import pytest

from agentserve.cli.evals.store_run import store_run
from agentserve.cli.remote.connection import Target
from tests.deployments.operator import INSTRUCTIONS, live, packed
from tests.evals.runs.agents import case, ended, made, read, start, waiting, write
from tests.servers import error_of, eventually, ok


@pytest.fixture
def scratch(operator):
    """Adds files to the mounted agent, for one test."""
    added = []

    def add(files):
        added.extend(files)
        write(operator.folder / "desk", files)

    yield add
    for name in set(added):
        (operator.folder / "desk" / name).unlink()


def test_a_run_stores_each_attempt_and_goes_with_its_sessions(operator, tool_calling_model):
    desk = operator.desk
    run = ended(desk, start(desk, repeat=2, name="first"))
    assert (run["status"], run["planned"], run["passes"], run["tokens"]) == ("failed", 4, 2, 120)
    greets, wrong = run["result"]["results"]
    assert (greets["id"], greets["ok"], wrong["ok"]) == ("greets", True, False)
    assert "bye" in wrong["attempts"][0]["checks"][0]["expected"]
    assert read(desk, "first")["id"] == read(desk, "latest")["id"] == run["id"]
    [session] = wrong["attempts"][1]["sessionIds"]
    assert ok(desk.get(f"/session/{session}"))["owner"] == "loopback"

    page = desk.get(run["playgroundUrl"]).text
    assert "&lt;img src=x&gt;" in page and "<b>bye" not in page
    assert f"sessionId={session}" in page and "95% interval 34% to 100%" in page

    ok(desk.delete("/evals/runs/first"))
    assert error_of(desk.get(f"/evals/runs/{run['id']}")) == (404, "not_found")
    assert error_of(desk.get(f"/session/{session}")) == (404, "not_found")


def test_the_list_of_cases_follows_the_files(operator, scratch):
    listed = ok(operator.desk.get("/evals"))["cases"]
    assert [(c["id"], c["tags"]) for c in listed] == [("greets", ["smoke"]), ("wrong/markup", [])]
    scratch({"evals/typo.py": "import nothing_of_the_kind"})
    [problem] = ok(operator.desk.get("/evals"))["problems"]
    assert problem.startswith("evals/typo.py:1")


def test_an_eval_that_ends_its_process_ends_only_its_run(operator, scratch):
    scratch(case("exits", "import os", "print('going', flush=True)", "os._exit(7)"))
    run = ended(operator.desk, start(operator.desk, ids=["exits"]))
    assert run["status"] == "error"
    assert run["problem"] == "The evals' process ended with status 7. Its last line: going"


@pytest.mark.parametrize(
    "wish", [{"repeat": 0}, {"repeat": 1001}, {"name": "latest"}, {"name": "a/b"}, {"tag": "x"}]
)
def test_a_wish_that_cannot_be_met_is_refused(operator, wish):
    assert error_of(operator.desk.post("/evals/runs", json=wish)) == (400, "invalid_request")


def test_a_local_run_waits_in_the_state_root_and_a_remote_one_is_handed_in(operator):
    local = Target(operator.folder / "desk", operator.site.state_root, None, None, None, False)
    remote = Target(
        operator.folder, None, operator.site.url, operator.site.local_token, "desk", False
    )
    spool = operator.site.state_root / "eval-runs"
    first = store_run(made({"a": "++"}), local, "base")
    (spool / "torn.json").write_text("{")
    assert read(operator.desk, "base")["id"] == first
    second = store_run(made({"a": "--"}), remote)
    found = ok(operator.desk.get("/evals/compare"))
    assert (found["before"]["id"], found["after"]["id"]) == (first, second)
    assert (found["before"]["name"], found["regressions"]) == ("base", ["a"])
    assert [file.name for file in spool.iterdir()] == ["torn.unreadable"]

    again = {"id": second, "result": made({"a": "++"}).model_dump(mode="json")}
    assert ok(operator.desk.post("/evals/results", json=again))["status"] == "failed"
    again["result"]["results"][0]["attempts"][0]["durationMs"] = 10**400
    assert error_of(operator.desk.post("/evals/results", json=again)) == (400, "invalid_request")


def test_a_session_is_saved_once_into_a_mounted_agent(operator, tool_calling_model):
    chat = operator.desk.start("greet")
    chat.settle()
    saved = ok(chat.post("/eval", name="kept/one"))
    file = operator.folder / "desk" / saved["path"]
    assert saved["written"] and file.read_text() == saved["source"]
    for name in ("kept/one", "../outside"):
        assert error_of(chat.post("/eval", name=name)) == (400, "invalid_request")
    file.unlink()


def test_cancelling_stops_the_turns_and_a_crash_repeats_nothing(
    operator, tool_calling_model, tmp_path
):
    def held(count):
        run = start(agent)
        eventually(lambda: marks.exists() and len(marks.read_text()) == count)
        eventually(lambda: read(agent, run)["attempts"] == 1)
        return run

    def turns():
        return [each["status"] for each in ok(agent.get("/sessions"))["sessions"]]

    gate, marks = tmp_path / "gate", tmp_path / "gate.reached"
    operator.unconfined.add("slow")
    live(operator.upload("slow", waiting(gate, 'tags=["smoke"]')))
    agent = operator.site.agent("slow", operator.own_token)
    assert error_of(operator.agent("slow").post("/evals/runs")) == (403, "forbidden")
    assert error_of(operator.agent("slow").get("/evals/runs")) == (403, "forbidden")

    run = held(1)
    assert error_of(agent.delete(f"/evals/runs/{run}")) == (409, "conflict")
    cancelled = ok(agent.post(f"/evals/runs/{run}/cancel"))
    assert (cancelled["status"], cancelled["passes"]) == ("cancelled", 1)
    eventually(lambda: "running" not in turns())

    run = held(2)
    number = operator.send("slow", "redeploy", params={"gate": True})
    eventually(lambda: len(marks.read_text()) == 3, 90)
    operator.site.kill()
    gate.touch()
    operator.site.start()
    cut_off = ended(agent, run)
    assert (cut_off["status"], cut_off["attempts"], cut_off["planned"]) == ("interrupted", 1, 2)
    assert cut_off["result"]["ok"] is False
    # The gate's evals write nothing, so they do run again.
    assert "so they run again" in live(operator.outcome("slow", number))["log"]

    ok(operator.api.delete("/deployments/slow"))
    operator.send("slow", "upload", content=packed(INSTRUCTIONS))
    assert ok(agent.get("/evals/runs"))["runs"] == []
    operator.settled("slow")
