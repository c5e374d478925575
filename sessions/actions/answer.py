"""Answers a question that the `ask` tool put to a person."""

from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal
from sessions.lifecycle import approvals
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.message import Message
from sessions.models import Session
from sessions.ownership import require_use


def answer(caller: Caller, session: Session, call_id: str, message: Message) -> None:
    require_use(caller, session, "continue_any")
    message.check_size()

    def change(tx: Transaction) -> None:
        if not approvals.may_answer(log := tx.open(session.id), message):
            raise Refusal("forbidden", "Only the person who was asked may answer this question.")
        approvals.answer(tx, log, call_id, message.text, caller.principal)

    writer.run(change, session.id)
