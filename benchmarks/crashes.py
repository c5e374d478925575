"""Kills a real server and its agent's hosts at random moments under load, and audits what is left.

    python -m benchmarks.crashes --kills 125 --host-kills 375 --seed 1

The seed fixes the work and the delays before the kills, but not how processes are scheduled. It
runs on SQLite, or on the empty PostgreSQL database at DATABASE_URL. It exits with 1 on any fault.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from agentserve import serve
from agentserve.testing import ScriptedModel
from benchmarks.crash_audit import (
    FAULTS,
    Kill,
    ProcessLifetime,
    faults_of,
    recovery_seconds,
    select,
)
from benchmarks.crash_load import (
    PATIENCE_SECONDS,
    TOOLS,
    TOOLS_FOR_TWO,
    Customer,
    CustomerSession,
    Model,
)
from benchmarks.log_rules import Event, defers

AGENT = Path(__file__).parent / "agents" / "till"

_CUSTOMERS = 12
# Recovery is timed only in these lives, since a short one would cut the slow cases off.
_LONG_LIFE_EVERY, _LONG_LIFE_SECONDS = 5, 2.5


class RestartingServer:
    """A server that comes back on the same port and state root."""

    def __init__(self, state_root: Path, env: dict[str, str]) -> None:
        self.lives: list[ProcessLifetime] = []
        self.kills: list[Kill] = []
        self._state_root, self._env = state_root, env
        self._host_ids = Path(env["TILL_LEDGER"] + ".hosts")
        self._start(port=0)
        self.tokens = [self._create_token(name) for name in ("first", "second")]

    def kill_and_restart(self) -> None:
        sent = time.time()
        self.server.process.kill()
        self.server.process.wait()
        self.kills.append(Kill(sent, time.time(), of_host=False))
        self.lives.append(ProcessLifetime(self._started, self._ready, time.time()))
        self.server.close()
        self._start(httpx.URL(self.server.url).port)

    def kill_a_host(self, chance: random.Random) -> None:
        """It may be importing, serving calls, or running again those that the last kill cut off."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(psutil.NoSuchProcess):
                if hosts := self._hosts():
                    sent = time.time()
                    chance.choice(hosts).kill()
                    self.kills.append(Kill(sent, time.time(), of_host=True))
                    return
            time.sleep(0.05)
        raise TimeoutError(f"The server started no host. Its log ends:\n{self.server.log[-2000:]}")

    def _create_token(self, name: str) -> str:
        manage = [sys.executable, "-P", "-m", "agentserve", "manage"]
        scopes = ["--scope", "chat", "--scope", "approve"]
        command = [*manage, "--state-root", str(self._state_root), "create_token", name, *scopes]
        return subprocess.check_output(command, text=True).strip()

    def _hosts(self) -> list[psutil.Process]:
        named = self._host_ids.read_text().split()
        own = psutil.Process(self.server.pid).children(recursive=True)
        return [it for it in own if str(it.pid) in named and it.status() != psutil.STATUS_ZOMBIE]

    def _start(self, port: int | None) -> None:
        # The system uses ids again, so an earlier host's could come to name the fork server.
        self._host_ids.write_text("")
        self._started = time.time()
        self.server = serve(AGENT, env=self._env, state_root=self._state_root, port=port)
        self._ready = (self._state_root / "server.json").stat().st_mtime


