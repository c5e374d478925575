"""Builds the report of a turn's status from the database."""

import json
from typing import Any

from django.urls import reverse

from agentserve.access.end_users.visibility import shown_report
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.sdk import events
from agentserve.web.errors import Refusal
from channels_app.mcp.request import McpRequest
from channels_app.mcp.schemas import Failure, Pending, Report, Status
from sessions.approvals import rules
from sessions.lifecycle import subagents
from sessions.models import Approval, Event, Session, Turn
from sessions.ownership import find_session, may_use

_ENDS = (events.TurnCompleted.type, events.TurnFailed.type)
_CHECK = "call check_session with this sessionId"
_NEXT: dict[Status, str] = {
    "queued": f"The message waits for its turn. Do not send it again: {_CHECK}.",
    "running": f"The agent is still working. Do not send the message again: {_CHECK}.",
    "needs_approval": (
        "A person must approve or deny what is pending, at its url. No tool here can, and "
        f"neither can a message. Tell your user, then {_CHECK}."
    ),
    "needs_answer": "The agent asks the pending question. Answer it with continue_session.",
    "completed": "To say more in this conversation, call continue_session.",
    "failed": "The turn ended without an answer. To go on, call continue_session.",
}


def read_report(request: McpRequest, session_id: str, turn_id: str | None) -> tuple[Report, int]:
    """Return the report, and an index from which later events may outdate it."""
    session = find_session(request.mount.slug, session_id, request.caller, "view_any")
    turns = Turn.objects.filter(session=session, direct=False)
    turn = (turns.filter(uid=turn_id) if turn_id else turns).order_by("id").last()
    if turn is None:
        which = f"turn {turn_id!r}" if turn_id else "turn yet"
        raise Refusal("not_found", f"The session has no {which}.")
    page = catalog.playground_url(session.agent, session.id, request.origin)
    playground = page if get_config().playground else None
    fields = _outcome(turn) if turn.ended_at else _status(request, session, turn, playground)
    may_continue = not session.task and may_use(request.caller, session, "continue_any")
    report = Report(
        **fields,
        files=_files(request, turn) or None,
        next=_NEXT[fields["status"]],
        session_id=session.id,
        turn_id=turn.uid,
        continuation_token=session.continuation_token if may_continue else None,
        playground_url=playground,
    )
    if request.caller.is_end_user:
        own = Approval.objects.filter(session=session, decision="")
        report = shown_report(session.agent, report, own.values_list("call_id", flat=True))
    return report, session.next_index


def _files(request: McpRequest, turn: Turn) -> list[events.FileRef]:
    logged = Event.objects.filter(session=turn.session_id, index__gte=turn.first_index)
    made = logged.filter(turn_uid=turn.uid, type=events.FileCreated.type).order_by("index")
    refs = map(events.FileRef.model_validate_json, made.values_list("data", flat=True))
    return [ref.model_copy(update={"url": request.origin + ref.url}) for ref in refs]


def _outcome(turn: Turn) -> dict[str, Any]:
    logged = Event.objects.filter(session=turn.session_id, index__gte=turn.first_index)
    ends = logged.filter(turn_uid=turn.uid, type__in=_ENDS).order_by("index")
    if (text := ends.values_list("data", flat=True).first()) is None:
        raise Refusal("not_found", "The session has just been deleted.")
    end = json.loads(text)
    if turn.failure:
        return {"status": "failed", "error": Failure.model_validate(end)}
    answer = {"reply": end["result"], "output": end["output"], "citations": end.get("citations")}
    return {"status": "completed", **answer}


def _status(request: McpRequest, session: Session, turn: Turn, page: str | None) -> dict[str, Any]:
    """A turn behind a parked one is held by the same approval, so it reports that too."""
    within = [session.id, *subagents.descendants(session.id)]
    waiting = Approval.objects.filter(session__in=within, decision="").order_by("id")
    # An end user's report is cut down later, by rules of its own.
    caller = request.caller
    shown = waiting if caller.is_end_user else waiting.filter(rules.open_to_groups_of(caller))
    inbox = request.origin + reverse("admin:inbox")
    pending = [
        Pending(
            kind=each.kind,
            call_id=each.call_id,
            tool_name=each.tool_name,
            input=json.loads(each.input) if each in shown else None,
            expires_at=each.expires_at,
            url=page or (inbox if each.kind == "approval" else None),
        )
        for each in waiting
    ]
    if pending and session.waiting_for in ("approval", "question"):
        status = "needs_answer" if session.waiting_for == "question" else "needs_approval"
        return {"status": status, "pending": pending}
    return {"status": "running" if turn.started_at else "queued"}
