"""Open WebUI asks the chat's own model for titles, tags and follow-ups, under the chat's own id."""

import json
from collections.abc import Sequence
from dataclasses import replace

from rest_framework.request import Request

from channels_app.protocols.chats import Chat
from channels_app.protocols.client_messages import ClientMessage

# A real message gets this start too, when Open WebUI adds its own documents to it.
_WITH_DOCUMENTS = "### Task:\nRespond to the user query"
_BUILT_IN_TOOL = '"name": "get_current_timestamp"'


def is_sender(request: Request, tools: object) -> bool:
    """It adds tools of its own unasked, and by default sends no header that names it."""
    has_header = any(name.startswith("HTTP_X_OPENWEBUI_") for name in request.META)
    return has_header or _BUILT_IN_TOOL in json.dumps(tools)


def is_task(request: Request, messages: Sequence[ClientMessage], *, stream: bool) -> bool:
    if request.META.get("HTTP_X_OPENWEBUI_TASK", "").strip() not in ("", "{{TASK}}"):
        return True
    said = [each.text for each in messages if each.role != "system"]
    if stream or len(said) != 1:
        return False
    return said[0].startswith("### Task:") and not said[0].startswith(_WITH_DOCUMENTS)


def for_task(chat: Chat) -> Chat:
    """A session of one turn, with no tools and no place in the chat."""
    options = replace(chat.options, task=True, without_tools=True, title="Open WebUI task")
    return replace(chat, protocol="open-webui-task", id="", options=options)
