"""What a caller can do to a session, besides `send`. The API, the pages and the admin use these."""

from datetime import datetime
from typing import Literal

from agentserve.access.callers import Caller
from agentserve.sdk.events import SessionForked, SessionWaiting
from agentserve.web.errors import Refusal
from sessions.actions.send import HTTP, Sent, new_key, refuse_task
from sessions.history.messages import History
from sessions.ids import new_id
from sessions.lifecycle import approvals, forks, queue, subagents, turn_end
from sessions.log.transaction import Log, Transaction
from sessions.log.writer import writer
from sessions.message import Message
from sessions.models import Session
from sessions.workspaces import folders, message_files


def stop(session_id: str, by: str) -> bool:
    """End the running, parked and queued turns, subagents' too. Return whether there was one."""

    def change(tx: Transaction) -> bool:
        log = tx.open(session_id)
        message_files.discard_queued(log)
        if turn_id := turn_end.interrupt(tx, log, by):
            turn_end.move_on(tx, log, turn_id)
        return bool(turn_id)

    return writer.run(change, session_id)


def fork(
    source: Session, at_index: int, owner: str, message: Message | None = None, eval: str = ""
) -> Sent:
    """The fork gets the workspace as it is now, because earlier states of it are not kept."""
    if source.parent_id:
        refuse_task(source, "cannot be forked")
    if message:
        message.check_size()
    records, history = forks.records_through(source, at_index), History()
    history.extend(records)
    unwritten = message_files.unwritten(source.id, {record.turn_id for record in records})
    session_id = new_id("ses")

    def change(tx: Transaction) -> Sent:
        if message:
            queue.check_queue_limit(tx, source.agent)
        log = Log(session_id, source.agent, HTTP, owner, source.dry_run, source.as_of, new_key())
        log.eval, log.channel_state = eval or source.eval, source.channel_state
        log.dry_run = source.dry_run or log.eval == Session.Eval.DRY
        log.abs = "" if log.eval else source.abs
        forked = SessionForked(from_session_id=source.id, at_index=at_index)
        forks.copy_into(tx.create(log, source.title), records, history, forked)
        for turn_id, files in unwritten:
            message_files.store(log, turn_id, files)
        start = log.next_index
        if message:
            turn_id = queue.enqueue(tx, log, message, log.channel_state, behind=False)
            return Sent.to(log, turn_id, start, created=True)
        log.wait("", SessionWaiting(reason="message"))
        return Sent(log.id, "", start, log.continuation_token, created=True)

    folders.copy_workspace(source.agent, source.id, session_id)
    try:
        return writer.run(change)
    except Refusal:
        folders.remove_workspace(source.agent, session_id)
        raise


def resolve_approval(
    session_id: str,
    call_id: str,
    decision: Literal["approve", "deny"],
    caller: Caller,
    reason: str | None = None,
) -> None:
    """Refuses unless the caller may approve for the agent whose call it is."""

    def change(tx: Transaction) -> None:
        approvals.decide(tx, tx.open(session_id), call_id, decision, caller, reason or None)

    writer.run(change, session_id)


def answer_question(session_id: str, call_id: str, answer: Message) -> None:
    answer.check_size()

    def change(tx: Transaction) -> None:
        if not approvals.may_answer(log := tx.open(session_id), answer):
            raise Refusal("forbidden", "Only the person who was asked may answer this question.")
        approvals.answer(tx, log, call_id, answer.text, answer.sender)

    writer.run(change, session_id)


def delete_session(session_id: str, *, unless_changed_after: datetime | None = None) -> bool:
    """Erase a session with its events, workspace and subagents. Return whether it was erased."""

    def change(tx: Transaction) -> str | None:
        log = tx.open(session_id)
        if unless_changed_after and (
            log.fresh
            or Session.objects.filter(id=session_id, updated_at__gt=unless_changed_after).exists()
        ):
            return None
        # A parent must not be left waiting for it.
        if log.parent_id and (turn_id := turn_end.interrupt(tx, log, None)):
            turn_end.move_on(tx, log, turn_id)
        subagents.erase(tx, log)
        return log.agent

    folders.require_shared()  # Otherwise the session's files would outlive it.
    if agent := writer.run(change, session_id):
        folders.remove_workspaces(session_id)
    return bool(agent)