def run_load(
    victim: RestartingServer, kills: int, host_kills: int, seed: int
) -> list[CustomerSession]:
    chance, closing_time = random.Random(seed), threading.Event()
    plan = [False] * kills + [True] * host_kills
    chance.shuffle(plan)
    url = f"{victim.server.url}/till/v1"
    customers = [
        Customer(url, f"s{seed}c{n}", closing_time, victim.tokens) for n in range(_CUSTOMERS)
    ]
    with ThreadPoolExecutor(_CUSTOMERS) as pool:
        running = [pool.submit(customer.run) for customer in customers]
        try:
            for number, of_host in enumerate(plan, 1):
                # No host is killed at the start of a life in which recovery is timed.
                is_timed = len(victim.lives) % _LONG_LIFE_EVERY == _LONG_LIFE_EVERY - 1
                is_new = not (victim.kills and victim.kills[-1].of_host)
                time.sleep(chance.random() + _LONG_LIFE_SECONDS * (is_timed and is_new))
                victim.kill_a_host(chance) if of_host else victim.kill_and_restart()
                print(f"kill {number} of {len(plan)}", file=sys.stderr)
        finally:
            closing_time.set()
            for customer in running:  # A customer's fault may be why no host started.
                customer.result()
    return [session for customer in customers for session in customer.sessions]


def read_logs(url: str, token: str) -> dict[str, list[Event]]:
    logs, cursor = {}, ""
    with httpx.Client(base_url=f"{url}/till/v1", trust_env=False, timeout=60) as http:
        http.headers["Authorization"] = f"Bearer {token}"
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
    sessions: list[CustomerSession],
    logs: list[list[Event]],
    tool_runs: dict[str, list[str]],
    victim: RestartingServer,
) -> dict[str, object]:
    lives = victim.lives
    events = [event for log in logs for event in log]
    statuses = Counter(data["status"] for data in select(events, "action.result"))
    timed = lives[_LONG_LIFE_EVERY - 1 :: _LONG_LIFE_EVERY]
    return {
        "kills": len(lives),
        "host kills": sum(kill.of_host for kill in victim.kills),
        "sessions": len(logs),
        "messages accepted": sum(len(session.accepted) for session in sessions),
        "events streamed": sum(len(session.streamed) for session in sessions),
        "approvals decided": sum(len(session.decided) for session in sessions),
        "with wait=False": sum(map(defers, events)),
        "with an edit": sum(len(session.edited) for session in sessions),
        "by two people": sum("earlierApprovers" in d for d in select(events, "approval.resolved")),
        "tool calls": statuses.total(),
        "turns taken back": select(events, "turn.resumed").count({"reason": "crash"}),
        "half replies withdrawn": len(select(events, "message.discarded")),
        "writes reported as unknown": statuses["unknown"],
        "calls failed after two kills": statuses["failed"],
        "safe calls run again": sum(len(runs) > 1 for runs in tool_runs.values()),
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
    parser.add_argument("--kills", type=int, default=125, help="of the server")
    parser.add_argument("--host-kills", type=int, default=375)
    parser.add_argument("--seed", type=int, default=1)
    options, model = parser.parse_args(), Model(tools=(*TOOLS, *TOOLS_FOR_TWO))
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(respond=model.respond) as scripted:
        runs_file = Path(folder, "ledger")
        runs_file.touch()
        env = scripted.env | {"AGENTSERVE_MODEL": "chat:scripted", "TILL_LEDGER": str(runs_file)}
        victim = RestartingServer(Path(folder, "state"), env)
        try:
            sessions = run_load(victim, options.kills, options.host_kills, options.seed)
            logs = read_logs(victim.server.url, victim.tokens[0])
        finally:
            victim.server.close()
        tool_runs = read_ledger(runs_file)

    unmatched = logs.keys() ^ {session.session_id for session in sessions}
    faults = [("messages lost or doubled", session_id) for session_id in unmatched]
    for session in sessions:
        if log := logs.get(session.session_id):
            found = faults_of(session, log, tool_runs, model, victim.kills)
            faults += [(kind, f"{session.session_id} {about}") for kind, about in found]
    for kind, about in faults:
        print(f"{kind}: {about}", file=sys.stderr)
    counts = Counter(kind for kind, _ in faults)
    figures = describe(sessions, list(logs.values()), tool_runs, victim)
    for name, figure in (figures | {kind: counts[kind] for kind in FAULTS}).items():
        print(f"{name}: {figure}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
