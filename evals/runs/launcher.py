"""Starts `evals.runs.child` on an agent's files, and reads its reports."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.harness.processes import Child
from agentserve.masking.maskers import mask
from agentserve.secrets.store import secret_store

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


class EvalProcess(Child):
    """Leaving the `with` block cancels the run, and gives it time to stop its open turns."""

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
        command = [sys.executable, "-P", "-u", "-m", "evals.runs.child"]
        line = json.dumps(whole).encode() + b"\n"
        super().__init__(
            command, files.root, input=line, errors=self._printed, grace=_GRACE_SECONDS
        )

    def reports(self) -> Iterator[dict[str, Any]]:
        """Yield each report until the process ends, and an empty one whenever it is silent."""
        rest = b""
        for chunk in self.output():
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines or [b"{}"])

    def describe_exit(self) -> str:
        descriptor = self._printed.fileno()
        start = max(os.fstat(descriptor).st_size - _LAST_BYTES, 0)
        printed = mask(os.pread(descriptor, _LAST_BYTES, start).decode(errors="replace"))
        last = printed.strip().rpartition("\n")[2][-500:]
        ending = f"The evals' process ended with status {self.status}."
        return f"{ending} Its last line: {last}" if last else ending

    def __exit__(self, *exception: object) -> None:
        with self._printed:
            super().__exit__(*exception)
