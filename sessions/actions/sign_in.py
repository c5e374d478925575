"""Gives a visitor's conversations and memory to the customer who they have proved to be."""

from agentserve.access.models import EndUser
from agentserve.sdk.principals import as_peer_sees
from agentserve.web.errors import Refusal
from sessions import signals
from sessions.limits import user_spend
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Approval, Feedback, Session, Turn

_UNDER_WAY = (Turn.State.READY, Turn.State.RUNNING, Turn.State.CALLING)


def sign_in(agent: str, visitor: str, customer: str) -> int:
    """Return how many conversations moved. The visitor's token stops working."""
    own = Session.objects.filter(agent=agent, owner=visitor, parent=None)
    renamed = {visitor: customer, as_peer_sees(agent, visitor): as_peer_sees(agent, customer)}

    def change(tx: Transaction) -> int:
        tops = list(own.values_list("id", flat=True))
        tx.lock(tops)
        ids, below = list(tops), tops
        while below := list(Session.objects.filter(parent__in=below).values_list("id", flat=True)):
            ids += below
        turns = Turn.objects.filter(session__in=ids)
        # Such a turn would go on saving notes and spending as the visitor.
        if turns.filter(state__in=_UNDER_WAY).exists():
            raise Refusal("session_busy", "The visitor has a turn under way. Wait, or stop it.")
        row, _ = EndUser.objects.get_or_create(agent=agent, principal=visitor)
        if not EndUser.objects.filter(id=row.id, signed_in=False).update(signed_in=True):
            raise Refusal("forbidden", "visitorToken: This visitor has signed in already.")
        if tops:
            EndUser.objects.get_or_create(agent=agent, principal=customer)
        for old, new in renamed.items():
            Session.objects.filter(id__in=ids, owner=old).update(owner=new)
            turns.filter(sender=old).update(sender=new, user="")
            Approval.objects.filter(session__in=ids, requester=old).update(requester=new)
        user_spend.move(agent, visitor, customer)
        Feedback.objects.filter(session__in=ids, sender=visitor).update(sender=customer)
        for log in tx.logs.values():
            log.owner = renamed.get(log.owner, log.owner)
        signals.signing_in.send(Session, tx=tx, agent=agent, renamed=renamed, session_ids=ids)
        return len(tops)

    return writer.run(change)
