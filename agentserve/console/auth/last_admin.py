"""Refuses a change that would leave nobody able to sign in and manage the accounts."""

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.db.models import Q

from agentserve.config import get_config
from agentserve.web.errors import Refusal


def lock_accounts() -> None:
    """Make changes to accounts take turns, until the transaction ends.

    There may be no user to lock yet, so they queue on the row that describes users.
    """
    ContentType.objects.select_for_update().get(app_label="auth", model="user")


def any_administrator() -> bool:
    can_sign_in = ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if get_config().oidc_issuer:
        can_sign_in |= Q(oidc_accounts__isnull=False)
    return User.objects.filter(
        can_sign_in, is_superuser=True, is_staff=True, is_active=True
    ).exists()


def require_administrator() -> None:
    if not any_administrator():
        raise Refusal(
            "conflict",
            "Nothing was changed, because no administrator could have signed in afterwards. "
            "Make someone else a superuser first.",
        )
