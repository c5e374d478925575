"""`ctx.files`: the originals of the files in a conversation."""

from collections.abc import Sequence
from typing import Protocol

from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.sdk.sync_bridge import SyncWrapper, blocking
from agentserve.tool_errors import ToolError

_MOST_NAMED = 20


class FileSource(Protocol):
    """One session's files, the oldest first."""

    async def refs(self) -> list[FileRef]: ...

    async def load(self, file_id: str) -> File: ...


class GivenFiles:
    """The files of a `Context` that no server made."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files = {f"file_{place}": file for place, file in enumerate(files)}

    async def refs(self) -> list[FileRef]:
        return [
            FileRef(id=id, name=file.name, media_type=file.media_type, size=file.size, url="")
            for id, file in self._files.items()
        ]

    async def load(self, file_id: str) -> File:
        return self._files[file_id]


class Files:
    """What messages have brought to this session, and what its tools have made."""

    def __init__(self, source: FileSource) -> None:
        self.source = source

    async def get(self, name: str | None = None) -> File:
        """Return the latest file with this name or id, or with no name the latest of all."""
        refs = await self.source.refs()
        for ref in reversed(refs):
            if name in (None, ref.name, ref.id):
                return await self.source.load(ref.id)
        if not refs:
            raise ToolError("This conversation has no files.")
        known = ", ".join(dict.fromkeys(ref.name for ref in refs[-_MOST_NAMED:]))
        raise ToolError(f"There is no file {str(name)[:200]!r}. The files are: {known}.")

    async def list(self) -> list[FileRef]:
        """The oldest comes first."""
        return await self.source.refs()


class SyncFiles(SyncWrapper[Files]):
    """The methods of `ctx.files`, blocking."""

    get = blocking(Files.get)
    list = blocking(Files.list)
