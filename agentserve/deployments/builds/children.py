"""Runs a build's programs, so that none outlives its time or the build."""

import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

from agentserve.deployments.builds.progress import BuildError, Progress

_MOST_BYTES = 2**20
# It leads the program's process group, and kills that when its input ends. So the whole tree
# goes even when the worker is killed and can clean up nothing.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


@dataclass(frozen=True)
class Outcome:
    """`status` is None when the program was stopped after its `seconds`."""

    status: int | None
    output: str


def run(
    progress: Progress,
    command: Sequence[str | Path],
    cwd: Path,
    *,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    seconds: float = float("inf"),
    live: bool = False,
) -> Outcome:
    """With `live`, the output goes to the log as it comes."""
    deadline = min(time.monotonic() + seconds, progress.deadline)
    with subprocess.Popen(_GUARD, stdin=PIPE, process_group=0) as guard:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            process_group=guard.pid,
        )
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(stdin)
        with child.stdout:
            outcome = _follow(child, child.stdout.fileno(), deadline, progress if live else None)
    child.kill()  # In case it left its group.
    child.wait()
    if outcome.status is None and deadline == progress.deadline:
        raise BuildError(f"The build did not finish in {progress.seconds:g} s.")
    return outcome


def _follow(
    child: subprocess.Popen[bytes], pipe: int, deadline: float, log: Progress | None
) -> Outcome:
    """Read until the program ends. What it started may hold the pipe open for longer."""
    output, shown = bytearray(), 0
    while True:
        status = child.poll()
        chunk = os.read(pipe, _MOST_BYTES) if select.select([pipe], [], [], 0)[0] else b""
        output += chunk[: _MOST_BYTES - len(output)]
        over = status is not None or time.monotonic() > deadline
        end = len(output) if over else output.rfind(b"\n") + 1
        if log and end > shown:
            log.show(output[shown:end].decode(errors="replace"))
            shown = end
        if over:
            return Outcome(status, output.decode(errors="replace"))
        if not chunk:
            time.sleep(0.02)
