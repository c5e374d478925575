"""Finds the files that a session has, for `ctx.files` and for a subagent's message."""

import re

from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import ToolError
from agentserve.web.pool import in_pool
from sessions.attachments import storage
from sessions.models import Approval, SessionFile, Turn


def files_of(
    agent: str, session_id: str, *, from_people: bool = False, call_id: str = ""
) -> list[FileRef]:
    """The oldest comes first, and those of queued messages are left out.

    A call that needed approval has only what was there when it asked. Otherwise a later file with
    the same name could take the place of the one that the approver saw.
    """
    queued = Turn.objects.filter(session_id=session_id, state=Turn.State.BEHIND).values("uid")
    uses = SessionFile.objects.filter(session_id=session_id).select_related("file").order_by("id")
    uses = uses.exclude(turn_uid__in=queued)
    if call_id and (asked := Approval.objects.filter(session=session_id, call_id=call_id).first()):
        uses = uses.filter(file__created_at__lte=asked.created_at)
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

    def __init__(self, agent: str, session_id: str | None, call_id: str) -> None:
        self._agent, self._session_id, self._call_id = agent, session_id, call_id

    async def refs(self) -> list[FileRef]:
        if self._session_id is None:
            return []
        return await in_pool(files_of, self._agent, self._session_id, call_id=self._call_id)

    async def load(self, file_id: str) -> File:
        for ref in await self.refs():
            if ref.id == file_id:
                try:
                    return await in_pool(storage.load, ref)
                except storage.FileGone:
                    break
        raise ToolError("The file is no longer stored.")
