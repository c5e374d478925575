"""What every function of this agent does: the steps that the test names, in order."""

import asyncio
import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["SHOP_DIR"])
HOARD = "import time; kept = b'x' * 150 * 2**20; time.sleep(600)"
started = []


def record(about):
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"about": about, "pid": os.getpid()}) + "\n")


def is_open(gate):
    return (FOLDER / f"gate-{gate}").exists()


def block(gate):
    subprocess.run(["sh", "-c", 'until [ -e "$0" ]; do sleep 0.2; done', FOLDER / f"gate-{gate}"])


def hang(_):
    time.sleep(600)


def crash(_):
    ctypes.string_at(0)


def crash_once(gate):
    if not is_open(gate):
        (FOLDER / f"gate-{gate}").touch()
        crash(gate)


def keep_gil(_):
    re.match(r"(a+)+$", "a" * 99 + "b")


def hoard(_):
    started.append(b"x" * 300 * 2**20)


def hoard_in_children(_):
    for _ in range(2):
        child = subprocess.Popen([sys.executable, "-c", HOARD], start_new_session=True)
        record(f"child {child.pid}")


def run(steps):
    for name, about in map(str.split, steps):
        globals()[name](about)
    return os.getpid()


async def run_async(steps):
    for step in steps:
        name, about = step.split()
        while name == "wait" and not is_open(about):  # noqa: ASYNC110 (another process opens it)
            await asyncio.sleep(0.01)
        if name != "wait":
            run([step])
    return os.getpid()
