"""Lists an agent's eval cases in a child process, and caches the list."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.deployments import archives
from agentserve.deployments.generation_header import built_generation
from evals.runs.launcher import EvalFilesLocation, EvalProcess
from evals.runs.schemas import Cases, CaseSummary

# The last answer for each agent, with what it was for.
_known: dict[str, tuple[object, Cases]] = {}
_asking: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def cases_of(mount: Mount) -> Cases:
    project = mount.loaded()
    files = EvalFilesLocation(project.root)
    if mount.deployed:
        try:
            files = EvalFilesLocation.of(built_generation(mount.slug, int(project.generation)))
        except archives.UNREADABLE as error:
            return Cases(cases=[], problems=[f"The generation's archive cannot be read: {error}"])
    if not (files.root / "evals").is_dir():
        return Cases(cases=[], problems=[])
    version = files, project.generation, sorted(_stamps(files.root))
    with _asking[mount.slug]:
        was, cases = _known.get(mount.slug, (None, None))
        # A problem may be fixed from outside the folder, as by installing a package.
        if cases is None or cases.problems or was != version:
            cases = _ask(mount.slug, files, project.declared_secrets)
            _known[mount.slug] = version, cases
        return cases


def _stamps(root: Path) -> Iterator[tuple[str, int, int]]:
    """Cases can be made from data anywhere in the project, but it mostly lies in these places."""
    paths = [*root.glob("*"), *root.glob("evals/**/*"), *root.glob("fixtures/**/*")]
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield str(path), (found := path.stat()).st_mtime_ns, found.st_size


def _ask(slug: str, files: EvalFilesLocation, hidden: list[str]) -> Cases:
    seconds = get_config().import_seconds
    deadline = time.monotonic() + seconds
    with EvalProcess(slug, files, {"hidden": hidden}) as child:
        for report in child.reports():
            if "cases" in report or "problems" in report:
                cases = [CaseSummary(**case) for case in report.get("cases", ())]
                return Cases(cases=cases, problems=report.get("problems", []))
            if time.monotonic() > deadline:
                child.kill()
                return Cases(cases=[], problems=[import_timeout_message(seconds)])
        return Cases(cases=[], problems=[child.describe_exit()])


def import_timeout_message(seconds: float) -> str:
    return f"An import in evals/ did not finish in {seconds:g} s."
