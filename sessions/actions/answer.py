"""Answers a question that the `ask` tool put to a person."""

from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal
from sessions.actions.send import check_answer_files
from sessions.attachments import uploads
from sessions.lifecycle import approvals
from sessions.limits.admission import Admission
from sessions.log.transaction import Transaction
from sessions.message import Message
from sessions.models import Session
from sessions.ownership import require_use


def answer(caller: Caller, session: Session, call_id: str, message: Message) -> None:
    require_use(caller, session, "continue_any")
    message.check_size()
    admission = Admission.to(session.agent, caller.principal)
    admission.check(message)

    def change(tx: Transaction) -> None:
        if not approvals.may_answer(log := tx.open(session.id), message):
            raise Refusal("forbidden", "Only the person who was asked may answer this question.")
        check_answer_files(log, call_id, message)
        approvals.answer(tx, log, call_id, message)

    with uploads.stored(session.agent, caller.principal, message.files):
        admission.commit(change, session.id)
