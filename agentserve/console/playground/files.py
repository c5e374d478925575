"""The Files tab: one folder of the session's workspace, and the start of one file."""

from pathlib import PurePosixPath
from typing import Any

from agentserve.console.playground.markdown import render_code
from agentserve.console.playground.request import PlaygroundRequest
from agentserve.harness.workspace.visibility import SNIFF_BYTES
from agentserve.text.text_files import decode_text
from agentserve.web.errors import Refusal
from sessions.workspaces.file_browser import FileEntry, WorkspaceFiles

_MOST_ENTRIES = 1000
_MOST_CHARS = 200_000


def browse(playground: PlaygroundRequest) -> dict[str, Any]:
    if playground.session is None:
        return {}
    context: dict[str, Any] = {}
    try:
        files = WorkspaceFiles(playground.session, playground.caller, playground.mount)
        chosen = files.entry(playground.address.file) if playground.address.file else None
        file = chosen if chosen and not chosen.is_folder else None
        path = PurePosixPath(chosen.path if chosen else "")
        folder = path.parent if file else path
        entries = files.in_folder("/".join(folder.parts))
        context = {
            "shared": files.shared,
            "crumbs": [each for each in (*reversed(folder.parents), folder) if each.name],
            "entries": entries[:_MOST_ENTRIES],
            "unlisted": len(entries[_MOST_ENTRIES:]),
            "file": file,
        }
        return context | (_preview(files, file) if file else {})
    except Refusal as refusal:
        return context | {"refusal": str(refusal)}


def _preview(files: WorkspaceFiles, file: FileEntry) -> dict[str, Any]:
    content = files.content(file.path)
    if b"\0" in content[:SNIFF_BYTES]:
        return {"binary": True}
    text = decode_text(content, "replace")
    language = PurePosixPath(file.path).suffix.removeprefix(".")
    return {"preview": render_code(text[:_MOST_CHARS], language), "cut": len(text) > _MOST_CHARS}
