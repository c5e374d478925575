"""What an end user is shown: of events, of answers and of errors.

Each table lists what is allowed, so a new type, field or code is withheld until it is added here.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

from agentserve.access.callers import Caller
from agentserve.catalog import catalog
from agentserve.sdk.principals import is_end_user, stands_for_end_user
from agentserve.web.errors import Refusal, as_refusal

Data = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)

_compact_json = json.JSONEncoder(separators=(",", ":")).encode

_CALL = {"callId", "toolName"}
EVENT_FIELDS: dict[str, set[str]] = {
    "session.started": {"agent", "channel"},
    "session.forked": {"fromSessionId", "atIndex"},
    "session.waiting": {"reason"},
    "message.received": {"text", "sender", "attachments"},
    "turn.queued": set(),
    "turn.started": set(),
    "message.appended": {"messageId", "delta"},
    "message.discarded": {"messageId"},
    "message.completed": {"messageId", "text", "finishReason"},
    "file.unreadable": {"fileId", "name", "code", "message"},
    "actions.requested": {"actions"},
    "action.started": _CALL,
    "action.progress": _CALL | {"text"},
    "action.result": _CALL | {"status", "isError"},
    "file.created": {"callId", "id", "name", "mediaType", "size", "url"},
    "approval.requested": _CALL | {"expiresAt"},
    "approval.resolved": _CALL | {"decision"},
    "question.requested": {"callId", "question", "options", "clientCall"},
    "question.answered": {"callId"},
    "question.cancelled": {"callId"},
    "turn.completed": {"result", "output", "citations"},
    "turn.failed": {"partialText"},
}

# A turn's own message may quote a provider or name a file, so these words replace it.
_FAILURES = {
    "interrupted": "The reply was stopped.",
    "refused": "The agent declined to answer.",
    "output_limit": "The reply grew too long, and was cut off.",
    "context_overflow": "The conversation is too long. Start a new one.",
    "cost_limit": "This conversation has reached its limit. Start a new one.",
    "budget_exhausted": "The limit on use has been reached. Try again later.",
}
_OTHER_FAILURE = {"code": "internal_error", "message": "The agent could not answer. Try again."}

_SESSION = {
    *("session_id", "agent", "title", "channel", "owner", "status", "waiting_for", "queued"),
    *("continuation_token", "next_index", "created_at", "updated_at"),
}
_APPROVAL = {"session_id", "root_session_id", "call_id", "tool_name", "expires_at"}
# Of a call that the user is asked to confirm.
_POLICY = {"by", "editable", "wait"}
# By the name of the answer's class, as pydantic's `include`.
_ANSWER_FIELDS: dict[str, Any] = {
    "Accepted": {"ok", "session_id", "continuation_token", "turn_id", "start_index"},
    "SessionDetail": {"ok", *_SESSION},
    "SessionPage": {"ok": True, "next": True, "indexing": True, "sessions": {"__all__": _SESSION}},
    "Decided": {"ok", "call_id", "decision"},
    "Stopped": {"ok", "stopped"},
    "SignedIn": {"ok", "sessions"},
    # These two have no class.
    "EventList": {"ok", "sessionId"},
    "Info": {"slug", "name", "description"},
}
_REPORT = {
    *("status", "reply", "output", "citations", "files", "next"),
    *("session_id", "turn_id", "continuation_token"),
}
_PENDING = {"kind", "call_id", "tool_name", "expires_at"}

# These say what is wrong with the user's own request.
_PLAIN_REFUSALS = {
    *("invalid_request", "invalid_continuation_token", "unauthenticated", "forbidden"),
    *("not_found", "method_not_allowed", "stale_token", "session_busy", "idempotency_conflict"),
    *("too_large", "rate_limited", "budget_exhausted"),
}
_REWORDED_REFUSALS = {
    "already_resolved": "This needs no answer any more.",
    "queue_full": "Too many messages are waiting. Try again shortly.",
}
_REFUSAL_DETAILS = {"limit"}
_OTHER_REFUSAL = "The agent is not available. Try again later."


def shown_event(agent: str, kind: str, stored: str) -> str | None:
    """Return the JSON of an event's data, or None if the whole event is withheld."""
    if (fields := EVENT_FIELDS.get(kind)) is None:
        return None
    if kind == "message.appended" and from_json(stored).keys() <= fields:
        return stored  # Most events are deltas, and these need not be written again.
    shown = _event_data(agent, kind, json.loads(stored))
    return None if shown is None else _compact_json(shown)


