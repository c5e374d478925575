"""Fetches the webhooks that did not reach this server, since GitHub never sends one again."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from agentserve.integrations.github.accounts import AppAccount
from agentserve.integrations.github.errors import ignore_status
from agentserve.sdk.github.client import GitHub
from channels_app.deliveries.driver_store import DriverStore
from channels_app.github.poller import TIME_FORMAT, Feed

_CURSOR = "cursor:webhooks"


async def missed(github: GitHub, store: DriverStore, url: str) -> AsyncIterator[dict[str, Any]]:
    """Yield the App's deliveries to `url` that got no answer or a 5xx, oldest first.

    Only an App can read its own webhook's log. A repository's needs an administrator's rights.
    """
    if not isinstance(app := github.account, AppAccount):
        return
    cursor, recent = await store.get(_CURSOR), []
    feed = Feed(github, cursor, datetime.now(UTC).strftime(TIME_FORMAT))
    with ignore_status(404):  # The App has no webhook.
        async for attempt in app.deliveries(github.http()):
            if (at := f"{attempt['delivered_at'][:19]}Z") < feed.cutoff:
                break
            recent.append((at, attempt))
    for at, attempt in reversed(recent):
        if feed.is_new(attempt["guid"], at) and not 0 < attempt["status_code"] < 500:
            delivery = await app.delivery(github.http(), attempt["id"])
            # Several servers may hold one App's key.
            if delivery.get("url", "").rstrip("/") == url and delivery["request"]["payload"]:
                yield delivery
    if feed.state != cursor:
        # A restored cursor would deliver again what was handled after the backup.
        await store.set(_CURSOR, feed.state, restorable=False)
