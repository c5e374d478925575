"""Kills a real server at random moments under load, and audits what is left.

    python -m benchmarks.crashes --kills 200 --seed 1

The seed fixes the work and the delays before the kills, but not how processes are scheduled. It
runs on SQLite, or on the empty PostgreSQL database at DATABASE_URL. It exits with 1 on any fault.
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from agentserve import serve
from agentserve.testing import ScriptedModel
from benchmarks.crash_audit import FAULTS, Life, faults_of, recovery_seconds, select
from benchmarks.crash_load import Customer, CustomerSession, Model
from benchmarks.log_rules import Event

AGENT = Path(__file__).parent / "agents" / "till"

_CUSTOMERS = 12
# Recovery is timed only in these lives, since a short one would cut the slow cases off.
_LONG_LIFE_EVERY, _LONG_LIFE_SECONDS = 5, 2.5


class Victim:
    """A server that comes back on the same port and state root."""

    def __init__(self, state_root: Path, env: dict[str, str]) -> None:
        self.lives: list[Life] = []
        self._state_root, self._env = state_root, env
        self._start(port=0)

    def kill_and_restart(self) -> None:
        self.server.process.kill()
        self.lives.append(Life(self._started, self._ready, time.time()))
        self.server.close()
        self._start(httpx.URL(self.server.url).port)

    def _start(self, port: int | None) -> None:
        self._started = time.time()
        self.server = serve(AGENT, env=self._env, state_root=self._state_root, port=port)
        self._ready = (self._state_root / "server.json").stat().st_mtime


def run_load(victim: Victim, kills: int, seed: int) -> list[CustomerSession]:
    chance, closing_time = random.Random(seed), threading.Event()
    url = f"{victim.server.url}/till/v1"
    customers = [Customer(url, f"s{seed}c{n}", closing_time) for n in range(_CUSTOMERS)]
    with ThreadPoolExecutor(_CUSTOMERS) as pool:
        running = [pool.submit(customer.run) for customer in customers]
        try:
            for kill in range(1, kills + 1):
                time.sleep(chance.random() + _LONG_LIFE_SECONDS * (kill % _LONG_LIFE_EVERY == 0))
                victim.kill_and_restart()
                print(f"kill {kill} of {kills}", file=sys.stderr)
        finally:
            closing_time.set()
    for customer in running:
        customer.result()
    return [visit for customer in customers for visit in customer.visits]


def read_logs(url: str) -> dict[str, list[Event]]:
    logs, cursor = {}, ""
    with httpx.Client(base_url=f"{url}/till/v1", trust_env=False, timeout=60) as http:
        while cursor is not None:
            page = http.get("/sessions", params={"cursor": cursor}).raise_for_status().json()
            for session_id in (session["sessionId"] for session in page["sessions"]):
                answer = http.get(f"/session/{session_id}/events", params={"format": "json"})
                logs[session_id] = answer.raise_for_status().json()["events"]
            cursor = page["next"]
    return logs


def read_ledger(path: Path) -> dict[str, list[str]]:
    runs: dict[str, list[str]] = {}
    for tag, call_id in map(str.split, path.read_text().splitlines()):
        runs.setdefault(tag, []).append(call_id)
    return runs


def describe(
    visits: list[CustomerSession],
    logs: list[list[Event]],
    ledger: dict[str, list[str]],
    lives: list[Life],
) -> dict[str, object]:
    events = [event for log in logs for event in log]
    statuses = Counter(data["status"] for data in select(events, "action.result"))
    timed = lives[_LONG_LIFE_EVERY - 1 :: _LONG_LIFE_EVERY]
    return {
        "kills": len(lives),
        "sessions": len(logs),
        "messages accepted": sum(len(visit.accepted) for visit in visits),
        "events streamed": sum(len(visit.streamed) for visit in visits),
        "approvals decided": sum(len(visit.decided) for visit in visits),
        "tool calls": statuses.total(),
        "turns taken back": select(events, "turn.resumed").count({"reason": "crash"}),
        "half replies withdrawn": len(select(events, "message.discarded")),
        "writes reported as unknown": statuses["unknown"],
        "safe calls run again": sum(len(runs) > 1 for runs in ledger.values()),
        "start to ready": _spread([life.ready - life.started for life in lives]),
        "ready to a turn going on": _spread(
            [seconds for log in logs for seconds in recovery_seconds(log, timed)]
        ),
    }


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "not measured"
    return f"median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s, n={len(seconds)}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options, model = parser.parse_args(), Model()
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(respond=model.respond) as scripted:
        ledger_file = Path(folder, "ledger")
        ledger_file.touch()
        env = scripted.env | {"AGENTSERVE_MODEL": "chat:scripted", "TILL_LEDGER": str(ledger_file)}
        victim = Victim(Path(folder, "state"), env)
        try:
            visits = run_load(victim, options.kills, options.seed)
            logs = read_logs(victim.server.url)
        finally:
            victim.server.close()
        ledger = read_ledger(ledger_file)

    unmatched = logs.keys() ^ {visit.session_id for visit in visits}
    faults = [("messages lost or doubled", session_id) for session_id in unmatched]
    for visit in visits:
        if log := logs.get(visit.session_id):
            found = faults_of(visit, log, ledger, model)
            faults += [(kind, f"{visit.session_id} {about}") for kind, about in found]
    for kind, about in faults:
        print(f"{kind}: {about}", file=sys.stderr)
    counts = Counter(kind for kind, _ in faults)
    figures = describe(visits, list(logs.values()), ledger, victim.lives)
    for name, figure in (figures | {kind: counts[kind] for kind in FAULTS}).items():
        print(f"{name}: {figure}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
