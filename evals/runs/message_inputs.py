"""Reads the inputs of a session's messages that its public events leave out."""

import json
from typing import Any

from agentserve.sdk.events import MessageReceived
from agentserve.sdk.principals import VISITOR, is_end_user, user_of
from agentserve.sdk.users import User
from sessions.log.records import read_records
from sessions.models import Session

# A visitor's id means nothing to a tool, and stops working once that visitor signs in.
_ANY_VISITOR = User(f"{VISITOR}eval")


def sent_with_messages(session: Session, *, with_claims: bool) -> dict[str, dict[str, Any]]:
    """Return the keywords of `send` for each turn: its user, its files and any new channel state.

    Without `with_claims`, a customer has only their id, which is all that the events show.
    """
    users = dict(session.turns.values_list("uid", "user")) if with_claims else {}
    states = dict(session.turns.values_list("uid", "channel_state"))
    sent: dict[str, dict[str, Any]] = {}
    before = ""
    for record in read_records(session.id, 0):
        if record.type != MessageReceived.type:
            continue
        keywords = sent.setdefault(record.turn_id, {})
        if is_end_user(sender := json.loads(record.data).get("sender") or ""):
            user = user_of(sender, users.get(record.turn_id, ""))
            keywords["user"] = _ANY_VISITOR if sender.startswith(VISITOR) else user
        if files := record.parse_private().get("files"):
            keywords.setdefault("workspace_files", {}).update(files)
        # A fork has no rows for the turns that it copied.
        if (state := states.get(record.turn_id, session.channel_state)) and state != before:
            keywords["channel_state"], before = json.loads(state), state
    return sent
