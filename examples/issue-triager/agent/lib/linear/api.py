"""Linear's GraphQL API."""

import os
from typing import Any

from agentserve import Context, GiveUp, RetryLater

URL = os.environ.get("LINEAR_API_URL", "https://api.linear.app/graphql")


class Refused(GiveUp):
    """Linear would say the same again, so the delivery waits for a person's Retry."""


async def graphql(ctx: Context, query: str, **variables: Any) -> Any:
    # A personal API key goes without "Bearer".
    headers = {"Authorization": ctx.secrets["LINEAR_API_KEY"]}
    response = await ctx.http.post(
        URL, json={"query": query, "variables": variables}, headers=headers
    )
    if response.is_server_error or response.status_code == 429:
        raise RetryLater(f"Linear answered with status {response.status_code}.")
    # The status says little: a refusal may come as 200, and a rate limit comes as 400.
    answer = response.json()
    for error in answer.get("errors", []):
        passing = error.get("extensions", {}).get("code") == "RATELIMITED"
        raise (RetryLater if passing else Refused)(f"Linear says: {error['message']}")
    return answer["data"]
