"""Gives a waiting turn what a run has brought for it: decisions, and its own tools' results."""

import json
from collections.abc import Sequence
from typing import Any

from agentserve.access.callers import Caller
from agentserve.sdk.events import QuestionRequested
from agentserve.web.errors import Refusal
from agentserve.web.json import read_fields
from channels_app.protocols.ag_ui.bodies import ResumeEntry, RunMessage, Verdict
from channels_app.protocols.decisions import decide_once, request_of
from channels_app.protocols.turn_events import open_requests
from sessions.actions.answer import answer
from sessions.approvals import rules
from sessions.message import Message
from sessions.models import Approval, Session


def resolve_interrupts(caller: Caller, session: Session, entries: Sequence[ResumeEntry]) -> None:
    verdicts = [(request_of(session, each.interrupt_id), _verdict(each)) for each in entries]
    for request, verdict in verdicts:
        if verdict is None:
            # Cancelling is also the way past an interrupt that has expired, or been settled.
            if not rules.too_late(request):
                decide_once(caller, session, request, approved=False, reason="It was cancelled.")
            continue
        edit = verdict.edited_args if verdict.approved else None
        input = None if edit is None else _edited_fields(caller, request, edit)
        decide_once(
            caller, session, request, approved=verdict.approved, reason=verdict.reason, input=input
        )


def give_results(caller: Caller, session: Session, messages: Sequence[RunMessage]) -> None:
    """Only a call that the page was asked to run takes its result from the page."""
    places = {each.tool_call_id: n for n, each in enumerate(messages) if each.role == "tool"}
    if not places or session.waiting_for == "message":
        return
    for ask in open_requests(caller, session.agent, session.id):
        if isinstance(ask, QuestionRequested) and ask.client_call and ask.call_id in places:
            result = messages[places[ask.call_id]]
            failed = f"The tool failed: {result.error}" if result.error else ""
            text = "\n".join(filter(None, [failed, result.text])) or "The tool gave no text."
            files = result.files(f"messages.{places[ask.call_id]}")
            message = Message.from_caller(caller, text).with_files(files)
            try:
                answer(caller, session, ask.call_id, message)
            except Refusal as refusal:
                if refusal.code != "already_resolved":  # An equal request came first.
                    raise


def _verdict(entry: ResumeEntry) -> Verdict | None:
    if entry.status == "cancelled":
        return None
    if not isinstance(entry.payload, dict):
        raise Refusal("invalid_request", "payload: It must be an object with `approved`.")
    return read_fields(Verdict, entry.payload)


def _edited_fields(caller: Caller, request: Approval, edited: dict[str, Any]) -> dict[str, Any]:
    """An edit replaces the whole input, and a field that it leaves out cannot be taken away."""
    # The errors below name the input's fields, which only an approver may know.
    if (refusal := rules.refusal_for(caller, request)) and refusal.code != "already_resolved":
        raise refusal
    fields: Any = edited
    if key := request.input_key:
        fields = edited.get(key)
        if not isinstance(fields, dict) or edited != json.loads(request.input) | {key: fields}:
            raise Refusal("invalid_request", f"editedArgs: Only the fields of {key} may change.")
    if missing := sorted(request.fields.keys() - fields.keys()):
        why = f"It must be the whole input, and lacks {missing[0]}."
        raise Refusal("invalid_request", f"editedArgs: {why}")
    return dict(fields)
