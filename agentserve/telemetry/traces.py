"""Writes a turn's trace from the log once the turn has ended, subagents and peers included."""

from typing import TYPE_CHECKING

from agentserve.masking import maskers
from agentserve.telemetry.content import add_content
from agentserve.telemetry.pipelines import pipelines
from agentserve.telemetry.spans import SpanData, read_turn
from sessions.lifecycle import subagents
from sessions.log.records import Record, read_records
from sessions.models import Session, Turn

if TYPE_CHECKING:
    from opentelemetry.context import Context

_ENDED = (Turn.State.COMPLETED, Turn.State.FAILED)


class Trace:
    """All is read before any is sent, so reading again after an outage counts nothing twice."""

    def __init__(self, turn_id: str, end_index: int) -> None:
        from agentserve.telemetry.pipeline import caller_context

        self.turn_id = turn_id
        self.turns: dict[str, tuple[Session, SpanData]] = {}  # By session.
        self.top = Turn.objects.select_related("session").filter(uid=turn_id).first()
        records = _records(self.top, end_index) if self.top else []
        self.caller = caller_context(_traceparent(records))
        if self.top and records:
            self._read(self.top.session, records)

    def send(self) -> None:
        if self.top:
            self._send(self.top.session_id, self.caller)

    def _read(self, session: Session, records: list[Record]) -> None:
        turn = read_turn(session, records)
        self.turns[session.id] = session, turn
        pipeline = pipelines.of(session.agent)
        if pipeline and pipeline.content and pipeline.sends_traces:
            with maskers.using(maskers.for_agent(session.agent)):
                add_content(turn, records)
        below = [step.child_session_id for step in turn.children if step.child_session_id]
        ended = Turn.objects.filter(session_id__in=below, direct=False, state__in=_ENDED)
        for child in ended.select_related("session"):
            if own := _records(child, child.session.next_index):
                self._read(child.session, own)

    def _send(self, session_id: str | None, parent: "Context") -> None:
        if session_id not in self.turns:  # There is none, or it was erased.
            return
        session, turn = self.turns[session_id]
        # An agent without telemetry leaves no gap above a peer that has it.
        pipeline = pipelines.of(session.agent)
        inside = pipeline.send(turn, parent, self.turn_id) if pipeline else parent
        for step in turn.children:
            call = pipeline.send(step, inside, self.turn_id) if pipeline else parent
            self._send(step.child_session_id, call)


def origin(top_session_id: str) -> tuple[str, str, str] | None:
    """The agent, id and `traceparent` of the turn that a top session is in the middle of."""
    turn = Turn.objects.filter(session_id=top_session_id, state__in=subagents.ACTIVE).first()
    if turn is None:
        return None
    return turn.agent, turn.uid, _traceparent(_records(turn, turn.first_index + 1))


def _traceparent(records: list[Record]) -> str:
    return str(records[0].parse_private().get("traceparent", "")) if records else ""


def _records(turn: Turn, end_index: int) -> list[Record]:
    return read_records(turn.session_id, turn.first_index, end_index, turn_id=turn.uid)
