"""A request's card as one caller sees it, for the templates of the admin and the playground."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agentserve.access.callers import Caller
from agentserve.console import display
from agentserve.sdk.events import FileRef
from agentserve.text.schema_fields import Field, UnreadableFields, fields_of, read_edits
from agentserve.web.errors import Refusal
from agentserve.web.json import parse_json
from sessions.api.downloads import PICTURE_TYPES
from sessions.approvals import rules
from sessions.approvals.card import Card, cards_of
from sessions.lifecycle import subagents
from sessions.models import Approval


@dataclass(frozen=True)
class Control:
    """An editable field, with the text that its control starts with."""

    field: Field
    label: str
    text: str

    @property
    def options(self) -> list[tuple[str, str]]:
        """The present value is always among them, or the browser would send another."""
        options = {value: display.spelled_out(label) for value, label in self.field.choices}
        if self.field.nullable or not self.text:
            options = {"": "None"} | options
        options.setdefault(self.text, display.spelled_out(self.text))
        return list(options.items())


@dataclass(frozen=True)
class ShownCard:
    card: Card
    caller: Caller

    @property
    def approval(self) -> Approval:
        return self.card.approval

    @property
    def outcome(self) -> str:
        return outcome_of(self.approval)

    @property
    def progress(self) -> str:
        return progress_of(self.approval)

    @property
    def last_said_at(self) -> str:
        """By this an open page tells a newer message from those that it shows."""
        return "".join(each.at.isoformat() for each in self.card.messages_since[-1:])

    @property
    def attachments(self) -> list[tuple[FileRef, bool]]:
        """The files of the card's messages, and whether a browser can draw each."""
        files = {file.id: file for each in self.card.messages for file in each.files}
        return [(file, file.media_type in PICTURE_TYPES) for file in files.values()]

    @cached_property
    def refusal(self) -> Refusal | None:
        return rules.refusal_for(self.caller, self.approval)

    @cached_property
    def has_approved(self) -> bool:
        return rules.has_approved(self.caller, self.approval)

    @cached_property
    def controls(self) -> list[Control]:
        editable = {each.name: each for each in self.card.fields if each.editable}
        schema = self.approval.schema
        known = schema.get("properties", {})
        fields = fields_of(schema | {"properties": {n: known.get(n, True) for n in editable}})
        return [
            Control(field, editable[field.name].label, field.write(editable[field.name].value))
            for field in fields
        ]

    def edits(self, typed: Mapping[str, str]) -> dict[str, Any]:
        """Return the values that differ from those shown, given each control's text by its name.

        A field that has no control is passed on, so that its change is refused and not dropped.
        """
        fields, shown = [each.field for each in self.controls], self.approval.fields
        fixed = {name: text for name, text in typed.items() if name not in self.approval.editable}
        try:
            edits = read_edits(fields, shown, typed) | fixed
        except UnreadableFields as unreadable:
            raise Refusal("invalid_request", str(unreadable)) from None
        return dict(parse_json(json.dumps(edits).encode()))


def shown_cards(caller: Caller, approvals: Iterable[Approval]) -> list[ShownCard]:
    return [ShownCard(card, caller) for card in cards_of(list(approvals))]


def pending(caller: Caller) -> QuerySet[Approval]:
    waiting = rules.visible_to(caller).filter(decision="", expires_at__gt=timezone.now())
    return waiting.select_related("session").order_by("id")


def behind_link(caller: Caller, session_id: str) -> list[Approval]:
    """What a link to a session means to an approver: its open requests, or else its last one."""
    within = [session_id, *subagents.descendants(session_id)]
    last = rules.visible_to(caller).filter(session__in=within).order_by("-id")[:1]
    return list(pending(caller).filter(session__in=within)) or list(last)


def outcome_of(approval: Approval) -> str:
    """How it ended, or nothing while it is pending."""
    if approval.is_pending(timezone.now()):
        return ""
    approved = approval.decision == "approve" and _approvers(approval)
    if approved and approval.revision:
        return f"Changed and approved by {approved}."
    return f"{display.decision(approval.decision or 'expire', approved or approval.decided_by)}."


def progress_of(approval: Approval) -> str:
    if approval.count == 1 or approval.decision:
        return ""
    if not approval.approvers:
        return f"{approval.count} different people must approve."
    more = approval.count - len(approval.approvers)
    return f"Approved by {_approvers(approval)}. {more} more must approve."


def _approvers(approval: Approval) -> str:
    return " and ".join(each["by"] for each in approval.approvers)
