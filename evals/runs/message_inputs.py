"""Reads the inputs of a session's messages that its public events leave out."""

import json
from typing import Any

from agentserve.sdk.events import MessageReceived
from sessions.log.records import read_records
from sessions.models import Session


def sent_with_messages(session: Session) -> dict[str, dict[str, Any]]:
    """Return each turn's files, and the channel's state where it changed, as keywords of `send`."""
    states = dict(session.turns.values_list("uid", "channel_state"))
    sent: dict[str, dict[str, Any]] = {}
    before = ""
    for record in read_records(session.id, 0):
        if record.type != MessageReceived.type:
            continue
        keywords = sent.setdefault(record.turn_id, {})
        if files := record.parse_private().get("files"):
            keywords.setdefault("workspace_files", {}).update(files)
        # A fork has no rows for the turns that it copied.
        if (state := states.get(record.turn_id, session.channel_state)) and state != before:
            keywords["channel_state"], before = json.loads(state), state
    return sent
