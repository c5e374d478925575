"""Decides a request as the Slack member who pressed a button or sent a dialog."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from agentserve.access.authentication import staff_caller
from agentserve.access.callers import Caller
from agentserve.access.models import SlackAccount
from agentserve.web.errors import Refusal
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import PRINCIPAL, Shown
from sessions.actions.decide import decide
from sessions.approvals.rules import refusal_for
from sessions.lifecycle import subagents
from sessions.models import Approval

_NOT_LINKED = (
    "This request is decided by staff accounts, and yours is not linked to Slack. "
    "An administrator can add your member ID to it under Users in the admin."
)


def find(shown: Shown) -> Approval:
    askers = [shown.session_id, *subagents.descendants(shown.session_id)]
    named = Approval.objects.filter(kind=Approval.Kind.APPROVAL, call_id=shown.call_id)
    if row := named.filter(session_id__in=askers).select_related("session").first():
        return row
    raise Refusal("not_found", "This request is gone.")


def decider(bot: SlackBot, member: str, row: Approval) -> Caller:
    """Return the member as a caller who may decide this request now, or refuse."""
    caller = _caller(bot, member)
    if row.by == Approval.By.STAFF:
        if not caller.can("approve"):
            raise Refusal("forbidden", "You are not among this agent's approvers.")
        # With no link, one person could count once here and once more in the admin.
        if caller.principal.startswith(PRINCIPAL) and (row.groups or row.count > 1):
            raise Refusal("forbidden", _NOT_LINKED)
    if refusal := refusal_for(caller, row):
        raise refusal
    return caller


def decide_as(
    bot: SlackBot,
    member: str,
    shown: Shown,
    decision: Literal["approve", "deny"],
    reason: str | None = None,
    edits: Mapping[str, Any] | None = None,
) -> None:
    row = find(shown)
    caller = decider(bot, member, row)
    decide(caller, row.session, row.call_id, decision, reason, input=edits, revision=shown.revision)


def _caller(bot: SlackBot, member: str) -> Caller:
    nobody = Caller(f"{PRINCIPAL}{member}", frozenset(), bot.agent)
    approver = replace(nobody, rights=frozenset({"approve"}))
    named = member in bot.settings.approvers
    link = SlackAccount.objects.filter(member_id=member).select_related("user").first()
    if link is None:
        return approver if named else nobody
    if not (link.user.is_active and link.user.is_staff):
        return nobody
    staff = staff_caller(link.user)
    as_slack = approver if named or staff.can("approve") else nobody
    return replace(as_slack, principal=staff.principal, groups=staff.groups)
