import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.crash_audit import FAULTS, faults_of
from benchmarks.crash_load import CustomerSession, Model

ROOT = Path(__file__).parents[3]


@pytest.mark.timeout(600)
def test_thirty_kills_at_random_moments_lose_nothing_and_repeat_nothing(databases, tmp_path):
    run = subprocess.run(
        [
            sys.executable,
            "-P",
            "-m",
            "benchmarks.crashes",
            "--kills=15",
            "--host-kills=15",
            "--seed=7",
        ],
        env=os.environ | databases.prepare(tmp_path) | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    figures = dict(line.split(": ") for line in run.stdout.splitlines())
    assert [figures[name] for name in ("kills", "host kills")] == ["15", "15"]
    assert [figures[name] for name in FAULTS] == ["0"] * len(FAULTS)
    hit = ("approvals decided", "half replies withdrawn", "writes reported as unknown")
    hit += ("with wait=False", "with an edit", "by two people")
    assert all(int(figures[name]) > 0 for name in hit), run.stdout


def test_the_audit_notices_every_kind_of_fault():
    action = {"callId": "c", "toolName": "refund", "input": {"tag": "t"}}
    kinds = {
        "message.received": {"text": "Hi"},
        "message.completed": {"messageId": "m", "text": ""},
        "actions.requested": {"actions": [action]},
        "turn.failed": {"code": "internal_error"},
    }
    log = [
        {"index": index, "type": kind, "turnId": "t", "at": "2026-01-01T00:00:00Z", "data": data}
        for index, (kind, data) in enumerate(kinds.items())
    ]
    visit = CustomerSession(accepted=["Hi", "Lost"], decided={"c": "deny"}, streamed=log[1:])
    found = faults_of(visit, log, {"t": ["c", "c"]}, Model({("Hi", 0): float("inf")}))
    assert {kind for kind, _ in found} == set(FAULTS)
