"""A response is a stretch of one turn, up to its end or a wait. Its id says which stretch."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from django.db.models import QuerySet

from agentserve.web.errors import Refusal
from sessions.actions.send import Sent
from sessions.models import Event, Turn

_ID = re.compile(r"resp_([0-9a-f]{27})_([0-9a-f]{27})_([0-9]{1,9})_([0-9]{1,9})_([\w-]{1,100})")


def no_response(text: str) -> Refusal:
    return Refusal("not_found", f"There is no response {text[:200]!r}.")


@dataclass(frozen=True)
class ResponseId:
    agent: str
    session_id: str
    turn_id: str
    start: int
    decided: int = 0
    """The last decision that it began with. A wait before that does not end it."""

    @classmethod
    def of(cls, agent: str, sent: Sent) -> Self:
        return cls(agent, sent.session_id, sent.turn_id, sent.start_index)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _ID.fullmatch(text)):
            raise no_response(text)
        return cls(found[5], f"ses_{found[1]}", f"turn_{found[2]}", int(found[3]), int(found[4]))

    def __str__(self) -> str:
        session, turn = self.session_id.removeprefix("ses_"), self.turn_id.removeprefix("turn_")
        return f"resp_{session}_{turn}_{self.start}_{self.decided}_{self.agent}"

    @property
    def sent(self) -> Sent:
        return Sent(self.session_id, self.turn_id, self.start)

    def opening(self) -> Event:
        """Return the message that began its turn."""
        if not (found := self._of_turn.filter(type="message.received").first()):
            raise no_response(str(self))
        return found

    def as_parent(self) -> Sent:
        """Return the message or the answer that it follows from."""
        answers = self._of_turn.filter(type="question.answered", index__lte=self.start)
        return replace(self.sent, start_index=(answers.last() or self.opening()).index)

    def following(self, call_ids: Collection[str]) -> "ResponseId":
        """Return what comes after its wait, now that these calls have had a decision."""
        turns = Turn.objects.filter(session=self.session_id, after_approval__in=call_ids)
        if late := turns.order_by("id").last():
            return replace(self, turn_id=late.uid, start=late.first_index, decided=0)
        since = max(self.start, self.decided)
        wait = self._of_turn.filter(type="session.waiting", index__gte=since).first()
        if wait is None or json.loads(wait.data)["reason"] == "message":
            return self
        kinds = ("approval.resolved", "approval.updated")
        later = self._of_turn.filter(type__in=kinds, index__gt=wait.index)
        own = (e.index for e in later if not call_ids or json.loads(e.data)["callId"] in call_ids)
        return replace(self, start=wait.index + 1, decided=max(own, default=0))

    @property
    def _of_turn(self) -> QuerySet[Event]:
        return Event.objects.filter(session=self.session_id, turn_uid=self.turn_id).order_by(
            "index"
        )
