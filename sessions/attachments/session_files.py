"""Finds the files that a session has, for `ctx.files` and for a subagent's message."""

import re

from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import ToolError
from agentserve.web.pool import in_pool
from sessions.attachments import storage
from sessions.models import SessionFile, Turn


def files_of(agent: str, session_id: str, *, from_people: bool = False) -> list[FileRef]:
    """The oldest comes first. A queued message's do not count, or one could be passed off as the
    file that an approver saw.
    """
    queued = Turn.objects.filter(session_id=session_id, state=Turn.State.BEHIND).values("uid")
    uses = SessionFile.objects.filter(session_id=session_id).select_related("file").order_by("id")
    uses = uses.exclude(turn_uid__in=queued)
    uses = uses.exclude(file__sender="") if from_people else uses
    return list({use.file_id: storage.reference(agent, use.file) for use in uses}.values())


def named_in(text: str, agent: str, session_id: str) -> list[FileRef]:
    """Return the files whose name or id the text has. Of two with one name, the later counts."""
    refs = files_of(agent, session_id)
    latest = {ref.name: ref for ref in refs}
    return [
        ref
        for ref in refs
        if ref.id in text or (latest[ref.name] is ref and _has_name(text, ref.name))
    ]


def _has_name(text: str, name: str) -> bool:
    """`a.pdf` is not named by `data.pdf`."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text, re.ASCII))


class SessionFileSource:
    """The server's end of `ctx.files`. A call outside any session has none."""

    def __init__(self, agent: str, session_id: str | None) -> None:
        self._agent, self._session_id = agent, session_id

    async def refs(self) -> list[FileRef]:
        return await in_pool(files_of, self._agent, self._session_id) if self._session_id else []

    async def load(self, file_id: str) -> File:
        for ref in await self.refs():
            if ref.id == file_id:
                try:
                    return await in_pool(storage.load, ref)
                except storage.FileGone:
                    break
        raise ToolError("The file is no longer stored.")
