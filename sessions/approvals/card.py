"""What an approver reads before deciding. It needs no loaded agent and no right to the session."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentserve.access.groups import group_problem
from sessions.approvals.card_context import CardMessage, Surroundings
from sessions.models import Approval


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


class Card:
    """Check `rules.visible_to` first. Each part is read when it is first used."""

    def __init__(self, approval: Approval, surroundings: Surroundings | None = None) -> None:
        self.approval = approval
        self._surroundings = surroundings or Surroundings([approval])

    @property
    def requester_name(self) -> str:
        """Their name where it is known, or else their principal. A name is the user's own text."""
        return self._surroundings.requester_names[self.approval.pk]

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

    @property
    def messages(self) -> list[CardMessage]:
        """The last ones before the request, and then those written since. Oldest first."""
        return [*self._surroundings.messages_before[self.approval.pk], *self.messages_since]

    @property
    def messages_since(self) -> list[CardMessage]:
        return self._surroundings.messages_since[self.approval.pk]

    @property
    def problem(self) -> str:
        """Why nobody may be able to decide it, if that is so."""
        if self.approval.decision:
            return ""
        return group_problem(self.approval.groups, self._surroundings.groups)


def cards_of(approvals: Sequence[Approval]) -> list[Card]:
    """Cards for a list, which share their queries."""
    surroundings = Surroundings(approvals)
    return [Card(each, surroundings) for each in approvals]


def _label(name: str, schema: dict[str, Any]) -> str:
    words = name.replace("_", " ").strip() or name
    return str(schema.get("title") or words[:1].upper() + words[1:])