def _event_data(agent: str, kind: str, data: Data) -> Data | None:
    shown = _only(data, EVENT_FIELDS[kind])
    match kind:
        # What staff, a handler or a reminder tells the agent is among its instructions.
        case "message.received" if not data.get("typed"):
            return None
        # The user may not have been shown a file that a tool made.
        case "file.unreadable" if data["callId"]:
            return None
        case "question.answered" if is_end_user(data["by"]):
            shown |= _only(data, ("answer", "attachments"))
        case "actions.requested":
            shown["actions"] = [
                _only(call, _CALL | {"input"} if _shows_call(agent, call) else _CALL)
                for call in data["actions"]
            ]
        case "action.progress" if not _shows_call(agent, data):
            return None
        # The output of a call that did not complete is an error, or an approver's reason.
        case "action.result" if data["status"] == "completed" and _shows_call(agent, data):
            shown["output"] = data["output"]
        case "approval.requested" if _is_to_confirm(data):
            shown |= _only(data, {"input", "summary"})
            shown["policy"] = _only(data["policy"], _POLICY)
        case "approval.requested" if _shows_call(agent, data):
            shown["input"] = data["input"]
        case "approval.resolved" if is_end_user(data["by"] or ""):
            shown |= _only(data, {"input"})
        case "turn.failed":
            shown |= _failure(data["code"])
    # A client must know that such a request does not hold the conversation.
    if kind == "approval.requested" and _goes_on(data):
        shown.setdefault("policy", {"wait": False})
    return shown


def shown_answer(agent: str, answer: BaseModel) -> str:
    """Return the JSON of a route's answer."""
    name = type(answer).__name__
    fields = _ANSWER_FIELDS.get(name, {"ok"})
    if name == "PendingApprovals":
        listed: dict[int, Any] = {}
        for place, each in enumerate(vars(answer)["approvals"]):
            shows = each.session_id == each.root_session_id and _shows_tool(agent, each.tool_name)
            listed[place] = _APPROVAL | {"input"} if shows else _APPROVAL
            if each.policy.by == "user" and each.may_decide:
                shown = dict.fromkeys(_APPROVAL | {"input", "summary"}, True)
                listed[place] = shown | {"policy": _POLICY}
        fields = {"ok": True, "approvals": listed}
    return answer.model_dump_json(include=fields)


def shown_fields(name: str, answer: Data) -> Data:
    return _only(answer, _ANSWER_FIELDS[name])


def shown_report(agent: str, report: Model, own_calls: Collection[str]) -> Model:
    """An MCP client checks a report against its schema, so what is withheld is null.

    `own_calls` are the pending calls that are not a subagent's or a peer's.
    """
    pending, error = [], vars(report)["error"]
    for each in vars(report)["pending"]:
        shown = None
        if each.kind == "question":
            shown = _only(each.input, EVENT_FIELDS["question.requested"])
        elif each.call_id in own_calls and _shows_tool(agent, each.tool_name):
            shown = each.input
        pending.append(_blanked(each, _PENDING, input=shown))
    error = error and _blanked(error, {"partial_text"}, **_failure(error.code))
    return _blanked(report, _REPORT, pending=pending, error=error)


def refusal_for(caller: Caller | None, error: BaseException) -> Refusal:
    """Say what an exception means to this caller, who is None until they have been admitted."""
    refusal = as_refusal(error)
    if not (caller and caller.is_end_user) or refusal.code in _PLAIN_REFUSALS:
        return refusal
    shown = Refusal(refusal.code, _REWORDED_REFUSALS.get(refusal.code, _OTHER_REFUSAL))
    vars(shown).update(vars(refusal), details=_only(refusal.details, _REFUSAL_DETAILS))
    return shown


def _goes_on(request: Data) -> bool:
    policy = request.get("policy")
    return isinstance(policy, dict) and policy.get("wait") is False


def _is_to_confirm(request: Data) -> bool:
    match request:
        case {"policy": {"by": "user"}, "requester": str(requester)}:
            return stands_for_end_user(requester)
    return False


def _shows_call(agent: str, data: Data) -> bool:
    """A subagent's or a peer's tool may have the name of one that this agent shows."""
    return not data.get("childSessionId") and _shows_tool(agent, data["toolName"])


def _shows_tool(agent: str, name: str) -> bool:
    mount = catalog.mounts.get(agent)
    tool = mount and mount.project and mount.project.tools.get(name)
    return bool(tool and tool.options.show_user)


def _failure(code: str) -> dict[str, str]:
    return {"code": code, "message": _FAILURES[code]} if code in _FAILURES else _OTHER_FAILURE


def _only(data: Mapping[str, Any], fields: Collection[str]) -> Data:
    return {name: value for name, value in data.items() if name in fields}


def _blanked(model: Model, kept: set[str], **replaced: Any) -> Model:
    return model.model_copy(update=dict.fromkeys(vars(model).keys() - kept) | replaced)
