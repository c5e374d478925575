"""Compares two generations' files, and exports a generation as a zip."""

import difflib
import filecmp
import io
import os
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import tomli_w
from django.dispatch import Signal

from agentserve.deployments import archives
from agentserve.deployments.models import Generation
from agentserve.sdk.connections import SECRET_REFERENCE
from agentserve.sdk.events import Wire
from agentserve.text.text_files import decode_text
from agentserve.web.errors import Refusal

_MOST_FILE_BYTES = 2**20
# difflib's time grows with the square of the lines.
_MOST_FILE_LINES = 5000
_MOST_CHARS = 500_000
_TOO_LARGE = "This change is too large to show.\n"

# Sent with `slug`. A receiver returns the text, by path, of what it gives that agent from outside.
exporting = Signal()

Change = Literal["added", "removed", "changed"]


class FileDiff(Wire):
    """`text` is a unified diff. A binary file has none, and a huge change has a note instead."""

    path: str
    change: Change
    text: str
    binary: bool


def diff(old: Generation | None, new: Generation) -> list[FileDiff]:
    """Compare two built generations. With no `old`, every file is added."""
    before, after = files_of(old) if old else {}, files_of(new)
    pairs = ((path, before.get(path), after.get(path)) for path in sorted(before.keys() | after))
    return describe(
        (path, content_of(was) if was else None, content_of(now) if now else None)
        for path, was, now in pairs
        if not (was and now and _same(was, now))
    )


def describe(changes: Iterable[tuple[str, bytes | None, bytes | None]]) -> list[FileDiff]:
    """Each change is a path with its content before and after. None means that there is no file."""
    diffs, remaining = [], _MOST_CHARS
    for path, was, now in changes:
        change: Change = "added" if was is None else "removed" if now is None else "changed"
        text = _unified(path, was, now) if remaining > 0 else _TOO_LARGE
        if text and len(text) > remaining:
            text = _TOO_LARGE
        remaining -= len(text or "")
        diffs.append(FileDiff(path=path, change=change, text=text or "", binary=text is None))
    return diffs


def export(generation: Generation) -> bytes:
    """Return a zip of the agent's project, in a folder named after its slug."""
    files, top, buffer = files_of(generation), generation.deployment.slug, io.BytesIO()
    added = _given_from_outside(generation, files)
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path, file in sorted(files.items()):
            if path in added:
                continue
            if file.is_symlink():
                link = zipfile.ZipInfo(f"{top}/{path}")
                link.external_attr = file.lstat().st_mode << 16
                archive.writestr(link, content_of(file))
            else:
                archive.write(file, f"{top}/{path}")
        for path, text in added.items():
            archive.writestr(f"{top}/{path}", text)
        if ".gitignore" not in files:
            archive.writestr(f"{top}/.gitignore", ".agentserve/\n.env*\n__pycache__/\n")
    return buffer.getvalue()


def _given_from_outside(generation: Generation, files: dict[str, Path]) -> dict[str, str]:
    """Return the files that `exporting` gives, and an agent.toml that declares their secrets."""
    added, folder = {}, PurePosixPath(generation.agent_folder)
    answers: list[Any] = exporting.send(Generation, slug=generation.deployment.slug)
    for _, given in answers:
        for name, text in given.items():
            # The agent's own declaration wins, whichever kind of file it is in.
            if files.keys().isdisjoint(
                {str(folder / name), str((folder / name).with_suffix(".py"))}
            ):
                added[str(folder / name)] = text
    secrets = SECRET_REFERENCE.findall("".join(added.values()))
    if secrets and str(folder / "agent/agent.py") not in files:
        path = str(folder / "agent/agent.toml")
        settings = tomllib.loads(decode_text(files[path].read_bytes())) if path in files else {}
        settings["secrets"] = sorted({*settings.get("secrets", ()), *secrets})
        added[path] = tomli_w.dumps(settings)
    return added


def files_of(generation: Generation) -> dict[str, Path]:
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
        return content_of(was) == content_of(now)
    return filecmp.cmp(was, now, shallow=False)


def content_of(file: Path) -> bytes:
    """Return as much of a file as a diff can show, and one byte more."""
    if file.is_symlink():
        return bytes(file.readlink())
    with file.open("rb") as stream:
        return stream.read(_MOST_FILE_BYTES + 1)


def _unified(path: str, was: bytes | None, now: bytes | None) -> str | None:
    sides = [(side or b"")[: _MOST_FILE_BYTES + 1] for side in (was, now)]
    if any(b"\0" in side or side.startswith(b"%PDF-") for side in sides):
        return None
    old, new = (
        [decode_text(line, "replace") + "\n" for line in side.splitlines()] for side in sides
    )
    if max(map(len, sides)) > _MOST_FILE_BYTES or max(len(old), len(new)) > _MOST_FILE_LINES:
        return _TOO_LARGE
    names = "/dev/null" if was is None else f"a/{path}", "/dev/null" if now is None else f"b/{path}"
    return "".join(difflib.unified_diff(old, new, *names))
