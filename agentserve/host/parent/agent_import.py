"""Has a host's process import an agent's files, and keeps what they declare."""

import asyncio
from contextlib import suppress

from agentserve.agent_files.readers import INSTRUCTIONS
from agentserve.agent_files.snapshot import Snapshot
from agentserve.host import calls
from agentserve.host.errors import HostError
from agentserve.host.manifest import DJANGO, FileManifest, Manifest
from agentserve.host.parent.django_setup import DjangoSetup
from agentserve.host.parent.process import HostProcess


class AgentImport:
    def __init__(self, slug: str, manifest: Manifest) -> None:
        self._slug, self.manifest = slug, manifest
        self.snapshot: Snapshot | None = None
        self.django: DjangoSetup | None = None

    async def repeat_in(self, process: HostProcess) -> None:
        """Import the files that are known already, in the order of their first import."""
        assert self.snapshot
        await process.connect()
        await process.ask(calls.Start(self._slug, self.snapshot.root, self.snapshot.files))
        for known in list(self.manifest.values()):
            found = await self.read(process, calls.ReadFile(known.folder, known.file, known.kind))
            if found.problems and not known.problems:
                raise HostError("; ".join(map(str, found.problems)))

    async def read(self, process: HostProcess, asked: calls.ReadFile) -> FileManifest:
        if self.django and asked.kind == DJANGO:
            return await process.ask(self.django.message_for(process))
        return await process.ask(asked)

    def keep(self, path: str, found: FileManifest) -> None:
        # Instructions have no function to find again, and run at each load: they may hold the date.
        if found.kind != INSTRUCTIONS.kind:
            self.manifest[path] = found

    def is_outdated_in(self, process: HostProcess) -> bool:
        return bool(self.django and self.django.is_outdated(process))


async def place_of_import(process: HostProcess) -> str:
    """An import that keeps the GIL also keeps the host from answering."""
    with suppress(TimeoutError, HostError):
        async with asyncio.timeout(1):
            if place := await process.ask(calls.FindImport()):
                return f" at {place[:1000]}"
    return ""
