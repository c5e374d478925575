"""Jira Cloud's REST API, version 3."""

import os
from typing import Any

from agentserve import Context, GiveUp, RetryLater

# Put your site in place of "", as in "https://acme.atlassian.net". It decides where the token
# goes, so it is not a stored secret.
SITE = os.environ.get("JIRA_URL", "")


async def request(ctx: Context, method: str, path: str, **options: Any) -> Any:
    if not SITE:
        raise GiveUp("Jira's address is not set. Put it in SITE, in agent/lib/jira/api.py.")
    url = f"{SITE.rstrip('/')}/rest/api/3/{path}"
    login = ctx.secrets["JIRA_EMAIL"], ctx.secrets["JIRA_API_TOKEN"]
    response = await ctx.http.request(method, url, auth=login, **options)
    said = f"Jira answered {response.status_code} to {method} {path}: {response.text[:500]}"
    if response.is_server_error or response.status_code == 429:
        after = response.headers.get("Retry-After", "")
        raise RetryLater(said, after=int(after) if after.isdecimal() else None)
    if not response.is_success:
        raise GiveUp(said)
    return response.json() if response.content else None
