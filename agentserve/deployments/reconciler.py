"""Keeps the catalog in step with the served folder and the database, and activates generations.

A build only makes a generation ready. It goes live here, after a server has really loaded it.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agentserve import node_health
from agentserve.access import audit
from agentserve.catalog import Mount, agent_folders, catalog
from agentserve.config import get_config
from agentserve.deployments import archives, gate
from agentserve.deployments.builds.progress import failed
from agentserve.deployments.builds.validation import missing_secrets
from agentserve.deployments.drafts import store
from agentserve.deployments.models import LONG_COLUMNS, Deployment, Generation
from agentserve.deployments.mounts import load
from agentserve.deployments.mounts.mount_cache import MountCache
from agentserve.loader import Problem
from agentserve.masking.maskers import mask
from agentserve.polling import until_next_poll
from agentserve.secrets.store import secret_store
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.polled_query import PolledQuery
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.catalog")

_POLL_SECONDS = 0.5
_POLLS_A_SWEEP = 6
# How long a generation stays loaded after a request has named it.
_HOLD_SECONDS = 60
# A generation fails once this many hosts have died, hung or not started while loading it.
_HOST_STARTS = 3


class Reconciler:
    def __init__(self) -> None:
        self.serving = False
        self._held: dict[tuple[str, str], float] = {}
        self._activating: set[int] = set()
        self._folders: list[Path] = []
        self._syncing = threading.Lock()

    def start(
        self,
        *,
        loop: asyncio.AbstractEventLoop,
        in_use: Callable[[list[str]], Iterable[tuple[str, str]]],
        refresh_connections: Callable[[], None],
        start_evals: gate.StartEvals,
    ) -> None:
        """Load the agents. `in_use` gives the (slug, generation) of each unfinished turn."""
        self._in_use, self._refresh_connections = in_use, refresh_connections
        self._start_evals, self._mounts = start_evals, MountCache(loop)
        archives.check_storage()
        if not node_health.faults:
            archives.remove_unpacked()
        self.serving = True
        self.rescan()

    async def run(self, *sweepers: Callable[[], object]) -> None:
        """Each of the `sweepers` ends work that no job will finish."""
        for poll in count():
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))
            try:
                for sweep in () if poll % _POLLS_A_SWEEP or node_health.faults else sweepers:
                    await in_pool(sweep)
                await in_pool(self.sync)
            except DATABASE_DOWN:
                continue
            except Exception:
                logger.exception("The agents could not be brought up to date")

    def stop(self) -> None:
        """Wait for a load to end. It needs the event loop, or its thread would hold up the exit."""
        with self._syncing:
            self.serving = False

    def rescan(self, changed: Sequence[Path] = (), slugs: Sequence[str] = ()) -> None:
        """Look at the served folder again. Reload the agents with a changed file, and `slugs`."""
        with self._syncing:
            self._folders = agent_folders()
            stale = {f for f in self._folders if any(path.is_relative_to(f) for path in changed)}
            stale |= {folder for folder in self._folders if folder.name in slugs}
            self._mounts.release_folders(stale)
        self.sync()

    def hold(self, slug: str, number: str) -> Mount:
        """Load a generation beside the active one, and keep it for the requests that follow."""
        self._held[slug, number] = time.monotonic() + _HOLD_SECONDS
        if project := catalog.get(slug).earlier.get(number):
            return Mount(slug, project)
        self.sync()
        with self._syncing:
            return self._earlier(slug, number)

    def sync(self) -> None:
        """Do nothing in a process that serves no agents, so that any action may call this."""
        with self._syncing:
            if not self.serving:
                return
            secret_store.refresh()
            self._refresh_connections()
            mounts = {folder.name: self._mounts.folder(folder) for folder in self._folders}
            # Building the whole query twice a second would be most of an idle server's work.
            if get_config().mode == "multi" and (self._held or _any_deployment()):
                mounts |= self._deployments(exclude=list(mounts))
            catalog.mounts = mounts
            self._mounts.release_unasked()

    def _deployments(self, exclude: list[str]) -> dict[str, Mount]:
        rows = Deployment.with_generations().exclude(slug__in=exclude)
        rows = rows.filter(slug__in=only) if (only := get_config().agents) else rows
        deployments = list(rows.order_by("slug"))
        mounts = {deployment.slug: self._active(deployment) for deployment in deployments}
        for deployment in deployments:
            slug, wanted = deployment.slug, deployment.wanted
            if wanted and self._try_to_activate(deployment, wanted):
                mounts[slug] = self._active(deployment)
            elif wanted and gate.applies(deployment, wanted):
                mounts[slug] = replace(mounts[slug], candidate=str(wanted.number))
        self._activating = {each.wanted_id for each in deployments if each.wanted_id}
        for key, until in self._held.copy().items():
            if until < time.monotonic() or key[0] not in mounts:
                del self._held[key]
        for slug, number in {*self._in_use(list(mounts)), *self._held.copy()} if mounts else ():
            mount = mounts.get(slug)
            if mount and not (mount.project and number == mount.project.generation):
                earlier = {**mount.earlier, number: self._earlier(slug, number).project}
                mounts[slug] = replace(mount, earlier=earlier)
        for mount in mounts.values():
            if mount.stopped:
                load.end_idle_hosts(mount)
        return mounts

    def _active(self, deployment: Deployment) -> Mount:
        slug, active = deployment.slug, deployment.active
        if active is None:
            is_draft = deployment.status == "draft"
            why = deployment.problem or "its first build has not finished"
            problem = Problem("", None, "it has not been published yet" if is_draft else why)
            return Mount(slug, None, [problem], deployed=True, only_draft=is_draft)
        return replace(self._mounts.generation(slug, active), stopped=deployment.stopped)

    def _try_to_activate(self, deployment: Deployment, wanted: Generation) -> bool:
        still_wanted = Deployment.objects.filter(id=deployment.id, wanted=wanted)
        if wanted.status == Generation.Status.FAILED:
            still_wanted.update(
                wanted=None, problem=wanted.error, missing_secrets=wanted.missing_secrets
            )
        # A node that lacks the archives or the keys would fail it for all the others.
        if wanted.status != Generation.Status.READY or node_health.faults:
            return False
        # What failed a load before this request may have been fixed since.
        if wanted.id not in self._activating:
            self._mounts.forget_failure(wanted)
        mount = self._mounts.generation(deployment.slug, wanted)
        if mount.host_failed and mount.failures < _HOST_STARTS:
            return False
        problem, missing = _unfit(mount)
        if not problem and gate.applies(deployment, wanted):
            gate.trigger(deployment, wanted, self._start_evals)
            return False
        problem = problem or load.start_host(mount)
        if problem and wanted.activated_at:
            problem = f"The rollback to {wanted} failed. {problem}"
        deployment.wanted = None
        with transaction.atomic():
            active = deployment.active if problem else wanted
            if not still_wanted.update(
                active=active, wanted=None, problem=problem, missing_secrets=missing
            ):
                return False
            _record_outcome(deployment, wanted, problem, missing)
        deployment.active = active
        return not problem

    def _earlier(self, slug: str, number: str) -> Mount:
        known = Generation.objects.filter(deployment__slug=slug).defer(*LONG_COLUMNS)
        generation = known.filter(number=number).first() if number.isdecimal() else None
        if generation is None or not generation.source_archive:
            return Mount(slug, None)
        return self._mounts.generation(slug, generation)


@PolledQuery
def _any_deployment(now: datetime) -> QuerySet[Any, Any]:
    return Deployment.objects.values("pk")[:1]


def _unfit(mount: Mount) -> tuple[str, list[str]]:
    """Why the agent cannot go live, and the secrets that it lacks."""
    if mount.project is None:
        return mask("The agent does not load: " + "; ".join(map(str, mount.problems))), []
    missing = mount.project.missing_secrets
    return missing_secrets(mount.slug, missing) if missing else "", missing


def _record_outcome(
    deployment: Deployment, wanted: Generation, problem: str, missing: list[str]
) -> None:
    generation = Generation.objects.filter(id=wanted.id)
    if problem:
        generation.filter(activated_at=None).update(**failed(problem), missing_secrets=missing)
        return
    generation.update(activated_at=timezone.now())
    store.follow(deployment, wanted)
    audit.record(deployment.wanted_by, "activate", deployment.slug, generation=wanted.number)
    logger.info("%s is live on %s", deployment.slug, wanted, extra={"agent": deployment.slug})


reconciler = Reconciler()
