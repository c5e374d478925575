"""Reads a finished turn's events as spans, named by OpenTelemetry's GenAI conventions.

A span's id is a hash of an id in the log. So a running tool knows the span that it will be given,
and any process can write a trace, whichever ones ran the turn.
"""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from agentserve.catalog import catalog
from agentserve.sdk import events
from sessions.history.turn_state import TurnState
from sessions.log.records import Record
from sessions.models import Session
from sessions.turns.services import session_info

AGENT, CHAT, TOOL = "invoke_agent", "chat", "execute_tool"
# What a call goes by if the model made its tool's name up.
UNKNOWN_TOOL = "(unknown)"

_OPERATION = "gen_ai.operation.name"
_PROVIDERS = {
    "chat": "openai",
    "local": "llama.cpp",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
}
_MODEL_FAULTS = ("model_", "context_overflow")
# Somebody chose these, so they are no errors.
_CHOSEN = ("completed", "interrupted", "denied")


@dataclass(slots=True)
class SpanData:
    """A span to be. `key` is its id in the log, and `last` the event that ended it."""

    key: str
    name: str
    start: datetime
    last: Record
    attributes: dict[str, Any]
    notes: list[tuple[str, datetime, dict[str, str]]] = field(default_factory=list)
    children: list["SpanData"] = field(default_factory=list)
    child_session_id: str | None = None

    @property
    def operation(self) -> str:
        return str(self.attributes.get(_OPERATION, ""))

    @property
    def end(self) -> datetime:
        return max(self.start, self.last.at)  # Two nodes' clocks may differ.


def span_id(key: str) -> int:
    return _number(key, 8)


def trace_id(turn_id: str) -> int:
    return _number(turn_id, 16)


def tools_of(slug: str, subagent: str) -> Container[str]:
    """The tools that an agent has now, less those of its MCP servers."""
    mount = catalog.mounts.get(slug)
    project = mount.project.descend(subagent) if mount and mount.project else None
    return project.tools if project else ()


def read_turn(session: Session, records: Sequence[Record]) -> SpanData:
    reader = _Reader(session, records[0])
    for record in records:
        if reader.state.ended:
            break  # What follows is about a request that the turn left pending.
        reader.read(record, record.parse())
    return reader.turn


