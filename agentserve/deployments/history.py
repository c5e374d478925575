"""Compares two generations' files, and exports a generation as a zip."""

import difflib
import filecmp
import io
import os
import zipfile
from pathlib import Path
from typing import Literal

from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.sdk.events import Wire
from agentserve.text.text_files import decode_text
from agentserve.web.errors import Refusal

_MOST_FILE_BYTES = 2**20
# difflib's time grows with the square of the lines.
_MOST_FILE_LINES = 5000
_MOST_CHARS = 500_000
_TOO_LARGE = "This change is too large to show.\n"

Change = Literal["added", "removed", "changed"]


class FileDiff(Wire):
    """`text` is a unified diff. A binary file has none, and a huge change has a note instead."""

    path: str
    change: Change
    text: str
    binary: bool


def diff(old: Generation | None, new: Generation) -> list[FileDiff]:
    """Compare two built generations. With no `old`, every file is added."""
    before, after = _files(old) if old else {}, _files(new)
    diffs, remaining = [], _MOST_CHARS
    for path in sorted(before.keys() | after.keys()):
        was, now = before.get(path), after.get(path)
        if was and now and _same(was, now):
            continue
        change: Change = "changed" if was and now else "added" if now else "removed"
        text = _unified(path, was, now) if remaining > 0 else _TOO_LARGE
        if text and len(text) > remaining:
            text = _TOO_LARGE
        remaining -= len(text or "")
        diffs.append(FileDiff(path=path, change=change, text=text or "", binary=text is None))
    return diffs


def export(generation: Generation) -> bytes:
    """Return a zip of the agent's project, in a folder named after its slug."""
    files, top, buffer = _files(generation), generation.deployment.slug, io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path, file in sorted(files.items()):
            if file.is_symlink():
                link = zipfile.ZipInfo(f"{top}/{path}")
                link.external_attr = file.lstat().st_mode << 16
                archive.writestr(link, _content(file))
            else:
                archive.write(file, f"{top}/{path}")
        if ".gitignore" not in files:
            archive.writestr(f"{top}/.gitignore", ".agentserve/\n.env*\n__pycache__/\n")
    return buffer.getvalue()


def _files(generation: Generation) -> dict[str, Path]:
    if not generation.source_archive:
        raise Refusal("conflict", f"Generation {generation.number} was not built: it has no files.")
    root = archives.unpacked(generation.source_archive)
    paths = (Path(top, name) for top, folders, files in os.walk(root) for name in folders + files)
    return {
        path.relative_to(root).as_posix(): path
        for path in paths
        # A process that is not confined leaves its bytecode beside a Django project's modules.
        if (path.is_symlink() or path.is_file()) and path.parent.name != "__pycache__"
    }


def _same(was: Path, now: Path) -> bool:
    if was.is_symlink() or now.is_symlink():
        return _content(was) == _content(now)
    return filecmp.cmp(was, now, shallow=False)


def _content(file: Path | None) -> bytes:
    if file is None:
        return b""
    if file.is_symlink():
        return bytes(file.readlink())
    with file.open("rb") as stream:
        return stream.read(_MOST_FILE_BYTES + 1)


def _unified(path: str, was: Path | None, now: Path | None) -> str | None:
    sides = [_content(was), _content(now)]
    if any(b"\0" in side for side in sides):
        return None
    old, new = (
        [decode_text(line, "replace") + "\n" for line in side.splitlines()] for side in sides
    )
    if max(map(len, sides)) > _MOST_FILE_BYTES or max(len(old), len(new)) > _MOST_FILE_LINES:
        return _TOO_LARGE
    names = f"a/{path}" if was else "/dev/null", f"b/{path}" if now else "/dev/null"
    return "".join(difflib.unified_diff(old, new, *names))
