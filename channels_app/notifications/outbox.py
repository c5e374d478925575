"""Stores a delivery for each notification, in the transaction that changes its request."""

from datetime import datetime, timedelta
from typing import Any, Literal

from agentserve.catalog import catalog
from agentserve.deployments.reconciler import reconciler
from channels_app.deliveries import inbox, rows
from channels_app.models import Delivery
from channels_app.notifications.models import Target
from sessions.log.transaction import Transaction
from sessions.models import Approval

# No channel or hook can have this name.
CHANNEL = "approvals/notify"

Stage = Literal["requested", "reminder", "updated", "resolved"]

_EARLIEST_REMINDER = timedelta(days=1)


def on_requested(tx: Transaction, approval: Approval, **signal: Any) -> None:
    for target in _targets(tx, approval):
        store(tx, approval, target, "requested")
        if approval.expires_at:
            ahead = min((approval.expires_at - approval.created_at) / 4, _EARLIEST_REMINDER)
            store(tx, approval, target, "reminder", due_at=approval.expires_at - ahead)


def on_changed(tx: Transaction, approval: Approval, **signal: Any) -> None:
    # An edit leaves its author as the only approver, and the others have to look again.
    edited = approval.revision > 0 and len(approval.approvers) == 1
    for target in _targets(tx, approval):
        if edited or target.kind != Target.Kind.EMAIL:
            store(tx, approval, target, "updated")


def on_settled(tx: Transaction, approval: Approval, **signal: Any) -> None:
    reminders = Delivery.objects.filter(
        session=approval.session_id,
        channel=CHANNEL,
        status=Delivery.Status.WAITING,
        external_id__startswith=f"{approval.pk}/reminder/",
    )
    inbox.skip(reminders, "The request was settled first.")
    for target in _targets(tx, approval):
        if target.kind != Target.Kind.EMAIL:
            store(tx, approval, target, "resolved")


def store(
    tx: Transaction,
    approval: Approval,
    target: Target,
    stage: Stage,
    *,
    due_at: datetime | None = None,
) -> None:
    """The row holds only ids, because people outside the request's groups read the delivery log."""
    step = f"{stage}/{approval.revision}.{len(approval.approvers)}"
    row = rows.new_row(
        Delivery.Kind.NOTIFICATION,
        tx.open(approval.session_id).agent,
        CHANNEL,
        {"approval": approval.pk, "target": target.pk, "stage": stage, "step": step},
        name=f"approval.{stage}",
        summary=target.name,
        external_id=f"{approval.pk}/{step}/target {target.pk}",
        session_id=approval.session_id,
    )
    if due_at:
        row.due_at = due_at
    else:
        row.lane = f"{CHANNEL}/{approval.pk}/{target.pk}"
    row.save()
    rows.notify_on_commit()


def store_for_people(
    parent: Delivery, payload: Any, people: dict[int, str], tx: Transaction
) -> None:
    """Each person has a delivery of their own, and only one, however many targets name them."""
    if parent.session_id not in tx.logs:
        return  # It has been erased.
    new = [
        rows.new_row(
            Delivery.Kind.NOTIFICATION,
            parent.agent,
            CHANNEL,
            payload | {"user": pk},
            name=parent.name,
            summary=f"{parent.summary}: {username}",
            external_id=f"{payload['approval']}/{payload['step']}/user {pk}",
            session_id=parent.session_id,
        )
        for pk, username in people.items()
    ]
    Delivery.objects.bulk_create(new, ignore_conflicts=True)
    rows.notify_on_commit()


def forget_agent(slug: str, **signal: Any) -> None:
    """Another agent may get the slug later, and its requests are not for these targets."""
    Target.objects.filter(agent=slug).delete()


def _targets(tx: Transaction, approval: Approval) -> list[Target]:
    # A command, such as a restore, tells nobody.
    if not (reconciler.serving or catalog.mounts) or approval.by == Approval.By.USER:
        return []
    log = tx.open(approval.session_id)
    if log.eval or log.dry_run:
        return []
    targets = Target.objects.select_related("group").order_by("id")
    return [target for target in targets if target.covers(log.agent, approval.groups)]
