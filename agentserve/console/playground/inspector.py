"""One event in full: as it was logged, with its tool call, or with what the model was sent."""

import json
from typing import Any

from agentserve.transcript.fold import Transcript
from agentserve.web.errors import Refusal
from sessions.history.prompts import request_behind, was_asked_for
from sessions.log.records import as_events, read_records
from sessions.models import Session

_MOST_MESSAGES = 40


def inspect(session: Session, index: int) -> dict[str, Any]:
    found = read_records(session.id, index, index + 1)
    if not found:
        raise Refusal("not_found", f"The session's last event is {session.next_index - 1}.")
    raw = json.loads(found[0].line())
    step: dict[str, Any] = {"raw": raw, "has_next": index + 1 < session.next_index}
    asked: int | None = index if was_asked_for(found[0]) else None
    if asked is None and found[0].type == "turn.failed":
        asked = _last_reply(session, found[0].turn_id)
        step["unasked"] = asked is None
    if asked is not None:
        sent = request_behind(session.id, asked)
        step["sent"], step["sent_index"] = sent, asked
        step["messages"] = sent.messages[-_MOST_MESSAGES:]
        step["left_out"] = max(len(sent.messages) - _MOST_MESSAGES, 0)
    elif call_id := raw["data"].get("callId"):
        turn = read_records(session.id, private=False, turn_id=found[0].turn_id)
        step["call"] = Transcript(as_events(turn)).calls.get(call_id)
    return step


def _last_reply(session: Session, turn_id: str) -> int | None:
    replies = session.events.filter(turn_uid=turn_id, type="message.completed")
    return replies.order_by("-index").values_list("index", flat=True).first()
