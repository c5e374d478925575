"""Renders a transcript as JSON: what was answered, called and spent, and what still waits."""

from typing import Any

from agentserve.sdk.events import ApprovalRequested, QuestionRequested
from agentserve.transcript.entries import Call, UnreadableFile
from agentserve.transcript.fold import Transcript


def status_of(transcript: Transcript) -> str:
    turn = transcript.last_turn
    if any(call.pending and not call.is_deferred for call in transcript.calls.values()):
        return "waiting"
    if not (turn and turn.over):
        return "unfinished"
    return "failed" if turn.failed else "completed"


def trajectory_of(transcript: Transcript) -> dict[str, Any]:
    """Calls and usage add up over all the turns; the outcome is the last one's."""
    turn, pending, status = transcript.last_turn, transcript.pending, status_of(transcript)
    completed = turn.completed if turn else None
    return {
        "ok": status == "completed",
        "sessionId": transcript.session_id,
        "turnId": turn and turn.id,
        "status": status,
        "response": completed and completed.result,
        "output": completed and completed.output,
        "error": turn and turn.failed and turn.failed.model_dump(),
        "toolCalls": [fields for call in transcript.calls.values() if (fields := _fields(call))],
        "approvals": [
            call.model_dump(mode="json") for call in pending if isinstance(call, ApprovalRequested)
        ],
        "questions": [call.model_dump() for call in pending if isinstance(call, QuestionRequested)],
        "files": [file.model_dump() for file in transcript.made_files],
        "unreadableFiles": [
            entry.refusal.model_dump()
            for entry in transcript.entries
            if isinstance(entry, UnreadableFile)
        ],
        "usage": transcript.usage.model_dump(),
        "costUsd": transcript.cost_usd,
    }


def _fields(call: Call) -> dict[str, Any]:
    """Empty for a subagent's call, of which this log has only the request to a person."""
    unanswered = {"status": "pending", "isError": False, "output": None}
    fields = call.action.model_dump() | unanswered if call.requested else {}
    if call.child:
        fields["childSessionId"] = call.child.child_session_id
    return fields | call.result.model_dump() if call.result else fields
