"""Kills a real server and its agents' hosts at random moments under load, and audits what is left.

    python -m benchmarks.crashes --kills 60 --host-kills 940 --seed 1 --out parts
    python -m benchmarks.crashes.total parts

It runs on SQLite, or in a scratch database on the PostgreSQL server at DATABASE_URL. The seed fixes
the work and the delays before the kills, but not how processes are scheduled. SIGTERM or Ctrl-C
ends the kills early, and the audit still runs. On a fault it keeps its data, and exits with 1.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from agentserve.testing import ScriptedModel
from benchmarks.crashes import stored, till
from benchmarks.crashes.audit import FAULTS, audit
from benchmarks.crashes.end_users import EndUsers
from benchmarks.crashes.evidence import Evidence, Lifetime
from benchmarks.crashes.figures import figures_of
from benchmarks.crashes.killer import Killer
from benchmarks.crashes.model import ALL_TOOLS, Model
from benchmarks.crashes.server import RestartingServer
from benchmarks.crashes.total import describe
from benchmarks.databases import scratch_database

_TRACEBACK = re.compile(r"^.*\nTraceback .*\n(?: .*\n)*.*", re.MULTILINE)
_FAULTS_LISTED = 50


def run(options: argparse.Namespace, folder: Path, url: str) -> tuple[Evidence, list[Lifetime]]:
    agents = till.make_copies(folder / "agents", options.agents)
    model = Model(tools=ALL_TOOLS, most_calls=6)
    ledger, reports = folder / "ledger", folder / "hosts"
    ledger.touch()
    reports.touch()
    evidence, stop = Evidence([], {}, {}, model), _stop_signal(options.minutes)
    env = {"TILL_LEDGER": str(ledger), "TILL_HOSTS": str(reports), "DATABASE_URL": url}
    with (
        ScriptedModel(respond=model.respond) as scripted,
        closing(RestartingServer(folder, scripted.env | env)) as victim,
    ):
        killer = Killer(victim, model, reports, options.seed, stop)
        customers = [
            EndUsers(
                victim.url, f"s{options.seed}c{n}", stop, agents[n % len(agents)], victim.staff
            )
            for n in range(options.customers)
        ]
        with ThreadPoolExecutor(len(customers)) as pool:
            running = [pool.submit(customer.run) for customer in customers]
            for each in running:  # One ends early only by a mistake in this program.
                each.add_done_callback(lambda _: stop.set())
            try:
                killer.run(options.kills, options.host_kills)
            except TimeoutError as error:
                evidence.server_errors.append(str(error))
            finally:
                stop.set()
        for customer, finished in zip(customers, running, strict=True):
            finished.result()
            evidence.sessions += customer.sessions
        stored.read_through_api(evidence, victim, agents)
    stored.read_tables(evidence, victim.state_root, url)
    evidence.kills, evidence.tool_runs = killer.kills, till.read_ledger(ledger)
    evidence.server_errors += _TRACEBACK.findall(victim.log_file.read_text())
    return evidence, victim.lives


def _stop_signal(minutes: float) -> threading.Event:
    """Only the kills end. Each customer then finishes its conversation."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        # The main thread may be inside `stop.wait`, and hold the lock that `set` needs.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    signal.setitimer(signal.ITIMER_REAL, minutes * 60)
    return stop


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    return found.stdout.strip() or "unknown"


def _keep(evidence: Evidence, folder: Path, url: str) -> None:
    kept = {
        "sessions": [asdict(session) for session in evidence.sessions],
        "logs": evidence.logs,
        "kills": [asdict(kill) for kill in evidence.kills],
    }
    (folder / "evidence.json").write_text(json.dumps(kept))
    database = f" and in the database {url.rpartition('/')[2]}" if url else ""
    print(f"The run's data is in {folder}{database}.", file=sys.stderr)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=60, help="of the server")
    parser.add_argument("--host-kills", type=int, default=940)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--agents", type=int, default=8, help="copies of the agent")
    parser.add_argument("--customers", type=int, default=12, help="at once")
    parser.add_argument("--minutes", type=float, default=0, help="after which the kills end")
    parser.add_argument("--out", type=Path, help="a folder for this part's result")
    return parser.parse_args()


def main() -> int:
    options, server = _options(), os.environ.get("DATABASE_URL")
    database, commit = "postgresql" if server else "sqlite", _commit()
    name = f"{database}-{options.seed}"
    if result := options.out and options.out / f"{name}.json":
        if result.exists():
            sys.exit(f"{result} exists. Choose another --seed.")
        options.out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"crashes-{name}-", dir=options.out)).resolve()
    is_clean = False
    with scratch_database(server, keep=lambda: not is_clean) as url:
        evidence, lives = run(options, folder, url)
        faults = list(audit(evidence))
        is_clean = not faults
    counts = Counter(kind for kind, _ in faults)
    part = {"commit": commit, "database": database, "seed": options.seed}
    part |= figures_of(evidence, lives)
    part["faults"] = dict.fromkeys(FAULTS, 0) | counts
    part["first faults"] = [f"{kind}: {about}" for kind, about in faults[:_FAULTS_LISTED]]
    if result:
        result.write_text(json.dumps(part))
    print(describe([part]), *part["first faults"], sep="\n")
    if is_clean:
        shutil.rmtree(folder)
    else:
        _keep(evidence, folder, url)
    return int(not is_clean)


if __name__ == "__main__":
    sys.exit(main())
