"""What cards show from other tables, read with one query of each kind for any number of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from django.db.models import Q

from agentserve.access.groups import read_groups
from agentserve.access.models import EndUser
from agentserve.sdk.principals import is_end_user, user_of
from sessions.models import Approval, Event, Session, Turn

LAST_MESSAGES = 6
_MESSAGE_CHARS = 1500


@dataclass(frozen=True)
class CardMessage:
    role: Literal["user", "agent"]
    sender: str | None
    text: str
    at: datetime


@dataclass(frozen=True)
class Surroundings:
    """Each part is read when it is first used, and is keyed by the request's id."""

    approvals: Sequence[Approval]

    @cached_property
    def requester_names(self) -> dict[int, str]:
        turns = Turn.objects.filter(uid__in=[each.turn_uid for each in self.approvals])
        stored = dict(turns.values_list("uid", "user"))
        names, unnamed = {}, {}
        for each in self.approvals:
            user = user_of(each.requester, stored.get(each.turn_uid, ""))
            names[each.pk] = (user and user.name) or each.requester
            if not (user and user.name) and is_end_user(each.requester):
                unnamed[each.pk] = (each.session.agent, each.requester)
        users = EndUser.objects.filter(
            agent__in={agent for agent, _ in unnamed.values()},
            principal__in={principal for _, principal in unnamed.values()},
        )
        known = {(a, p): name for a, p, name in users.values_list("agent", "principal", "name")}
        return names | {pk: known[user] for pk, user in unnamed.items() if known.get(user)}

    @cached_property
    def messages(self) -> dict[int, list[CardMessage]]:
        conversations = {each.pk: _conversation_id(each.session) for each in self.approvals}
        said = Event.objects.filter(type__in=("message.received", "message.completed"))
        only_calls = Q(type="message.completed", data__contains='"text":""')
        said = said.exclude(only_calls).order_by("-index")
        wanted = Q(pk__in=())
        for each in self.approvals:
            before = said.filter(session_id=conversations[each.pk], at__lte=each.created_at)
            wanted |= Q(pk__in=before.values("pk")[: 3 * LAST_MESSAGES])
        newest_first = [
            (event.session_id, message)
            for event in Event.objects.filter(wanted).defer("private").order_by("-index")
            if (message := _message(event))
        ]
        return {
            each.pk: [
                message
                for session_id, message in newest_first
                if session_id == conversations[each.pk] and message.at <= each.created_at
            ][:LAST_MESSAGES][::-1]
            for each in self.approvals
        }

    @cached_property
    def groups(self) -> dict[str, bool]:
        return read_groups({name for each in self.approvals for name in each.groups})


def _conversation_id(session: Session) -> str:
    """A subagent's request is explained by the conversation above it, but a peer's is not."""
    while session.subagent and session.parent_id:
        session = Session.objects.get(id=session.parent_id)
    return session.id


def _message(event: Event) -> CardMessage | None:
    data = json.loads(event.data)
    if data.get("afterApproval"):  # The server wrote that one, and no person.
        return None
    text = data["text"]
    text = text if len(text) <= _MESSAGE_CHARS else text[:_MESSAGE_CHARS] + "…"
    if names := ", ".join(file["name"] for file in data.get("attachments", ())):
        text = f"{text}\n[Attached: {names}]".lstrip()
    role: Literal["user", "agent"] = "user" if event.type == "message.received" else "agent"
    return CardMessage(role, data.get("sender"), text, event.at)
