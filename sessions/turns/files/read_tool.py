"""The tool with which a model reads on in a long file, or looks again at one that was let go."""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from agentserve.documents.types import Picture, Unreadable
from agentserve.masking.maskers import mask
from agentserve.providers.files.withheld_files import READ_TOOL, label
from agentserve.sdk.context import Context
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions
from agentserve.web.pool import in_pool
from sessions.attachments.storage import FileGone
from sessions.models import StoredFile
from sessions.turns.files import conversions
from sessions.turns.files.excerpts import PAGE_CHARS, excerpt
from sessions.turns.files.reading import GONE

_MOST_LISTED = 50
_CHARS_BEFORE_A_MATCH = 500


class _ReadTool(Tool):
    """Masks only what a tool made, since a caller's file must come back as it was sent."""

    masking = "itself"


async def read_attachment(
    ctx: Context,
    file: Annotated[str, "The file's id or name. Leave it empty to list the files."] = "",
    offset: Annotated[int, Field(ge=0), "The character to start from."] = 0,
    find: Annotated[str, "Skip to where this text next appears."] = "",
) -> str | File:
    """Read on in a file of this conversation, or look at an earlier one again."""
    stored = await in_pool(_find, ctx.session.id or "", file)
    if isinstance(stored, str):
        return stored
    try:
        result = await conversions.converted(stored.id, stored.name, stored.media_type)
        if isinstance(result, Picture):
            return File(result.data, stored.name, private=True)
        if not result.has_text:
            scan = await asyncio.to_thread(conversions.original, stored.id)
            return File(scan, stored.name, private=True)
    except Unreadable as error:
        raise ToolError(str(error)) from None
    except FileGone:
        raise ToolError(f"{stored.name} {GONE}") from None
    text = await asyncio.to_thread(lambda: result.text if stored.sender else mask(result.text))
    if offset >= len(text):
        raise ToolError(f"offset {offset} is past the end: the text has {len(text)} characters.")
    if find:
        if not (found := re.compile(re.escape(find), re.IGNORECASE).search(text, offset)):
            return f"{find!r} is not in the text from character {offset} on."
        least = max(found.start() - _CHARS_BEFORE_A_MATCH, offset)
        offset = text.find("\n", least, found.start()) + 1 or least
    return excerpt(stored.name, stored.id, text, offset, PAGE_CHARS)


def _find(session_id: str, wanted: str) -> StoredFile | str:
    """Return the newest of the session's own files that matches, or a list if none is wanted."""
    own = StoredFile.objects.filter(uses__session_id=session_id).distinct().order_by("-created_at")
    if found := own.filter(id=wanted).first() or own.filter(name=wanted).first():
        return found
    listed = ", ".join(label(each.name, each.id) for each in own[:_MOST_LISTED])
    if wanted:
        raise ToolError(f"This conversation has no such file. It has: {listed}.")
    return f"The files, newest first: {listed}."


READ_ATTACHMENT = _ReadTool(
    read_attachment, ToolOptions(effect="read"), name=READ_TOOL, builtin=True
)
