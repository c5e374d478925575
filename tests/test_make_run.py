"""The README's first command and first question, on the local model and with no key."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.cli.shell import read_until, started
from tests.test_real_model import turn

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[1]


def test_make_run_answers_the_readmes_question_with_a_real_tool_call(tmp_path):
    [question] = re.findall(r'ask "(.+?)"', (ROOT / "README.md").read_text())
    env = {name: value for name, value in os.environ.items() if name == "AGENTSERVE_CACHE_DIR"}
    env["AGENTSERVE_STATE_ROOT"] = str(tmp_path)
    with started("run", "PORT=0", cwd=ROOT, env=env, command=["make"]) as make:
        try:
            read_until(make.stderr, "Open this link, which signs you in: ")
            origin = re.match(r"http://[^/]+", make.stderr.readline())[0]
            events = turn(f"{origin}/weather", question)
        finally:
            os.killpg(make.pid, signal.SIGTERM)

    [call] = events["actions.requested"][0]["actions"]
    assert call["toolName"] == "convert_temperature"
    assert events["action.result"][0]["status"] == "completed"
    assert "68" in events["turn.completed"][0]["result"]
