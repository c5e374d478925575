"""Who may see a request for approval, and who may decide it. Every way in asks here."""

from collections.abc import Iterable
from datetime import UTC, datetime

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from agentserve.access.callers import UNAUTHENTICATED, Caller
from agentserve.access.people import person_of
from agentserve.catalog import catalog
from agentserve.sdk.principals import as_peer_sees
from agentserve.web.errors import Refusal
from sessions.models import Approval, Session
from sessions.ownership import END_USER_CHANNELS

_OUTCOMES = {
    "approve": "was approved",
    "deny": "was denied",
    "answer": "was answered",
    "cancel": "was cancelled",
    "expire": "has expired",
}


def visible_to(caller: Caller) -> QuerySet[Approval]:
    """The requests, pending or settled, that the caller may see in a list or on a card."""
    requests = Approval.objects.filter(kind=Approval.Kind.APPROVAL)
    if caller.is_end_user:
        agent = caller.only_agent
        own = Session.objects.filter(
            agent=agent, owner=caller.principal, channel__in=END_USER_CHANNELS, eval=""
        ).values("id")
        return requests.filter(Q(session__in=own) | Q(session__root_id__in=own))
    if caller.only_agent:
        requests = requests.filter(session__agent=caller.only_agent)
    elif caller.principal in UNAUTHENTICATED:
        requests = requests.filter(session__agent__in=[*filter(caller.reaches, catalog.mounts)])
    allowed = open_to_groups_of(caller)
    if caller.can("view_any"):
        return requests.filter(allowed)
    readable = Q(session__owner=caller.principal) | Q(
        by=Approval.By.USER, requester=caller.principal
    )
    if caller.can("approve"):
        readable |= Q(by=Approval.By.STAFF)
    return requests.filter(allowed & readable)


def open_to_groups_of(caller: Caller) -> Q:
    return Q(group_names="") | for_groups(caller.groups)


def for_groups(names: Iterable[str]) -> Q:
    """Matches the requests that name one of these groups."""
    found = Q(pk__in=())
    for name in filter(str.isprintable, names):
        # Not `contains`, which on SQLite would take Finance for finance.
        found |= Q(GreaterThan(StrIndex("group_names", Value(f"\n{name}\n")), 0))
    return found


def refusal_for(caller: Caller, approval: Approval) -> Refusal | None:
    """Why the caller cannot decide this request now, or None if they can."""
    return _not_theirs(caller, approval) or too_late(approval)


def has_approved(caller: Caller, approval: Approval) -> bool:
    """Such a person may still deny the call or change it, but does not count a second time."""
    return bool(approval.approvers) and person_of(caller.principal) in {
        person_of(each["by"]) for each in approval.approvers
    }


def signature(caller: Caller, approval: Approval) -> str:
    """The name under which a decision is recorded. A peer knows an end user by another one."""
    return approval.requester if caller.is_end_user else caller.principal


def too_late(approval: Approval) -> Refusal | None:
    if approval.is_pending(datetime.now(UTC)):
        return None
    outcome = approval.decision or "expire"
    who = f" by {approval.decided_by}" if approval.decided_by else ""
    message = f"The {approval.kind} {_OUTCOMES[outcome]}{who}."
    return Refusal("already_resolved", message, decision=outcome)


def _not_theirs(caller: Caller, approval: Approval) -> Refusal | None:
    if approval.by == Approval.By.USER:
        return _not_the_user(caller, approval)
    if not caller.can("approve"):
        return caller.refusal("approve", "This needs the right to approve, which the caller lacks.")
    # A peer's call shows in its caller's session, but the right to decide it is for that agent.
    if not caller.reaches(agent := approval.session.agent):
        message = f"Deciding this call needs the right to approve for the agent {agent}."
        return Refusal("forbidden", message)
    if not approval.groups:
        return None
    if caller.groups.isdisjoint(approval.groups):
        groups = " or ".join(approval.groups)
        return Refusal("forbidden", f"Only a member of the group {groups} may decide this call.")
    person = person_of(caller.principal)
    if person == person_of(approval.requester):
        return Refusal("forbidden", "You asked for this call, so someone else must decide it.")
    if person in map(person_of, approval.sent_by.splitlines()):
        why = "You wrote the message behind this call, or a token that you made sent it"
        return Refusal("forbidden", f"{why}. Someone else must decide it.")
    return None


def _not_the_user(caller: Caller, approval: Approval) -> Refusal | None:
    if caller.principal in UNAUTHENTICATED and not caller.can("approve"):
        return caller.refusal("approve", "")  # The agent's own command could be the caller.
    if caller.is_end_user:
        # Another agent may have a customer with the same id.
        at_home = approval.session.agent == caller.only_agent
        own = caller.principal if at_home else as_peer_sees(caller.only_agent, caller.principal)
        if approval.requester == own:
            return None
    elif person_of(approval.requester) == person_of(caller.principal):
        return None
    return Refusal("forbidden", "Only the person who asked for this call may confirm it.")
