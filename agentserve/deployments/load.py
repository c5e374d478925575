"""Loads an agent into this process, from a folder or from a generation's archives."""

import gc
import logging
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import replace
from importlib import invalidate_caches
from pathlib import Path

from agentserve.agent_files.modules import forget
from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.loader import LoadError, Problem, Project, load
from agentserve.loader.declarations.subagents import as_generation
from agentserve.secrets.store import secret_store

logger = logging.getLogger("agentserve.catalog")

# Third-party packages cannot be unloaded, so the first version of each stays until a restart.
_offered: dict[str, str] = {}
# Each loaded project, with how many polls have found it out of service.
_projects: weakref.WeakKeyDictionary[Project, int] = weakref.WeakKeyDictionary()
# A finalizer can run in the middle of any code that reads sys.modules, so it only leaves a note.
_unused: deque[str] = deque()


def mount_folder(folder: Path) -> Mount:
    return _mount(folder.name, folder, "")


def mount_generation(slug: str, generation: Generation) -> Mount:
    try:
        source = archives.unpacked(generation.source_archive)
        if generation.packages.keys() - _offered.keys():
            sys.path.append(str(archives.unpacked(generation.packages_archive)))
            invalidate_caches()
            _offered.update(generation.packages | _offered)
    except archives.UNREADABLE as error:
        problem = Problem(".", None, f"the archive of {generation} cannot be read: {error}")
        logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
        retry_at = time.monotonic() + get_config().lease_seconds
        return Mount(slug, None, [problem], deployed=True, retry_at=retry_at)
    return replace(_mount(slug, source, str(generation.number)), deployed=True)


def changed_packages(generation: Generation) -> str:
    """Say which loaded packages a generation wants in another version; nothing if none."""
    return "; ".join(
        f"{name} {_offered[name]} is loaded, and {generation} needs {version}"
        for name, version in generation.packages.items()
        if _offered.get(name, version) != version
    )


def loaded_packages() -> set[str]:
    return {project.package for reference in _projects.keyrefs() if (project := reference())}


def unload_unused(in_service: Collection[Project | None]) -> None:
    """Drop the modules of the projects that nothing holds any more."""
    if _is_collection_due(in_service):
        gc.collect()
    while _unused:
        forget(_unused.popleft())


def _is_collection_due(in_service: Collection[Project | None]) -> bool:
    """A finished turn may hold its project in a cycle. A call may too, so look ever more rarely."""
    looks = []
    for reference in _projects.keyrefs():
        if (project := reference()) and project not in in_service:
            _projects[project] += 1
            looks.append(_projects[project])
    return any(count.bit_count() == 1 for count in looks)


def _mount(slug: str, folder: Path, generation: str) -> Mount:
    """Load on a thread of its own, which an import that hangs may keep."""
    outcome: Future[Mount] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(_load(slug, folder, generation))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name=f"load-{slug}", daemon=True).start()
    seconds = get_config().import_seconds
    try:
        mount = outcome.result(seconds)
    except TimeoutError:
        late = Problem("agent/", None, f"an import did not finish in {seconds:g} s")
        mount = Mount(slug, None, [late])
    for problem in mount.problems:
        logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
    for warning in mount.project.warnings if mount.project else ():
        logger.warning("%s: %s", slug, warning, extra={"agent": slug})
    return mount


def _load(slug: str, folder: Path, generation: str) -> Mount:
    try:
        project = load(folder, slug, secret_store.for_agent(slug))
    except LoadError as error:
        return Mount(slug, None, error.problems)
    project = as_generation(project, generation or project.generation)
    # The catalog, a turn or a direct call holds the project for as long as it needs the modules.
    weakref.finalize(project, _unused.append, project.package)
    _projects[project] = 0
    return Mount(slug, project)
