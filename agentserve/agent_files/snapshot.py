"""Reads `agent/` once, so that a generation's hash, text and code all come from the same bytes."""

import copy
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from agentserve.agent_files.problems import ProblemReport
from agentserve.text.text_files import NotTextError, decode_text

SOURCE_SUFFIXES = (".py", ".md", ".toml")
KNOWLEDGE = "knowledge"
_DOCUMENT = re.compile(rf"agent/(subagents/[^/]+/)*{KNOWLEDGE}/")


class Snapshot:
    """`files` maps each path, relative to the agent's folder, to its bytes if it is source."""

    def __init__(
        self, root: Path, report: ProblemReport, files: dict[str, bytes] | None = None
    ) -> None:
        """A host is given the `files` that the server has read, since the disk may have changed."""
        self.root = root
        self.report = report
        self.files: dict[str, bytes] = files or {}
        self.digests: dict[str, str] = {}
        """The SHA-256 of each document, by its real name."""
        digest = hashlib.sha256()
        for path in self._walk(root / "agent", frozenset()) if files is None else ():
            name = self._name(path)
            is_document = _DOCUMENT.match(name)
            is_source = path.suffix in SOURCE_SUFFIXES and not is_document
            try:
                with path.open("rb") as file:
                    self.files[name] = file.read() if is_source else b""
                    # Data files are hashed as a stream, since they may be large.
                    content = hashlib.file_digest(file, "sha256")
            except OSError as error:
                report.error(name, None, f"cannot be read: {error.strerror}")
                continue
            if is_document:
                self.digests[name] = content.hexdigest()
            content.update(self.files[name])
            digest.update(os.fsencode(name) + b"\0" + content.digest())
        self.generation = digest.hexdigest()[:16]

    def within(self, folder: str) -> "Snapshot":
        """A view in which `folder` is `agent/`, so that every step can load a subagent too."""
        view = copy.copy(self)
        view.report = replace(self.report, folder=self.real(folder))
        view.files = {
            "agent/" + name.removeprefix(folder): content
            for name, content in self.files.items()
            if name.startswith(folder)
        }
        return view

    @property
    def lineage(self) -> list[str]:
        """The names of the subagents down to this view. The top agent has none."""
        return self.report.folder.split("/")[2::2]

    def real(self, name: str) -> str:
        """A file's name as the author knows it."""
        return self.report.real(name)

    def path(self, name: str) -> Path:
        """Where a file is on disk. In a view, that is not `root / name`."""
        return self.root / self.real(name)

    def children(self, folder: str) -> list[str]:
        """The discoverable names directly in a folder, in order. A folder's ends with a slash."""
        inside = (name.removeprefix(folder) for name in self.files if name.startswith(folder))
        names = {"".join(name.partition("/")[:2]) for name in inside}
        return sorted(name for name in names if not name.startswith("_"))

    def sources(self, folder: str, *suffixes: str) -> list[str]:
        """The paths of a folder's files of one kind. Anything else there gets a warning."""
        found = []
        for name in self.children(folder):
            if name.endswith(suffixes):
                found.append(folder + name)
            elif PurePosixPath(name).stem.lower() != "readme":
                why = f"only {' and '.join(suffixes)} files directly in {self.real(folder)} count"
                self.report.warn(folder + name, None, f"ignored: {why}")
        return found

    def text(self, name: str) -> str | None:
        return decode(self.files[name], name, self.report)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _walk(self, folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        real = folder.resolve()
        if real in above:
            return
        try:
            for path in sorted(folder.iterdir()):
                if path.name.startswith(".") or path.name.endswith(("~", "__pycache__")):
                    continue
                if path.is_dir():
                    yield from self._walk(path, above | {real})
                elif path.is_file():
                    yield path
                elif path.is_symlink() and not path.name.startswith("_"):
                    self.report.error(self._name(path), None, "is a link that leads to no file")
        except OSError as error:
            self.report.error(self._name(folder), None, f"cannot be read: {error.strerror}")


def decode(content: bytes, name: str, report: ProblemReport) -> str | None:
    """A file's text, or None once its fault has been reported."""
    try:
        return decode_text(content)
    except NotTextError as error:
        report.error(name, error.line, error.fault)
        return None
