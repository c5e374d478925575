"""Starts `evals.runs.child` on an agent's files, and reads its reports."""

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.masking.maskers import mask
from agentserve.secrets.store import secret_store

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 15
_LAST_BYTES = 2**16


@dataclass(frozen=True)
class EvalFilesLocation:
    """Where an agent's evals are on this node, and the packages that they may import."""

    root: Path
    packages: Path | None = None

    @classmethod
    def of(cls, generation: Generation) -> Self:
        packages = generation.packages_archive
        root = archives.unpacked(generation.source_archive)
        return cls(root, archives.unpacked(packages) if packages else None)


class EvalProcess:
    def __init__(self, slug: str, files: EvalFilesLocation, request: Mapping[str, Any]) -> None:
        secrets = dict(secret_store.for_agent(slug))
        whole = {
            "slug": slug,
            "root": str(files.root),
            "packages": str(files.packages or ""),
            "secrets": secrets,
            **request,
            "hidden": [*secrets, *request.get("hidden", ())],
        }
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "evals.runs.child"],
            cwd=files.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._reports = self._process.stdin, self._process.stdout
        with suppress(BrokenPipeError):
            self._stdin.write(json.dumps(whole).encode() + b"\n")
            self._stdin.flush()

    def reports(self) -> Iterator[dict[str, Any]]:
        """Yield each report until the process ends, and an empty one whenever it is silent."""
        rest = b""
        while True:
            alive = self._process.poll() is None
            ready = select.select([self._reports], [], [], _POLL_SECONDS * alive)[0]
            chunk = os.read(self._reports.fileno(), 2**20) if ready else b""
            # A process that an eval forked may hold the pipe open for longer.
            if not chunk and (ready or not alive):
                return
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines or [b"{}"])

    def describe_exit(self) -> str:
        """Say how a process ended that never reported `done`."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        descriptor = self._printed.fileno()
        start = max(os.fstat(descriptor).st_size - _LAST_BYTES, 0)
        printed = mask(os.pread(descriptor, _LAST_BYTES, start).decode(errors="replace"))
        last = printed.strip().rpartition("\n")[2][-500:]
        ending = f"The evals' process ended with status {self._process.returncode}."
        return f"{ending} Its last line: {last}" if last else ending

    def kill(self) -> None:
        self._process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Cancel the run, and give it time to stop the turns that it has open."""
        with suppress(BrokenPipeError):
            self._stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.stdin = None
            self._process.communicate(timeout=_GRACE_SECONDS)
        self.kill()
        self._process.wait()
        self._reports.close()
        self._printed.close()
