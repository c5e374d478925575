"""Starts `evals.runs.child` on an agent's files, and reads its reports."""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from agentserve.deployments import archives, confinement
from agentserve.deployments.models import Generation
from agentserve.harness.processes import Child, Launch
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.masking.maskers import mask
from agentserve.sdk.environment import Environment
from agentserve.secrets.store import secret_store

_ENTRY = Path(__file__).with_name("entry.py")
_GRACE_SECONDS = 15
_LAST_BYTES = 2**16
_MOST_JUDGES = 16


@dataclass(frozen=True)
class EvalFilesLocation:
    """Where an agent's evals are on this node, and the packages that they may import."""

    root: Path
    packages: Path | None = None
    confinement: Confinement | None = None

    @classmethod
    def of(cls, generation: Generation) -> Self:
        root, name = archives.unpacked(generation.source_archive), generation.packages_archive
        packages = archives.unpacked(name) if name else None
        code = filter(None, (root, packages))
        return cls(
            root / generation.agent_folder, packages, confinement.for_evals(generation, *code)
        )


class EvalProcess(Child):
    """Leaving the `with` block cancels the run, and gives it time to stop its open turns."""

    def __init__(self, slug: str, files: EvalFilesLocation, request: Mapping[str, Any]) -> None:
        stored = secret_store.for_agent(slug)
        self._judge_env = Environment(stored=stored, withheld=os.environ)
        self._judges, self._answering = ThreadPoolExecutor(_MOST_JUDGES), threading.Lock()
        secrets = {} if files.confinement else dict(stored)
        whole = {
            "slug": slug,
            "root": str(files.root),
            "secrets": secrets,
            "confined": files.confinement is not None,
            **request,
            "hidden": [*secrets, *request.get("hidden", ())],
        }
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        command = [sys.executable, "-P", "-u", str(_ENTRY)]
        command += [str(files.packages)] if files.packages else []
        line = json.dumps(whole).encode() + b"\n"
        launch = Launch(command, os.environ, files.root)
        if files.confinement:
            launch = _confined(launch, files.confinement, request.get("url"))
        super().__init__(
            launch.command,
            launch.cwd,
            env=launch.env,
            input=line,
            errors=self._printed,
            grace=_GRACE_SECONDS,
        )

    def reports(self) -> Iterator[dict[str, Any]]:
        """Yield each report until the process ends, and an empty one whenever it is silent."""
        rest = b""
        for chunk in self.output():
            *lines, rest = (rest + chunk).split(b"\n")
            for report in map(json.loads, lines or [b"{}"]):
                if "judge" in report:
                    self._judges.submit(self._answer, report["judge"])
                yield report

    def _answer(self, asked: Mapping[str, Any]) -> None:
        from evals.runs.judge_relay import answer  # A listing needs no model client.

        line = json.dumps(answer(asked, self._judge_env)).encode() + b"\n"
        # The run may have ended meanwhile.
        with self._answering, suppress(OSError, ValueError):
            while line and self._process.stdin:
                line = line[self._process.stdin.write(line) :]

    def describe_exit(self) -> str:
        descriptor = self._printed.fileno()
        start = max(os.fstat(descriptor).st_size - _LAST_BYTES, 0)
        printed = mask(os.pread(descriptor, _LAST_BYTES, start).decode(errors="replace"))
        last = printed.strip().rpartition("\n")[2][-500:]
        ending = f"The evals' process ended with status {self.status}."
        return f"{ending} Its last line: {last}" if last else ending

    def __exit__(self, *exception: object) -> None:
        self._judges.shutdown(wait=False, cancel_futures=True)
        with self._printed:
            super().__exit__(*exception)


def _confined(launch: Launch, allowed: Confinement, url: str | None) -> Launch:
    """The evals also get the code that runs them, and a way to the server."""
    allowed = replace(allowed, readable=(*allowed.readable, Path(__file__).parents[1]))
    if url and allowed.egress_domains is not None:
        allowed = replace(allowed, egress_domains=(*allowed.egress_domains, urlsplit(url).netloc))
    return allowed.launch(launch.command, launch.cwd)
