"""What a run's figures depend on: the hardware, the system and the source."""

import os
import platform
import re
import resource
import sqlite3
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.compare.environments import python_build


def describe(scratch: Path) -> dict[str, str]:
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    mounts = [m for m in psutil.disk_partitions(all=True) if scratch.is_relative_to(m.mountpoint)]
    disk = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
    return {
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Hardware": f"{cores} cores of {named[1] if named else platform.machine()}, "
        f"{memory:.0f} GiB, data on {disk}",
        "System": f"Linux {platform.release()}, load average {os.getloadavg()[0]:.1f} at the start",
        "agentserve": f"{_commit()} on {python_build(Path(sys.executable))}, "
        f"SQLite {sqlite3.sqlite_version}",
    }


def lift_open_file_limit() -> None:
    """Every stream is an open file, here and in the server, which inherits the limit."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def _commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        # Plain `git describe --dirty` would lock the index.
        git = ["git", "--no-optional-locks", "-C", str(Path(__file__).parent)]
        commit = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True)
        changed = subprocess.check_output([*git, "status", "--porcelain"])
        return commit.strip() + (" with changes" if changed else "")
    return "an unknown commit"
