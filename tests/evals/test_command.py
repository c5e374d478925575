import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from agentserve.cli.project import scaffold
from agentserve.loader.evals.suite import load_evals
from evals.case_writer import CannotWrite, save_case
from tests.cli.shell import COMMAND, agentserve, environment, printed
from tests.evals.instructed_model import CLERK, ENV, write
from tests.servers import eventually, ok

CASES = """
print("Loading")
@case(tags=["smoke"])
async def good(t):
    '''It hears.'''
    await t.send("Hello")
    t.succeeded()
@case
async def bad(t):
    await t.send(do("<\\x1b[2J&"))
    t.log(t.reply)
    assert t.reply == "Fine"
"""


@pytest.fixture
def project(tmp_path):
    return write(shutil.copytree(CLERK, tmp_path / "clerk"), {"evals/talk.py": CASES})


def test_a_run_on_its_own_server_records_saves_traces_and_starts_no_listener(
    project, instructed_model
):
    env = (
        instructed_model.env | ENV | {"AGENTSERVE_MODEL": "chat:scripted", "SHOP_DIR": str(project)}
    )
    env["DATABASE_URL"] = f"postgresql:///never?host={project}"
    # As on a cluster's worker, whose deploy gate starts such a server too.
    env |= {"AGENTSERVE_REQUESTS": "0", "AGENTSERVE_AGENTS": "another"}
    write(project, {"evals/__init__.py": ""})
    options = ["--json", "--record", "--repeat", 2, "--junit", "out/report.xml"]
    unsafe = [sys.executable, "-m", "agentserve"]

    done = agentserve("eval", *options, cwd=project, env=env, code=1, command=unsafe)

    result = printed(done)
    assert (result["ok"], result["passed"], result["failed"]) == (False, 1, 1)
    bad, good = result["results"]
    assert good["passRate"] == pytest.approx({"estimate": 1, "low": 0.3424, "high": 1}, abs=1e-4)
    trace = Path(unquote(bad["attempts"][0]["traceUrl"].removeprefix("file://")))
    assert json.loads(trace.read_text().splitlines()[1])["type"] == "message.received"
    assert "[4/4] talk/" in done.stderr
    assert len(json.loads((project / "evals/recordings/talk/good.json").read_text())["takes"]) == 2
    assert not (project / "listening").exists()
    report = ElementTree.parse(project / "out/report.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    assert "log: <\\x1b[2J&" in report.find("*/testcase[@name='talk/bad']/failure").text


def test_a_failure_shows_both_sides_and_links_to_the_trace(project, eval_site):
    done = agentserve("eval", "talk", "--url", eval_site.url, "--no-stream", cwd=project, code=1)

    lines = [line.strip() for line in done.stdout.splitlines()]
    assert lines[0].startswith("FAIL  talk/bad ")
    assert lines[1:4] == [
        "assert failed at evals/talk.py:15",
        "expected: t.reply == 'Fine'",
        "happened: t.reply is '<\\x1b[2J&'",
    ]
    assert lines[5].startswith(f"trace: {eval_site.url}/clerk/playground?sessionId=ses_")
    assert lines[-1].startswith("1 passed, 1 failed")
    assert "\x1b" not in done.stdout and "[1/2]" not in done.stderr
    assert (eval_site.folder / "listening").exists()


def test_a_terminal_shows_what_is_running_and_ctrl_c_stops_it(project, eval_site):
    write(project, {"evals/talk.py": '@case\nasync def slow(t): await t.send(do("Hold on."))'})
    agent, (screen, terminal) = eval_site.agent("clerk"), pty.openpty()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Children inherit an ignored one.

    def sessions():
        return ok(agent.get("/sessions", params={"q": "talk/slow"}))["sessions"]

    with subprocess.Popen(
        [*COMMAND, "eval", "--url", eval_site.url],
        cwd=project,
        env=environment({"TERM": "xterm", "COLUMNS": "80"}),
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        while b"talk/slow" not in shown:
            shown += os.read(screen, 4096)
        eventually(sessions)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # How a terminal says that its program has ended.
            while os.read(screen, 4096):
                pass
        assert b"The run was cancelled." in process.communicate()[0]
    os.close(screen)

    assert process.returncode == 130
    eventually(lambda: sessions()[0]["waitingFor"] == "message")


def test_listing_exits_with_0_and_no_match_with_2(project):
    [case] = printed(agentserve("eval", "--list", "--json", "--tag", "smoke", cwd=project))["cases"]
    assert (case["id"], case["description"]) == ("talk/good", "It hears.")
    assert "did you mean 'talk'?" in agentserve("eval", "tlak", cwd=project, code=2).stderr
    assert not (project / ".agentserve").exists()


def test_save_writes_a_case_from_a_servers_session(project, eval_site):
    chat = eval_site.agent("clerk").start("Where is my café order?")
    chat.settle()

    saved = printed(
        agentserve("eval", "save", chat.id, "--url", eval_site.url, "--json", cwd=project)
    )

    assert saved["id"] == "saved/where-is-my-cafe-order"
    with load_evals(project) as suite:
        assert [case.id for case in suite.select(tags=["saved"])] == [saved["id"]]
    for name, cause in {saved["id"]: "already exists", "../agent/tools/x": "cannot name"}.items():
        with pytest.raises(CannotWrite, match=cause):
            save_case(project, name, "")


def test_init_writes_a_smoke_eval_and_keeps_one_that_is_there(tmp_path):
    scaffold.write(tmp_path / "new")
    with load_evals(tmp_path / "new") as suite:
        assert [(case.id, case.tags) for case in suite.cases] == [("words/counts", ("smoke",))]
    write(tmp_path / "old", {"evals/words.py": b"# Mine"})
    assert "evals/words.py" not in scaffold.write(tmp_path / "old")
    assert (tmp_path / "old/evals/words.py").read_text() == "# Mine"
