"""Loads the content of a request's files, and reports those that the model never got."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import replace

from agentserve.documents.types import Picture, Unreadable
from agentserve.providers.files.withheld_files import files_in, unanswered_files, withhold
from agentserve.providers.types import (
    AssistantMessage,
    Message,
    ModelError,
    ModelFile,
    Request,
    Withheld,
)
from agentserve.sdk.events import FileUnreadable
from sessions.attachments.storage import FileGone
from sessions.turns.files import conversions
from sessions.turns.files.reading import GONE, logger, unreadable


async def with_content(request: Request) -> tuple[Request, list[Withheld]]:
    """Return the request as it can be sent, and the files that the storage has lost."""
    loaded: dict[str, ModelFile] = {}
    lost: list[Withheld] = []
    for file in files_in(request.messages):
        try:
            loaded[file.id] = replace(file, base64=await _content(file))
        except (FileGone, Unreadable):
            lost.append(Withheld(file.id, "missing", GONE))
        except Exception as error:  # A storage raises what it likes.
            logger.exception("The file %s could not be loaded.", file.id)
            message = f"{file.name} could not be fetched from the server's storage."
            raise ModelError("files_failed", message) from error
    if not (loaded or lost):
        return request, []
    messages = [
        message
        if isinstance(message, AssistantMessage)
        else replace(message, files=tuple(loaded[file.id] for file in message.files))
        for message in withhold(request.messages, {each.file_id: each.fault for each in lost})
    ]
    return replace(request, messages=messages), lost


def reports(messages: Sequence[Message], withheld: Sequence[Withheld]) -> list[FileUnreadable]:
    """Tell the person of each new file that the model gets nothing of."""
    by_id = {each.file_id: each for each in withheld if each.fault}
    return [
        unreadable(file.id, file.name, file.call_id, found.code, found.fault)
        for file in unanswered_files(messages)
        if (found := by_id.get(file.id))
    ]


async def _content(file: ModelFile) -> str:
    if file.is_image:
        picture = await conversions.converted(file.id, file.name, file.media_type)
        assert isinstance(picture, Picture)
        data = picture.data
    else:
        data = await asyncio.to_thread(conversions.original, file.id)
    return await asyncio.to_thread(lambda: base64.b64encode(data).decode())
