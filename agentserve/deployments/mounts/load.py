"""Loads an agent for this node, from a folder or from a generation's archives."""

import asyncio
import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from agentserve import node_health
from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.deployments import archives, confinement, setup_notices
from agentserve.deployments.models import Generation
from agentserve.deployments.mounts.stored_manifest import StoredManifest
from agentserve.host.errors import HostError
from agentserve.host.manifest import Manifest
from agentserve.host.parent.host import Host
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.loader import LoadError, Problem, load
from agentserve.loader.declarations.subagents import as_generation
from agentserve.loader.mounted import mounted_spec
from agentserve.masking.maskers import mask
from agentserve.secrets.store import secret_store

logger = logging.getLogger("agentserve.catalog")

# How long a host that only loaded a generation waits for a first call.
_UNUSED_SECONDS = 10
_STOPPED_SECONDS = 1


def mount_folder(folder: Path, loop: asyncio.AbstractEventLoop) -> Mount:
    try:
        spec = mounted_spec(folder)
    except LoadError as error:
        return _failed(folder.name, error)
    return _mount(folder, "", _host(folder.name, spec, loop))


def mount_generation(
    slug: str,
    generation: Generation,
    loop: asyncio.AbstractEventLoop,
    files: ExitStack,
    *,
    lazy: bool,
) -> Mount:
    """The generation's unpacked files stay until `files` is closed.

    With `lazy`, a stored manifest that still fits takes the place of importing the agent.
    """
    if fault := node_health.lacks_state_root():  # It would make the agent's folders in another.
        return _failed_for_now(slug, fault)
    try:
        files.enter_context(archives.kept(generation.source_archive, generation.packages_archive))
        source = archives.unpacked(generation.source_archive)
        packages = [archives.unpacked(generation.packages_archive)] if generation.packages else []
    except archives.UNREADABLE as error:
        return _failed_for_now(slug, f"the archive of {generation} cannot be read: {error}")
    if generation.is_confined and (fault := confinement.node_fault()):
        return _failed_for_now(slug, fault)
    allowed = confinement.for_agent(slug, generation, source, *packages)
    spec = HostSpec(import_path=packages, confinement=allowed)
    root, number = source / generation.agent_folder, str(generation.number)
    stored = StoredManifest(slug, generation.id, root, spec)
    known = stored.read() if lazy else {}
    mount = _mount(root, number, host := _host(slug, spec, loop, dict(known)), source)
    if known and not (mount.project or mount.host_failed):
        mount = _mount(root, number, host := _host(slug, spec, loop), source)
    if mount.project and host.manifest != known:
        stored.write(host.manifest)
    host.leave_unless_used(_UNUSED_SECONDS)
    return replace(mount, deployed=True)


def start_host(mount: Mount) -> str:
    """Return why the agent's Python does not import here, which a stored manifest cannot show."""
    if mount.project and (host := mount.project.host) and host.manifest:
        try:
            host.start()
        except HostError as error:
            return mask(str(error))
    return ""


def end_idle_hosts(mount: Mount) -> None:
    """The generation at the gate keeps its host, since its evals run all the same."""
    others = (each for number, each in mount.earlier.items() if number != mount.candidate)
    for project in (mount.project, *others):
        if project and project.host and project.host.process:
            project.host.leave_unless_used(_STOPPED_SECONDS)


def _failed_for_now(slug: str, why: str) -> Mount:
    problem = Problem(".", None, why)
    logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
    retry_at = time.monotonic() + get_config().lease_seconds
    return Mount(slug, None, [problem], deployed=True, retry_at=retry_at)


def _host(
    slug: str, spec: HostSpec, loop: asyncio.AbstractEventLoop, manifest: Manifest | None = None
) -> Host:
    config = get_config()
    return Host(
        slug,
        spec,
        loop,
        import_seconds=config.import_seconds,
        idle_seconds=config.host_idle_seconds,
        manifest=manifest,
    )


def _mount(folder: Path, generation: str, host: Host, source: Path | None = None) -> Mount:
    slug, stored = host.slug, secret_store.for_agent(host.slug)
    secrets = dict(stored)
    try:
        project = load(folder, slug, stored, host, source)
    except LoadError as error:
        host.release()
        mount = replace(_failed(slug, error), failed_with=secrets, host_failed=host.read_failed)
    else:
        for warning in project.warnings:
            log = setup_notices.logger if warning.is_about_a_secret else logger
            log.warning("%s: %s", slug, warning, extra={"agent": slug})
        mount = Mount(slug, as_generation(project, generation or project.generation))
    django = host.imports.django
    return replace(mount, django_folder=django.folder if django else None)


def _failed(slug: str, error: LoadError) -> Mount:
    for problem in error.problems:
        logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
    return Mount(slug, None, error.problems)
