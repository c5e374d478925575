"""Starts a session as a copy of another's log, with whatever was open at the cut closed."""

from agentserve.sdk.events import SessionForked
from agentserve.web.errors import Refusal
from sessions.history.messages import History
from sessions.lifecycle import deferred_calls, turn_end
from sessions.log.records import Record, read_records
from sessions.log.transaction import Log
from sessions.models import Session


def records_through(source: Session, at_index: int) -> list[Record]:
    if at_index >= source.next_index:
        last = source.next_index - 1
        raise Refusal("invalid_request", f"atIndex: The session's last event is {last}.")
    records = read_records(source.id, 0, at_index + 2)
    # A final reply and its turn's end are one step.
    if records[at_index + 1 :] and records[-1].type != "turn.completed":
        records.pop()
    return records


def names_files(record: Record) -> bool:
    """A quick test that never misses, so that a long log need not be parsed again."""
    return '"mediaType":' in record.data


def copy_into(log: Log, records: list[Record], history: History, forked: SessionForked) -> None:
    for record in records:
        log.add(record._replace(session_id=log.id))
        if names_files(record) and (data := record.parse()):
            log.keep_files(record.turn_id, data)
    log.append("", forked)
    for turn_id, state in history.open_turns.items():
        turn_end.close_open(log, turn_id, state, forked=True)
        if state.started or state.after_approval or not state.calls:  # Else it is a direct call.
            log.append(turn_id, turn_end.INTERRUPTED)
    deferred_calls.close_in_fork(log, records)