class _Reader:
    def __init__(self, session: Session, first: Record) -> None:
        name = "/".join(filter(None, (session.agent, session.subagent)))
        self.shared = {
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": session.id,
            "agentserve.eval": session.eval or None,
        }
        attributes = {
            _OPERATION: AGENT,
            **self.shared,
            "agentserve.turn.id": first.turn_id,
            "agentserve.channel": session.channel,
            "agentserve.dry_run": session.dry_run,
        }
        for experiment, variant in session_info(session).abs.items():
            attributes[f"agentserve.variant.{experiment}"] = variant
        self.turn = SpanData(first.turn_id, f"{AGENT} {name}", first.at, first, attributes)
        self.tools = tools_of(session.agent, session.subagent)
        self.state, self.model = TurnState(), ""
        self.began: dict[str, datetime] = {}  # By call.
        self.asked: dict[str, datetime] = {}
        self.first_chunks: dict[str, datetime] = {}
        self.since = self.previous = first  # The end of the last step, and the last event.

    def read(self, record: Record, data: events.EventData | None) -> None:
        # A subagent's requests are repeated here, and have their spans in its own turn.
        if data and not vars(data).get("child_session_id"):
            self._read_own(record, data)
        self.state.apply(record, data)
        self.previous = record

    def _read_own(self, record: Record, data: events.EventData) -> None:
        match data:
            case events.TurnStarted():
                self.model, self.since = data.model, record
                self.turn.attributes |= _model(data.model)
                self.turn.attributes["gen_ai.agent.version"] = data.generation
                self._note(record)
            case events.TurnResumed():
                if self.first_chunks:
                    self._broken_reply(self.previous, "interrupted")
                self.since = record
                self._note(record, {"agentserve.reason": data.reason})
            case events.MessageAppended() | events.ReasoningAppended():
                self.first_chunks.setdefault(data.message_id, record.at)
            case events.MessageCompleted():
                self._reply(record, data)
            case events.CompactionCompleted():
                self._compaction(record, data)
            case events.ApprovalRequested() | events.QuestionRequested():
                self.asked[data.call_id] = record.at
            case events.ApprovalResolved():
                self._approval(record, data)
            case events.ActionStarted():
                self.began.setdefault(data.call_id, record.at)
            case events.ActionResult():
                self._call(record, data)
            case events.TurnCompleted():
                self._end(record, "completed")
            case events.TurnFailed():
                if data.code.startswith(_MODEL_FAULTS) or self.first_chunks:
                    self._broken_reply(record, data.code)
                self._end(record, data.code)

    def _note(self, record: Record, attributes: dict[str, str] | None = None) -> None:
        self.turn.notes.append((f"agentserve.{record.type}", record.at, attributes or {}))

    def _end(self, record: Record, status: str) -> None:
        self.turn.last = record
        self.turn.attributes |= _usage(self.state.usage, self.state.cost_usd) | _status(status)

    def _add(
        self, key: str, name: str, start: datetime, last: Record, more: dict[str, Any]
    ) -> SpanData:
        step = SpanData(key, name, max(start, self.turn.start), last, self.shared | more)
        self.turn.children.append(step)
        return step

    def _chat(self, model: str, start: datetime, last: Record, more: dict[str, Any]) -> SpanData:
        attributes = {_OPERATION: CHAT, **_model(model), "gen_ai.request.stream": True} | more
        name = f"{CHAT} {attributes['gen_ai.request.model']}"
        key = f"{last.turn_id}/{len(self.turn.children)}"
        self.since, self.first_chunks = last, {}
        return self._add(key, name, start, last, attributes)

    def _reply(self, record: Record, reply: events.MessageCompleted) -> None:
        start = max(_before(record, reply.duration_ms), self.since.at)
        attributes = _usage(reply.usage, reply.cost_usd) | _status("completed")
        attributes["gen_ai.response.finish_reasons"] = [reply.finish_reason]
        if first := self.first_chunks.get(reply.message_id):
            waited = max((first - start).total_seconds(), 0)
            attributes["gen_ai.response.time_to_first_chunk"] = waited
        self._chat(reply.model, start, record, attributes)

    def _broken_reply(self, last: Record, status: str) -> None:
        """No event marks the start of a model call, but it follows the step before at once."""
        self._chat(self.model, self.since.at, last, _status(status))

    def _compaction(self, record: Record, done: events.CompactionCompleted) -> None:
        self._note(record, {"agentserve.reason": done.reason})
        if done.model or done.usage.input_tokens:
            attributes = _usage(done.usage, done.cost_usd) | _status("completed")
            attributes["agentserve.compaction"] = True
            start = _before(record, done.duration_ms)
            self._chat(done.model or self.model, start, record, attributes)
        self.since = record

    def _approval(self, record: Record, decided: events.ApprovalResolved) -> None:
        attributes = {
            "gen_ai.tool.name": decided.tool_name,
            "gen_ai.tool.call.id": decided.call_id,
            "agentserve.approval.decision": decided.decision,
        }
        key, asked = f"{decided.call_id}/approval", self.asked.pop(decided.call_id, record.at)
        self._add(key, f"approval {decided.tool_name}", asked, record, attributes)

    def _call(self, record: Record, result: events.ActionResult) -> None:
        call, began = self.state.calls[result.call_id], self.began.get(result.call_id)
        real = began or call.asked or result.stubbed or result.tool_name in self.tools
        name = result.tool_name if real else UNKNOWN_TOOL
        attributes = _status(result.status) | {
            _OPERATION: TOOL,
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": result.call_id,
            "gen_ai.tool.type": "function",
            "agentserve.stubbed": result.stubbed or None,
        }
        start = began or self.asked.get(result.call_id, record.at)
        step = self._add(result.call_id, f"{TOOL} {name}", start, record, attributes)
        step.child_session_id = call.child.session_id if call.child else None
        self.since = record


def _model(model_id: str) -> dict[str, Any]:
    provider, _, name = model_id.partition(":")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": name or provider,
    }


def _usage(usage: events.Usage, cost_usd: float | None) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "agentserve.cost_usd": None if cost_usd is None else float(cost_usd),
    }


def _status(status: str) -> dict[str, Any]:
    return {"agentserve.status": status, "error.type": None if status in _CHOSEN else status}


def _before(record: Record, milliseconds: int) -> datetime:
    return record.at - timedelta(milliseconds=milliseconds)


def _number(text: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size]) or 1
