"""What cards show from other tables, read with one query of each kind for any number of them."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from django.db.models import Q, QuerySet

from agentserve.access.groups import read_groups
from agentserve.access.models import EndUser
from agentserve.sdk.events import FileRef
from agentserve.sdk.principals import is_end_user, user_of
from sessions.models import Approval, Event, Session, Turn

LAST_MESSAGES = 6
_MESSAGE_CHARS = 1500
_EVER, _NEVER = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class CardMessage:
    role: Literal["user", "agent"]
    sender: str | None
    text: str
    at: datetime
    after_request: bool
    files: Sequence[FileRef]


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
    def messages_before(self) -> dict[int, list[CardMessage]]:
        said = Event.objects.filter(type__in=("message.received", "message.completed"))
        only_calls = Q(type="message.completed", data__contains='"text":""')
        return self._last(said.exclude(only_calls), lambda each: (_EVER, each.created_at))

    @cached_property
    def messages_since(self) -> dict[int, list[CardMessage]]:
        """Only what people wrote while it was pending, so no reply pushes out a "never mind"."""
        written = Event.objects.filter(type="message.received")
        return self._last(written, lambda each: (each.created_at, each.decided_at or _NEVER))

    def _last(
        self, said: QuerySet[Event], period: Callable[[Approval], tuple[datetime, datetime]]
    ) -> dict[int, list[CardMessage]]:
        wanted = Q(pk__in=())
        for each in self.approvals:
            start, end = period(each)
            own = said.filter(session_id=self._conversations[each.pk], at__gt=start, at__lte=end)
            wanted |= Q(pk__in=own.order_by("-index").values("pk")[: 3 * LAST_MESSAGES])
        by_session = defaultdict(list)
        for event in Event.objects.filter(wanted).defer("private").order_by("index"):
            by_session[event.session_id].append(event)
        found = {}
        for each in self.approvals:
            start, end = period(each)
            events = (e for e in by_session[self._conversations[each.pk]] if start < e.at <= end)
            messages = filter(None, (_message(event, each) for event in events))
            found[each.pk] = list(messages)[-LAST_MESSAGES:]
        return found

    @cached_property
    def _conversations(self) -> dict[int, str]:
        return {each.pk: _conversation_id(each.session) for each in self.approvals}

    @cached_property
    def groups(self) -> dict[str, bool]:
        return read_groups({name for each in self.approvals for name in each.groups})


def _conversation_id(session: Session) -> str:
    """A subagent's request is explained by the conversation above it, but a peer's is not."""
    while session.subagent and session.parent_id:
        session = Session.objects.get(id=session.parent_id)
    return session.id


def _message(event: Event, approval: Approval) -> CardMessage | None:
    data = json.loads(event.data)
    if data.get("afterApproval"):  # The server wrote that one, and no person.
        return None
    text = data["text"]
    text = text if len(text) <= _MESSAGE_CHARS else text[:_MESSAGE_CHARS] + "…"
    files = [FileRef.model_validate(each) for each in data.get("attachments", ())]
    if names := ", ".join(file.name for file in files):
        text = f"{text}\n[Attached: {names}]".lstrip()
    role: Literal["user", "agent"] = "user" if event.type == "message.received" else "agent"
    after_request = event.at > approval.created_at
    return CardMessage(role, data.get("sender"), text, event.at, after_request, files)
