import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.crashes.audit import FAULTS
from tests.databases import POSTGRES_URL

ENV = os.environ | {
    "PYTHONPATH": str(Path(__file__).parents[3]),
    "DATABASE_URL": POSTGRES_URL or "",
}
# Even a run this short meets these. The seed has some of the first messages bring a file.
COVERED = (
    *("turns taken back", "half replies withdrawn", "writes reported as unknown"),
    *("with wait=False", "with an edit", "by two people", "by a group"),
    *("reads tried by another user", "model calls in the ledger", "files uploaded"),
    "events in the answers to sends",
)


def run(module, *arguments):
    command = [sys.executable, "-P", "-m", module, *arguments]
    done = subprocess.run(command, env=ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
def test_sixty_kills_at_random_moments_lose_nothing_and_repeat_nothing(databases, tmp_path):
    run("benchmarks.crashes", "--kills=12", "--host-kills=48", "--seed=7", f"--out={tmp_path}")
    [result] = tmp_path.iterdir()
    part = json.loads(result.read_text())
    assert part["kills"] == {"of the server": 12, "of a host": 48}
    assert part["faults"] == dict.fromkeys(FAULTS, 0)
    assert [name for name in COVERED if not part["covered"][name]] == []
    assert "kills in all: 60\n" in run("benchmarks.crashes.total", str(tmp_path))
