"""Runs one of a build's programs within the build's time, and keeps or logs its output."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentserve.deployments.builds.progress import BuildProgress
from agentserve.harness.processes import Child
from agentserve.harness.sandbox.confinement import Confinement

_MOST_BYTES = 2**20


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str


def run(
    progress: BuildProgress,
    command: Sequence[str | Path],
    cwd: Path,
    *,
    env: Mapping[str, str] | None = None,
    show: Callable[[str], None] | None = None,
    confinement: Confinement | None = None,
) -> Outcome:
    """`show` gets the output as it comes, in whole lines."""
    if confinement:
        launch = confinement.launch(command, cwd, env)
        command, cwd, env = launch.command, launch.cwd, launch.env
    output, shown = bytearray(), 0
    with Child(command, cwd, env=env) as child:
        for chunk in child.output():
            output += chunk[: _MOST_BYTES - len(output)]
            over = child.status is not None or time.monotonic() > progress.deadline
            end = len(output) if over else output.rfind(b"\n") + 1
            if show and end > shown:
                show(output[shown:end].decode(errors="replace"))
                shown = end
            if over:
                break
        if child.status is None:
            raise progress.overdue()
        return Outcome(child.status, output.decode(errors="replace"))
