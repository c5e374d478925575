"""Reminders in the database: setting, cancelling and firing them."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from agentserve import SessionInfo
from agentserve.access import audit
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.sdk.context_parts import reminders as sdk
from agentserve.web.errors import Refusal
from agentserve.web.polled_query import PolledQuery
from agentserve.web.pool import in_pool
from channels_app.deliveries import inbox
from channels_app.schedules.models import CHANNEL, Reminder
from sessions.ids import new_id
from sessions.log.transaction import Transaction, no_session
from sessions.log.writer import writer
from sessions.models import Session
from sessions.turns.services import session_info

T = TypeVar("T")

PENDING = Reminder.State.PENDING

_BATCH = 100


def conversation(agent: str, session_id: str | None) -> Session:
    """The session that a reminder would wake. A subagent's is the one that it works for."""
    if session_id is None:
        advice = "Call this in one, or name one with ctx.reminders.for_session(id)."
        raise Refusal("invalid_request", f"A reminder belongs to a conversation. {advice}")
    sessions = Session.objects.filter(agent=agent)
    session = sessions.filter(id=session_id).first()
    if session is None:
        raise no_session(session_id)
    top = (session.root_id and sessions.filter(id=session.root_id).first()) or session
    if top.task:
        message = "This is a task session, which ends with its one turn, so nothing can wake it."
        raise Refusal("task_session", message)
    return top


def add(
    agent: str,
    session_id: str | None,
    request: sdk.ReminderRequest,
    sender: str,
    *,
    keep: bool = True,
) -> sdk.Reminder:
    """In a dry run or an eval the request is checked, and nothing is stored."""
    session = conversation(agent, session_id)
    row = Reminder(
        id=new_id("rem"),
        agent=agent,
        session=session,
        sender=sender,
        origin=request.origin,
        message=request.message,
        due_at=request.at,
    )

    def change(tx: Transaction) -> Reminder:
        catalog.get(agent)  # A plain `def` may outlive its agent.
        log = tx.open(session.id)
        if first := session.reminders.filter(origin=request.origin).first():
            return first
        _check(session, request)
        if keep and is_real(session_info(session)):
            row.save(force_insert=True)
            log.touched = True  # Retention may have chosen the session a moment ago.
        return row

    return shown(writer.run(change, session.id))


def pending(agent: str, session_id: str | None) -> QuerySet[Reminder]:
    return conversation(agent, session_id).reminders.filter(state=PENDING).order_by("due_at", "id")


def cancel(reminders: QuerySet[Reminder], by: str) -> int:
    """Return how many were still pending."""
    return reminders.filter(state=PENDING).update(state=Reminder.State.CANCELLED, cancelled_by=by)


def cancel_as_staff(reminders: QuerySet[Reminder], actor: str) -> int:
    """The audit trail gets no message, which may be personal."""
    chosen = Reminder.objects.filter(id__in=reminders.order_by().values("id"), state=PENDING)
    with transaction.atomic():
        for agent, count in chosen.values_list("agent").annotate(n=Count("id")):
            audit.record(actor, "reminder.cancel", agent, reminders=count)
        return cancel(chosen, actor)


def fire_due(agents: Collection[str]) -> None:
    """Hand each due reminder to the inbox, in the transaction that marks it as fired."""
    if not _any_due():
        return
    waiting, now = Reminder.objects.filter(state=PENDING), timezone.now()
    due = waiting.filter(due_at__lte=now, agent__in=agents).order_by("due_at", "id")
    for reminder_id, agent, session_id in due.values_list("id", "agent", "session")[:_BATCH]:
        # The message stays out of the delivery, so that it is erased with its session.
        work = inbox.Incoming(
            "reminder", {"reminder": reminder_id}, summary=f"Wake {session_id}", lane=session_id
        )
        with transaction.atomic():
            if waiting.filter(id=reminder_id).update(state=Reminder.State.FIRED, fired_at=now):
                stored = inbox.store(agent, CHANNEL, work)
                Reminder.objects.filter(id=reminder_id).update(delivery_id=stored.id)


def shown(row: Reminder) -> sdk.Reminder:
    return sdk.Reminder(row.id, row.message, row.due_at)


def is_real(session: SessionInfo) -> bool:
    return not (session.dry_run or session.eval)


def _check(session: Session, request: sdk.ReminderRequest) -> None:
    try:
        request.check_ahead()
    except ValueError as error:
        raise Refusal("invalid_request", str(error)) from None
    # The second count ends a turn that sets a reminder each time that one wakes it.
    counts = session.reminders.aggregate(
        pending=Count("id", filter=Q(state=PENDING)),
        today=Count("id", filter=Q(created_at__gt=timezone.now() - timedelta(days=1))),
    )
    limit = get_config().max_reminders
    if counts["pending"] >= limit:
        message = f"This conversation has {limit:,} pending reminders, the limit. Cancel some."
        raise Refusal("too_large", message)
    if counts["today"] >= limit:
        message = f"This conversation has set {limit:,} reminders in 24 hours, the limit."
        raise Refusal("too_large", f"{message} Set this one later.")


class DatabaseReminderStore:
    """The store of `ctx.reminders`, for a caller in the session `own`."""

    def __init__(self, agent: str, own: SessionInfo) -> None:
        self._agent = agent
        self._real = is_real(own)
        self._principal = own.sender or own.principal or ""

    async def add(self, session_id: str | None, request: sdk.ReminderRequest) -> sdk.Reminder:
        return await _for_author(
            partial(add, self._agent, session_id, request, self._principal, keep=self._real)
        )

    async def pending(self, session_id: str | None) -> list[sdk.Reminder]:
        return await _for_author(lambda: [shown(row) for row in pending(self._agent, session_id)])

    async def cancel(self, session_id: str | None, reminder_id: str) -> bool:
        def change() -> bool:
            found = pending(self._agent, session_id).filter(id=reminder_id)
            return bool(cancel(found, self._principal)) if self._real else found.exists()

        return await _for_author(change)


async def _for_author(work: Callable[[], T]) -> T:
    try:
        return await in_pool(work)
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None


@PolledQuery
def _any_due(now: datetime) -> QuerySet[Any, Any]:
    return Reminder.objects.filter(state=PENDING, due_at__lte=now).order_by().values("pk")[:1]
