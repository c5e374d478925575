"""The principal of a staff account, which outlasts a rename and is never given out twice."""

from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser

from agentserve.access.models import StaffPrincipal


def principal_of(user: AbstractBaseUser | AnonymousUser) -> str:
    """It is `user:NAME`, or `user:NAME#N` if another account has had that."""
    own = StaffPrincipal.objects.filter(user=user.pk).values_list("principal", flat=True)
    if principal := own.first():
        return principal
    plain = f"user:{user.get_username()}"
    for wanted in (plain, f"{plain}#{user.pk}"):
        row = StaffPrincipal(principal=wanted, user_id=user.pk)
        StaffPrincipal.objects.bulk_create([row], ignore_conflicts=True)
    return own.get()


def principal_and_groups(user: AbstractBaseUser | AnonymousUser) -> tuple[str, frozenset[str]]:
    """Every page of the admin needs both, so they take one query."""
    own = StaffPrincipal.objects.filter(user=user.pk).values_list("principal", "user__groups__name")
    if not (rows := list(own)):
        principal_of(user)
        rows = list(own.all())
    return rows[0][0], frozenset(group for _, group in rows if group)


def assign_principal(instance: AbstractBaseUser, created: bool, raw: bool, **signal: Any) -> None:
    """A fixture that is being loaded brings its own principals."""
    if created and not raw:
        principal_of(instance)
