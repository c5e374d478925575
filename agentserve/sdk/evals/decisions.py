"""Turns a case's decision into the requests that the call's policy takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from agentserve.sdk.events import ApprovalRequested, ApprovalUpdated, Event


@dataclass(frozen=True)
class Verdict:
    decision: str
    by: str | None = None
    reason: str | None = None
    edit: Mapping[str, Any] | None = None

    def bodies(self, call_id: str, log: list[Event]) -> Iterator[dict[str, Any]]:
        """Yield one body for each person who decides."""
        about = [each.data for each in log if getattr(each.data, "call_id", None) == call_id]
        [ask] = [each for each in about if isinstance(each, ApprovalRequested)]
        updates = [each for each in about if isinstance(each, ApprovalUpdated)]
        now = next((each.input for each in reversed(updates) if each.input), ask.input)
        policy = ask.policy
        fields = now[policy.input_key] if policy.input_key else now
        edits = any(fields.get(name) != value for name, value in (self.edit or {}).items())
        revision = updates[-1].revision if updates else 0
        given = updates[-1].approvers if updates and not edits else []

        first = {"reason": self.reason, "input": dict(self.edit or {})}
        needs_people = policy.groups or policy.count > 1 or policy.by == "user"
        unused = (name for n in count(1) if f"eval:{(name := f'approver-{n}')}" not in given)
        people = 1 if self.by or self.decision == "deny" else policy.count - len(given)
        for number in range(people):
            stand_in = self.by or (next(unused) if needs_people else None)
            body: dict[str, Any] = {"decision": self.decision, "standIn": stand_in}
            if number == 0:
                body |= first | {"revision": revision}
            else:
                body |= {"revision": revision + edits}
            yield {field: value for field, value in body.items() if value}
