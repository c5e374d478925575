"""Keeps the agents that this node has loaded, and lets go of those that nothing asks for."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agentserve.catalog import Mount
from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.deployments.mounts import load
from agentserve.hosted_providers import MODEL_SETTINGS
from agentserve.secrets.store import secret_store

_LONGEST_RETRY_SECONDS = 300
# No other agent is brought up to date during a load, so a slow one waits this many times as long.
_WAIT_BY_DURATION = 4


@dataclass(eq=False)
class _Entry:
    mount: Mount
    files: ExitStack
    """Keeps a generation's unpacked files, until it is closed."""

    @property
    def never_imported(self) -> bool:
        """Whether it was loaded from a stored manifest, and its first host has failed to start."""
        project = self.mount.project
        return bool(project and project.host and project.host.first_start_failed)

    @property
    def is_finished(self) -> bool:
        project = self.mount.project
        return not (project and project.host) or project.host.is_finished


class MountCache:
    """For one thread at a time."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._entries: dict[tuple[object, ...], _Entry] = {}
        self._asked: set[tuple[object, ...]] = set()
        self._released: list[_Entry] = []
        self._is_starting = True

    def folder(self, folder: Path) -> Mount:
        return self._get(folder, folder.name, lambda _: load.mount_folder(folder, self._loop))

    def generation(self, slug: str, generation: Generation) -> Mount:
        """Once the node has started, a load imports the agent, to show that it does load here."""
        mount = partial(load.mount_generation, slug, generation, self._loop, lazy=self._is_starting)
        return self._get(generation.id, slug, mount)

    def forget_failure(self, generation: Generation) -> None:
        for key, entry in list(self._entries.items()):
            if key[0] == generation.id and entry.mount.project is None:
                self._release(key)

    def release_folders(self, folders: Collection[Path]) -> None:
        for key in [key for key in self._entries if key[0] in folders]:
            self._release(key)

    def release_unasked(self) -> None:
        """Let go of what nothing has asked for since the last time."""
        for key in self._entries.keys() - self._asked:
            self._release(key)
        self._asked, self._is_starting = set(), False
        finished = [entry for entry in self._released if entry.is_finished]
        for entry in finished:
            self._released.remove(entry)
            entry.files.close()
        if any(entry.mount.deployed for entry in finished):
            archives.remove_unpacked()

    def _release(self, key: tuple[object, ...]) -> None:
        self._released.append(entry := self._entries.pop(key))
        if (project := entry.mount.project) and project.host:
            project.host.release()

    def _get(self, what: object, slug: str, load: Callable[[ExitStack], Mount]) -> Mount:
        stored = secret_store.for_agent(slug)
        # Loading chooses the default model by these, and checks that a limit has its prices.
        key = (what, *map(stored.get, MODEL_SETTINGS))
        self._asked.add(key)
        if key in self._entries and self._entries[key].never_imported:
            self._release(key)
        known = self._entries[key].mount if key in self._entries else None
        began = time.monotonic()
        if known and known.retry_at > began and known.failed_with in (None, dict(stored)):
            return known
        with ExitStack() as files:
            mount = load(files)
            if mount.project is None:
                mount = _with_retry(mount, known.failures + 1 if known else 1, began)
            self._entries[key] = _Entry(mount, files.pop_all() if mount.project else ExitStack())
        return mount


def _with_retry(mount: Mount, failures: int, began: float) -> Mount:
    """A generation has loaded in its build, so what fails it now is outside it, and may pass."""
    if not (mount.deployed or mount.host_failed):
        return mount
    now, backoff = time.monotonic(), min(2 ** (failures - 1), _LONGEST_RETRY_SECONDS)
    retry_at = now + max(backoff, _WAIT_BY_DURATION * (now - began))
    return replace(mount, failures=failures, retry_at=min(mount.retry_at, retry_at))
