"""What an operator can do with a delivery. The admin uses these."""

import json

from django.db import transaction
from django.utils import timezone

from agentserve.access import audit
from agentserve.web.errors import Refusal
from channels_app.deliveries import rows
from channels_app.deliveries.attempt import BEGUN
from channels_app.models import Delivery

Status = Delivery.Status

_COPIED = ("name", "handler", "summary", "principal", "eval", "session_id", "lane")


def can_retry(row: Delivery) -> bool:
    return row.status in (Status.FAILED, Status.WAITING)


def why_no_replay(row: Delivery) -> str:
    if row.status in Delivery.OPEN:
        return "It has not ended yet."
    if row.eval or (row.session and row.session.dry_run):
        return "It belongs to a dry run or an eval."
    return "Its content was not kept." if row.payload == "null" else ""


@transaction.atomic
def retry(uid: str, actor: str) -> None:
    """Run a failed or waiting delivery now. What it has finished is not done again."""
    row = _locked(uid)
    if not can_retry(row):
        raise Refusal("conflict", f"{uid} is {row.status}, so there is nothing to retry.")
    if row.status == Status.FAILED:
        # Whoever asks has seen that a call's outcome is unknown, and wants it made again.
        notes = {name: v for name, v in json.loads(row.notes or "{}").items() if v != BEGUN}
        row.notes, row.attempts, row.answer = json.dumps(notes) if notes else "", 0, ""
    row.status, row.due_at, row.ended_at = Status.WAITING, timezone.now(), None
    row.save(update_fields=["notes", "attempts", "answer", "status", "due_at", "ended_at"])
    audit.record(actor, "delivery.retry", row.agent, delivery=uid)
    rows.notify_on_commit()


@transaction.atomic
def replay(uid: str, actor: str) -> Delivery:
    """Handle a delivery as if it were new, so that all of its effects happen again."""
    row = _locked(uid)
    if why := why_no_replay(row):
        raise Refusal("conflict", f"{uid} cannot be replayed. {why}")
    same = {name: getattr(row, name) for name in _COPIED}
    copy = rows.new_row(Delivery.Kind(row.kind), row.agent, row.channel, None, **same)
    copy.payload, copy.replay_of = row.payload, uid
    copy.save()
    audit.record(actor, "delivery.replay", row.agent, delivery=uid)
    rows.notify_on_commit()
    return copy


def _locked(uid: str) -> Delivery:
    if row := Delivery.objects.select_for_update().filter(uid=uid).first():
        return row
    raise Refusal("not_found", f"The delivery {uid} has been erased.")
