"""Finds or makes the staff account of someone whom the provider has vouched for."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import regex
from django.contrib.auth.models import Group, User
from django.db import transaction

from agentserve.access import audit
from agentserve.config import get_config
from agentserve.console.auth.last_admin import lock_accounts
from agentserve.console.models import OidcAccount
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

Claims = Mapping[str, Any]

_ACTOR = "oidc"


@transaction.atomic
def account_for(claims: Claims) -> User:
    """A person is known by issuer and subject, because names and addresses change hands."""
    lock_accounts()
    identity = {"issuer": _text(claims, "iss", 255), "subject": _text(claims, "sub", 255)}
    if not identity["subject"] or identity["subject"] != claims["sub"]:
        raise Refusal("forbidden", "The provider did not say who you are.")
    groups = set(Group.objects.filter(name__in=group_names(claims)))
    link = OidcAccount.objects.filter(**identity).first()
    if link is None:
        user = _with_same_email(claims, identity["issuer"]) or _new_user(claims, groups)
        link = OidcAccount.objects.create(user=user, **identity)
        audit.record(_ACTOR, "staff.link", staff=user.username, **identity)
    if not (link.user.is_active and link.user.is_staff):
        raise Refusal("forbidden", "Your account here is switched off. Ask an administrator.")
    _follow_groups(link, groups)
    return link.user


def group_names(claims: Claims) -> set[str]:
    """A claim's own name may hold dots, as a URL does. Otherwise they lead into an object."""
    config = get_config()
    value: Any = claims.get(config.oidc_groups_claim)
    if value is None:
        value = claims
        for step in config.oidc_groups_claim.split("."):
            value = value.get(step) if isinstance(value, Mapping) else None
    listed = value if isinstance(value, list | dict) else [value]
    claimed = {clean(name) for name in listed if isinstance(name, str)}
    if config.oidc_groups is None:
        return claimed
    return {ours for theirs in claimed for ours in config.oidc_groups.get(theirs, ())}


def _verified_email(claims: Claims) -> str:
    verified = claims.get("email_verified")
    return _text(claims, "email", 254) if verified is True or verified == "true" else ""


def _with_same_email(claims: Claims, issuer: str) -> User | None:
    if not (email := _verified_email(claims)):
        return None
    # Outside ASCII, different letters can have one capital.
    same = User.objects.filter(**{"email__iexact" if email.isascii() else "email": email})
    # Whoever is given a former colleague's address must not be given their account with it.
    found = list(same.exclude(oidc_accounts__issuer=issuer)[:2])
    if len(found) > 1:
        raise Refusal("forbidden", "Several accounts here have your address. Ask an administrator.")
    return found[0] if found else None


def _new_user(claims: Claims, groups: set[Group]) -> User:
    """With a public provider anyone can sign in, so it takes a group to get an account."""
    if not groups:
        raise Refusal(
            "forbidden",
            "You are in no group that has access here. Ask an administrator to add you to one.",
        )
    email = _verified_email(claims)
    wanted = _text(claims, "preferred_username", 140) or email or _text(claims, "sub", 140)
    plain = regex.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted))[:140]
    names = (plain if number == 1 else f"{plain}-{number}" for number in count(1))
    user = User.objects.create_user(
        next(name for name in names if not User.objects.filter(username__iexact=name).exists()),
        email,
        first_name=_text(claims, "given_name", 150),
        last_name=_text(claims, "family_name", 150),
        is_staff=True,
    )
    audit.record(_ACTOR, "staff.add", staff=user.username)
    return user


def _follow_groups(link: OidcAccount, claimed: set[Group]) -> None:
    """A group that the claim no longer names is taken away. One given only by hand stays."""
    present = set(link.user.groups.all())
    added, removed = claimed - present, (set(link.groups.all()) - claimed) & present
    link.user.groups.add(*added)
    link.user.groups.remove(*removed)
    link.groups.set(claimed)
    changes = {"groups added": added, "groups removed": removed}
    detail: dict[str, Any] = {key: sorted(map(str, rows)) for key, rows in changes.items() if rows}
    if detail:
        audit.record(_ACTOR, "staff.change", staff=link.user.username, **detail)


def _text(claims: Claims, name: str, most_chars: int) -> str:
    value = claims.get(name)
    return clean(value)[:most_chars] if isinstance(value, str) else ""
