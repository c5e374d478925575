"""Works out a turn's `ctx.state`. What one sender's message set never reaches another's turn.

A session's own `channel_state` is that of its latest message that had one.
"""

import json
from collections.abc import Mapping
from typing import Any

from django.db.models import Q

from agentserve.sdk.channels.channel import Channel
from agentserve.web.errors import Refusal
from sessions.log.transaction import Log
from sessions.message import Message
from sessions.models import Turn

MAX_CHARS = 65_536


def encode(state: Mapping[str, Any]) -> str:
    text = json.dumps(dict(state), separators=(",", ":")) if state else ""
    if len(text) > MAX_CHARS:
        message = f"state: The limit is {MAX_CHARS:,} characters. Use workspace_files."
        raise Refusal("too_large", message)
    return text


def for_follow_up(log: Log, message: Message, channel: Channel | None) -> str:
    """`channel` is the session's own, if the message came through it.

    An operator or a schedule gets all of the latest state, so that the reply can go out.
    """
    given = message.options.state
    if not log.channel_state:
        return encode(given)
    own = _last_sent(log, message.sender)
    if own and not given:
        return own
    latest = json.loads(log.channel_state)
    shared = {key: value for key, value in latest.items() if not channel or channel.shares(key)}
    return encode(json.loads(own or "{}") | shared | dict(given))


def _last_sent(log: Log, sender: str) -> str | None:
    own = Q(sender=sender, sent_state=True)
    if sender == log.owner:
        own |= Q(sender="")
    turns = Turn.objects.filter(own, session_id=log.id).order_by("id")
    return turns.values_list("channel_state", flat=True).last()
