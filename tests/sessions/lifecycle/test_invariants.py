import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.crashes.till import AGENT

# A run that never met one of these would prove little.
MUST_OCCUR = {
    *("approve", "deny", "expire", "cancel"),
    *("completed", "denied", "interrupted", "unknown"),
    *("crash", "message.discarded", "question.answered", "session.forked", "turn.queued"),
    *("approval.updated", "edited", "two people", "deferred approve", "deferred cancel"),
    *("deferred deny", "deferred expire", "deferred completed"),
}


@pytest.mark.timeout(300)
def test_the_log_keeps_its_rules_under_any_order_of_actions_and_crashes(databases, tmp_path):
    """The machine has a process of its own, because it replaces that process's runner."""
    agent = shutil.copytree(AGENT, tmp_path / "till")
    (agent / "agent" / "agent.toml").write_text('tools = ["ask"]\nmax_running_turns = 2\n')
    (tmp_path / "ledger").touch()
    env = databases.prepare(tmp_path / "state") | {
        "PYTHONPATH": str(Path(__file__).parents[3]),
        "AGENTSERVE_DIR": str(agent),
        "AGENTSERVE_STATE_ROOT": str(tmp_path / "state"),
        "AGENTSERVE_MODEL": "anthropic:scripted",
        "TILL_LEDGER": str(tmp_path / "ledger"),
    }
    run = subprocess.run(
        [sys.executable, "-P", "-m", "tests.sessions.lifecycle.state_machine"],
        env=os.environ | env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stdout + run.stderr
    assert MUST_OCCUR - json.loads(run.stdout).keys() == set()
