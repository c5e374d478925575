"""A session's workspace as a person sees it: what the file tools could, with secrets masked."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from agentserve.access.callers import Caller
from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.harness.workspace.file_masker import FileMasker, shown_path
from agentserve.harness.workspace.safe_open import open_file
from agentserve.masking import maskers
from agentserve.sdk.tools.decorator import ToolError
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from sessions.models import Session
from sessions.workspaces.folders import is_shared, unavailable, view_of, workspace_of


@dataclass(frozen=True, slots=True)
class FileEntry:
    path: str
    size: int
    modified_at: datetime
    is_folder: bool

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class WorkspaceFiles:
    def __init__(self, session: Session, caller: Caller, mount: Mount) -> None:
        workspace = workspace_of(session.agent, session.top_id)
        self.shared = is_shared(workspace, session.top_id)
        if self.shared and not (caller.can("view_any") or _reads_freely(mount)):
            message = "All sessions share this workspace, so seeing it needs the right to view all."
            raise Refusal("forbidden", message)
        self.view = view_of(workspace)
        self._masker = maskers.for_agent(session.agent)

    def entry(self, path: str) -> FileEntry:
        with self._reporting(path):
            real = self.view.locate(path)
            return self._entry(real, real)

    def in_folder(self, path: str) -> list[FileEntry]:
        if not (path or self.view.root.exists()):
            return []
        with self._reporting(path):
            found = self._entries(iter(self.view.entries(self.view.locate(path))))
            return sorted(found, key=lambda entry: not entry.is_folder)

    def under(self, path: str, after: str, most: int) -> list[FileEntry]:
        if not (path or self.view.root.exists()):
            return []
        with self._reporting(path):
            found = self.view.files(self.view.locate(path), self.view.root / after)
            return list(islice(self._entries(found), most))

    def content(self, path: str) -> bytes:
        limit = get_config().max_body_bytes
        with self._reporting(path):
            real = self.view.locate(path)
            if not stat.S_ISREG(real.stat().st_mode):
                raise FileNotFoundError
            with open_file(real) as file:
                content = file.read(limit + 1)
                if len(content) <= limit:
                    text = content.decode(errors="surrogateescape")
                    # Binary data would spell a short secret by chance.
                    text = FileMasker(self._masker, file).mask(text, short=b"\0" not in content)
                    return text.encode(errors="surrogateescape")
        raise Refusal("too_large", f"The file is over the download limit of {limit:,} bytes.")

    def _entries(self, found: Iterator[tuple[Path, Path]]) -> Iterator[FileEntry]:
        for path, real in found:
            with suppress(OSError):  # It has gone meanwhile, or is a link to nothing.
                yield self._entry(path, real)

    def _entry(self, path: Path, real: Path) -> FileEntry:
        facts = real.lstat()
        # A command can set any time, and a datetime cannot hold them all.
        modified = datetime.fromtimestamp(min(max(facts.st_mtime, 0), 2**37), UTC)
        name = shown_path(self._masker, clean(self.view.name(path)))
        return FileEntry(name, facts.st_size, modified, stat.S_ISDIR(facts.st_mode))

    @contextmanager
    def _reporting(self, path: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Refusal("too_large", "path: The folder is too large. Name a subfolder.") from None
        except PermissionError as error:
            raise unavailable(error) from None
        except (ToolError, OSError, ValueError):
            raise Refusal("not_found", f"The workspace has no {path[:200]!r}.") from None


def _reads_freely(mount: Mount) -> bool:
    """Whether anyone who may chat could get the files through the agent's `read` anyway."""
    read = mount.project.tools.get("read") if mount.project else None
    return bool(read and read.builtin and read.needs_approval is False)
