"""Starts a session with another one's history."""

from dataclasses import asdict

from agentserve.access.callers import Caller
from agentserve.sdk.events import SessionForked, SessionWaiting
from agentserve.web.errors import Refusal
from sessions.actions.send import HTTP, Sent, first_answer, new_key, refuse_task
from sessions.attachments import cleanup, uploads
from sessions.history.messages import History
from sessions.ids import new_id
from sessions.lifecycle import queue
from sessions.lifecycle.intake import forks
from sessions.lifecycle.scheduling.queue_limits import check_queue_limit
from sessions.limits.admission import Admission
from sessions.log.transaction import Log, Transaction
from sessions.message import Message
from sessions.models import Session
from sessions.ownership import require_use
from sessions.workspaces import folders, message_files


def fork(
    caller: Caller, source: Session, at_index: int, message: Message | None = None, eval: str = ""
) -> Sent:
    """The fork gets the workspace as it is now, because earlier states of it are not kept."""
    caller.require("chat")
    require_use(caller, source, "view_any")
    if source.parent_id:
        refuse_task(source, "cannot be forked")
    admission = Admission.to(source.agent, caller.principal)
    if message:
        message.check_size()
        if repeated := first_answer(message):
            return repeated
        admission.check(message)
    records, history = forks.records_through(source, at_index), History()
    history.extend(records)
    unwritten = message_files.unwritten(source.id, {record.turn_id for record in records})
    session_id, owner = new_id("ses"), caller.principal

    # While the source is locked, its erasure cannot remove the files that the fork is to share.
    locked = source.id if any(map(forks.names_files, records)) else ""

    def change(tx: Transaction) -> Sent:
        if message and (repeated := first_answer(message)):
            return repeated
        if locked:
            tx.open(locked)
        if message:
            check_queue_limit(tx, source.agent, message.sender)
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
            sent = Sent.to(log, turn_id, start, created=True)
            if key := message.options.idempotency_key:
                key.remember(log.id, asdict(sent))
            return sent
        log.wait("", SessionWaiting(reason="message"))
        return Sent(log.id, "", start, log.continuation_token, created=True)

    folders.copy_workspace(source.agent, source.id, session_id)
    try:
        with uploads.stored(source.agent, owner, message.files if message else {}):
            sent = admission.commit(change, locked)
    except Refusal:
        folders.remove_workspace(source.agent, session_id)
        raise
    if message and sent.session_id != session_id:  # An equal request came first.
        folders.remove_workspace(source.agent, session_id)
        cleanup.discard(message.files)
    return sent
