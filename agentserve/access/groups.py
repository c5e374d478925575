"""Finds out whether the groups that an approval policy names have anyone who can decide."""

from collections.abc import Collection

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Group
from django.db.models import Exists, OuterRef
from django.utils import timezone

from agentserve.access.models import Token
from agentserve.access.rights import STAFF_RIGHTS


def read_groups(names: Collection[str]) -> dict[str, bool]:
    """For each of the groups that exists, whether it has a member who may approve."""
    if not names:
        return {}
    staff = ModelBackend().with_perm(STAFF_RIGHTS["approve"]).filter(is_staff=True)
    tokens = Token.objects.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())
    people, programs = (Exists(each.filter(groups=OuterRef("pk"))) for each in (staff, tokens))
    groups = Group.objects.filter(name__in=names).annotate(able=people | programs)
    return dict(groups.values_list("name", "able"))


def group_problem(names: Collection[str], known: dict[str, bool]) -> str:
    """Say why a request for these groups may wait in vain. `known` is from `read_groups`."""
    if not names or set(names) - known.keys():
        return _about_missing(set(names) - known.keys())
    if any(known[name] for name in names):
        return ""
    return (
        f"Nobody in the group {' or '.join(names)} may approve. "
        "In the admin, give it members who are also in the group approver."
    )


def missing_groups(names: Collection[str]) -> str:
    """Return a message about those of the groups that do not exist, or nothing if all do."""
    return _about_missing(set(names) - read_groups(names).keys())


def _about_missing(names: set[str]) -> str:
    return " ".join(
        f"The group {name} does not exist, so nobody can approve for it. Add it in the admin."
        for name in sorted(names)
    )
