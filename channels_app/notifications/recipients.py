"""The members of staff who are mailed about a request."""

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.db.models import QuerySet

from agentserve.access.authentication import staff_caller
from agentserve.access.rights import STAFF_RIGHTS
from channels_app.notifications.models import Target
from sessions.approvals import rules
from sessions.models import Approval


def awaited(target: Target, approval: Approval, only: int | None = None) -> list[User]:
    """Those with an address who may decide the request now, and have not yet approved it."""
    people = _approvers(target).exclude(email="")
    if only is not None:
        people = people.filter(pk=only)
    callers = ((user, staff_caller(user)) for user in people)
    return [
        user
        for user, caller in callers
        if not (rules.refusal_for(caller, approval) or rules.has_approved(caller, approval))
    ]


def without_address(target: Target) -> list[str]:
    return [user.username for user in _approvers(target).filter(email="")]


def _approvers(target: Target) -> QuerySet[User]:
    allowed = ModelBackend().with_perm(STAFF_RIGHTS["approve"])
    staff = User.objects.filter(pk__in=allowed, is_staff=True).order_by("username")
    return staff.filter(groups=target.group) if target.group else staff
