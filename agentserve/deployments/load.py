"""Loads an agent for this node, from a folder or from a generation's archives."""

import asyncio
import logging
import time
from dataclasses import replace
from pathlib import Path

from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.deployments import archives, confinement
from agentserve.deployments.models import Generation
from agentserve.host.parent.host import Host
from agentserve.host.parent.launch import HostSpec
from agentserve.loader import LoadError, Problem, load
from agentserve.loader.declarations.subagents import as_generation
from agentserve.secrets.store import secret_store

logger = logging.getLogger("agentserve.catalog")


def mount_folder(folder: Path, loop: asyncio.AbstractEventLoop) -> Mount:
    return _mount(folder, "", _host(folder.name, HostSpec(), loop))


def mount_generation(slug: str, generation: Generation, loop: asyncio.AbstractEventLoop) -> Mount:
    try:
        source = archives.unpacked(generation.source_archive)
        packages = [archives.unpacked(generation.packages_archive)] if generation.packages else []
    except archives.UNREADABLE as error:
        return _failed_for_now(slug, f"the archive of {generation} cannot be read: {error}")
    if generation.is_confined and (fault := confinement.node_fault()):
        return _failed_for_now(slug, fault)
    allowed = confinement.for_agent(slug, generation, source, *packages)
    host = _host(slug, HostSpec(import_path=packages, confinement=allowed), loop)
    return replace(_mount(source, str(generation.number), host), deployed=True)


def _failed_for_now(slug: str, why: str) -> Mount:
    problem = Problem(".", None, why)
    logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
    retry_at = time.monotonic() + get_config().lease_seconds
    return Mount(slug, None, [problem], deployed=True, retry_at=retry_at)


def _host(slug: str, spec: HostSpec, loop: asyncio.AbstractEventLoop) -> Host:
    config = get_config()
    return Host(
        slug,
        spec,
        loop,
        import_seconds=config.import_seconds,
        idle_seconds=config.host_idle_seconds,
    )


def _mount(folder: Path, generation: str, host: Host) -> Mount:
    slug = host.slug
    try:
        project = load(folder, slug, secret_store.for_agent(slug), host)
    except LoadError as error:
        host.release()
        for problem in error.problems:
            logger.error("%s does not load: %s", slug, problem, extra={"agent": slug})
        return Mount(slug, None, error.problems)
    for warning in project.warnings:
        logger.warning("%s: %s", slug, warning, extra={"agent": slug})
    return Mount(slug, as_generation(project, generation or project.generation))
