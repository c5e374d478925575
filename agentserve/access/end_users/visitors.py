"""Gives anonymous visitors their tokens, at a limited rate for each address."""

import secrets
import time
from ipaddress import IPv6Network

from django.db import connection
from django.utils.crypto import salted_hmac

from agentserve.access.models import VisitorCount
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.sdk.principals import VISITOR
from agentserve.web.client_address import Address
from agentserve.web.errors import Refusal

TOKEN_SECONDS = 30 * 24 * 3600
_HOUR = 3600


def are_welcome(slug: str) -> bool:
    mount = catalog.mounts.get(slug)
    if mount and not mount.project:
        raise Refusal("unavailable", "The agent is not available. Try again later.")
    users = mount.project.agent.users if mount and mount.project else None
    return bool(users and users.visitors)


def new_principal(slug: str, address: Address | None) -> str:
    limit = get_config().max_address_visitors
    hour, elapsed = divmod(int(time.time()), _HOUR)
    # The address itself is personal data, so only a keyed hash of it is kept, for its hour.
    counted = f"{slug} {hour} {_subscriber(address)}"
    digest = salted_hmac("agentserve.visitors", counted, algorithm="sha256").hexdigest()
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO deployments_visitorcount AS known (digest, hour, count) "
            "VALUES (%s, %s, 1) ON CONFLICT (digest) DO UPDATE SET count = known.count + 1 "
            "WHERE known.count < %s RETURNING count",
            [digest, hour, limit],
        )
        allowed = cursor.fetchall()
    if not allowed:
        message = f"This address has had {limit:,} visitors' tokens in this hour. Reuse one."
        raise Refusal("rate_limited", message, retry_after=_HOUR - elapsed)
    if allowed[0][0] == 1:
        VisitorCount.objects.filter(hour__lt=hour).delete()
    return VISITOR + secrets.token_hex(16)


def _subscriber(address: Address | None) -> str:
    """One IPv6 subscriber has a whole /64 to choose from."""
    if address and address.version == 6:
        return str(IPv6Network((int(address), 64), strict=False))
    return str(address)
