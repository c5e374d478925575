"""Posts a notification as JSON, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import secrets
import time
from typing import Any

import httpx

from agentserve.sdk.channels.exceptions import GiveUp, RetryLater
from agentserve.secrets.encryption import decrypt
from agentserve.web.pool import in_pool
from channels_app.notifications.models import Target

_PREFIX = "whsec_"
_TIMEOUT_SECONDS = 15
_TEMPORARY = (408, 425, 429)


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def is_url(address: str) -> bool:
    """Django's validator would refuse a host with no dot, as services on a private network have."""
    try:
        url = httpx.URL(address)
        return url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        return False


async def post(target: Target, message_id: str, event: dict[str, Any]) -> None:
    """No error names the URL, which may hold a credential."""
    secret = await in_pool(decrypt, target.secret)
    if secret is None:
        raise GiveUp("No key decrypts the signing secret. Make a new one on the target's page.")
    body, now = json.dumps(event, separators=(",", ":")), str(int(time.time()))
    key = base64.b64decode(secret.removeprefix(_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{now}.{body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    # Loading the certificates takes too long for the event loop.
    client = await in_pool(httpx.AsyncClient, timeout=_TIMEOUT_SECONDS)
    try:
        async with (
            client,
            client.stream("POST", target.address, content=body, headers=headers) as answer,
        ):
            status, wait = answer.status_code, answer.headers.get("Retry-After", "")
    except httpx.HTTPError as error:
        raise RetryLater(f"The webhook could not be reached: {type(error).__name__}.") from None
    if status >= 500 or status in _TEMPORARY:
        after = int(wait[:9]) if wait.isdecimal() else None
        raise RetryLater(f"The webhook answered {status}.", after=after)
    if status >= 300:
        advice = " Redirects are not followed, so give the final URL." * (status < 400)
        raise GiveUp(f"The webhook answered {status}.{advice}")
