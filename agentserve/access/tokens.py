"""Makes, finds and revokes tokens."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agentserve.access import audit
from agentserve.access.models import Token
from agentserve.access.people import person_of
from agentserve.config import get_config
from agentserve.web.errors import Refusal


def create_token(
    name: str,
    scopes: Iterable[str],
    agent: str = "",
    expires_at: datetime | None = None,
    actor: str = "shell",
    groups: Iterable[Group] = (),
    person: str = "",
) -> tuple[Token, str]:
    """Return the new row and the token itself, which cannot be had again."""
    maker = person_of(actor)
    token = Token(name=name, agent=agent, scopes=sorted(set(scopes)), expires_at=expires_at)
    token.person = person or (maker if maker.startswith("user:") else "")
    return token, _issue(token, actor, "token.create", list(groups))


def renew_token(token: Token, actor: str) -> str:
    token.revoked_at = None
    return _issue(token, actor, "token.rotate")


@transaction.atomic
def revoke_tokens(tokens: QuerySet[Token], actor: str = "shell") -> int:
    live = tokens.filter(revoked_at=None)
    for token in live:
        audit.record(actor, "token.revoke", token.agent, token=token.principal)
    return live.update(revoked_at=timezone.now())


@transaction.atomic
def _issue(token: Token, actor: str, action: str, groups: Sequence[Group] = ()) -> str:
    value = "ast_" + secrets.token_urlsafe(32)
    token.digest, token.hint = digest(value), value[:8]
    token.full_clean()
    token.save()
    token.groups.add(*groups)
    named = {"groups": sorted(group.name for group in groups)} if groups else {}
    audit.record(actor, action, token.agent, token=token.principal, scopes=token.scopes, **named)
    return value


def find_token(value: str) -> Token:
    token = Token.objects.filter(digest=digest(value)).first()
    if token is None:
        raise Refusal("unauthenticated", "The token is not known to this server.")
    if token.revoked_at:
        raise Refusal("unauthenticated", "The token was revoked. Ask for a new one.")
    if token.expires_at and token.expires_at <= timezone.now():
        raise Refusal("unauthenticated", "The token has expired. Ask for a new one.")
    return token


def digest(value: str) -> str:
    return hashlib.sha256(value.encode()).hexdigest()


def is_shared_token(value: str) -> bool:
    shared = get_config().bearer_token
    return bool(shared and hmac.compare_digest(digest(value), digest(shared.get_secret_value())))
