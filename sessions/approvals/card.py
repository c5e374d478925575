"""What an approver reads before deciding. It needs no loaded agent and no right to the session."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from django.contrib.auth.models import Group

from agentserve.access.models import EndUser
from agentserve.sdk.principals import is_end_user, user_of
from sessions.models import Approval, Event, Session, Turn

LAST_MESSAGES = 6
_MESSAGE_CHARS = 1500


@dataclass(frozen=True)
class CardField:
    name: str
    label: str
    description: str
    value: Any
    requested: Any
    """The value before any approver changed it."""
    editable: bool

    @property
    def edited(self) -> bool:
        return bool(self.value != self.requested)


@dataclass(frozen=True)
class CardMessage:
    role: Literal["user", "agent"]
    sender: str | None
    text: str
    at: datetime


@dataclass(frozen=True)
class Card:
    """Check `rules.visible_to` first. Each part is read when it is first used."""

    approval: Approval

    @cached_property
    def requester_name(self) -> str:
        """Their name where it is known, or else their principal. A name is the user's own text."""
        approval, principal = self.approval, self.approval.requester
        stored = Turn.objects.filter(uid=approval.turn_uid).values_list("user", flat=True).first()
        name = (user := user_of(principal, stored or "")) and user.name
        if not name and is_end_user(principal):
            known = EndUser.objects.filter(agent=approval.session.agent, principal=principal)
            name = known.values_list("name", flat=True).first()
        return name or principal

    @cached_property
    def fields(self) -> list[CardField]:
        approval = self.approval
        whole = json.loads(approval.input)
        now, before = approval.fields, approval.requested_fields
        properties = approval.schema.get("properties", {})
        # Where one tool stands for many, the name of the one that is meant lies beside its input.
        beside = whole.items() if approval.input_key else ()
        fixed = [
            CardField(name, _label(name, {}), "", value, value, editable=False)
            for name, value in beside
            if name != approval.input_key
        ]
        # An optional field that the call left out can still be filled in.
        for name in dict.fromkeys([*now, *approval.editable]):
            schema = properties.get(name) if isinstance(properties.get(name), dict) else {}
            label, about = _label(name, schema), str(schema.get("description", ""))
            editable = name in approval.editable
            fixed.append(CardField(name, label, about, now.get(name), before.get(name), editable))
        return fixed

    @cached_property
    def messages(self) -> list[CardMessage]:
        """The last ones before the request, oldest first."""
        said = Event.objects.filter(
            session_id=self._conversation_id(),
            type__in=("message.received", "message.completed"),
            at__lte=self.approval.created_at,
        ).exclude(data__contains='"text":""')
        found = []
        for kind, at, stored in said.order_by("-index").values_list("type", "at", "data")[
            : 3 * LAST_MESSAGES
        ]:
            data = json.loads(stored)
            if not data.get("afterApproval"):  # The server wrote that one, and no person.
                role: Literal["user", "agent"] = "user" if kind == "message.received" else "agent"
                found.append(CardMessage(role, data.get("sender"), _cut(data["text"]), at))
        return found[:LAST_MESSAGES][::-1]

    @cached_property
    def problem(self) -> str:
        """Why nobody may be able to decide it, if that is so."""
        return "" if self.approval.decision else missing_groups(self.approval.groups)

    def _conversation_id(self) -> str:
        """A subagent's request is explained by the conversation above it, but a peer's is not."""
        session = self.approval.session
        while session.subagent and session.parent_id:
            session = Session.objects.get(id=session.parent_id)
        return session.id


def missing_groups(names: list[str]) -> str:
    """Return a sentence about those of the groups that do not exist, or nothing if all do."""
    known = Group.objects.filter(name__in=names).values_list("name", flat=True)
    if not (missing := sorted(set(names) - set(known))):
        return ""
    subject = f"The group {missing[0]} does" if len(missing) == 1 else None
    subject = subject or f"The groups {', '.join(missing)} do"
    return f"{subject} not exist. Add each under Groups in the admin, with its members."


def _label(name: str, schema: dict[str, Any]) -> str:
    words = name.replace("_", " ").strip() or name
    return str(schema.get("title") or words[:1].upper() + words[1:])


def _cut(text: str) -> str:
    return text if len(text) <= _MESSAGE_CHARS else text[:_MESSAGE_CHARS] + "…"
