"""A request for approval in plain text, for a message that is sent out of the server."""

from typing import Any

from django.urls import reverse

from agentserve.catalog import catalog
from agentserve.text.sanitize import visible_json
from sessions.approvals.card import Card
from sessions.models import Approval


def card_url(approval: Approval) -> str:
    return catalog.origin + reverse("approval-card", args=[approval.pk])


def one_line(text: str, most: int) -> str:
    """Outside text must not start a line of its own, where it could pass for the server's."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: most + 1]).split())
    return line if len(text) <= most else f"{line[:most]}…"


def labelled_fields(card: Card) -> list[tuple[str, str]]:
    """Each value is whole, and is JSON on one line with nothing invisible in it."""
    return [
        (
            one_line(field.label, 200),
            visible_json(field.value) + _before(field.requested) * field.edited,
        )
        for field in card.fields
    ]


def facts(card: Card) -> list[str]:
    """Who asked, who decides, how far that has got, and when it ends."""
    approval = card.approval
    name, principal = one_line(card.requester_name, 100), one_line(approval.requester, 100)
    found = [f"Asked by {name}{f' ({principal})' * (name != principal)}."] if name else []
    if approval.decision:
        return found
    if approval.groups:
        found.append(f"It is for {one_line(' or '.join(approval.groups), 200)} to decide.")
    if approval.count > 1:
        given = [each["by"] for each in approval.approvers]
        so_far = f": {one_line(', '.join(given), 200)}" * bool(given)
        found.append(f"It has {len(given)} of {approval.count} approvals{so_far}.")
    if approval.expires_at:
        found.append(f"It expires on {approval.expires_at:%Y-%m-%d at %H:%M} UTC.")
    return [*found, one_line(card.problem, 300)] if card.problem else found


def _before(value: Any) -> str:
    return f" (changed from {one_line(visible_json(value), 200)})"
