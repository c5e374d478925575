"""Calls Slack's Web API. It waits out a rate limit, and never repeats a call that may have run."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any, Self

from agentserve.tool_errors import ToolError

_TIMEOUT_SECONDS = 20
_MAX_WAIT_SECONDS = 20
# These take no JSON.
_FORM_METHODS = ("bots.info", "conversations.", "files.", "users.info")
_PASSING = {"fatal_error", "internal_error", "request_timeout", "service_unavailable"}
_CURES = {
    "account_inactive": "The app was removed from the workspace. Install it again.",
    "channel_not_found": "Check the channel's ID. For a private one, /invite the app to it.",
    "invalid_auth": "The token is wrong. Copy it again from the app's settings.",
    "is_archived": "The channel is archived.",
    "missing_scope": "Give the app its current manifest, and install it again.",
    "not_allowed_token_type": "The token is of the wrong kind.",
    "not_in_channel": "Add the app to the channel with /invite.",
    "token_revoked": "The token was revoked. Store a new one.",
}


class SlackError(ToolError):
    """A call failed. `code` is Slack's name for the cause, or `unreachable`."""

    def __init__(self, method: str, code: str, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(f"Slack's {method} failed: {code}. {_CURES.get(code, detail)}".strip())
        self.code = code
        self.retry_after = retry_after

    @property
    def uncertain(self) -> bool:
        """Whether the call may have had its effect all the same."""
        return self.code == "unreachable" or self.code in _PASSING

    @property
    def passing(self) -> bool:
        return self.uncertain or self.code == "ratelimited"


class Api:
    """One token's calls, which inside `async with` share their connections."""

    def __init__(self, token: str) -> None:
        from slack_sdk.web.async_client import AsyncWebClient

        from agentserve.config import get_config

        url = str(get_config().slack_api_url).rstrip("/") + "/"
        # The default handler sends a request again when its connection drops.
        self.client = AsyncWebClient(token, url, _TIMEOUT_SECONDS, retry_handlers=[])
        self.scopes: set[str] = set()
        self._limited_until: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        from aiohttp import ClientSession, ClientTimeout

        self.client.session = self._session = ClientSession(timeout=ClientTimeout(_TIMEOUT_SECONDS))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, method: str, /, *, patient: bool = True, **fields: Any) -> dict[str, Any]:
        """A call that is not `patient` fails at once while its method is rate limited."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS * patient
        while True:
            wait = self._limited_until.get(method, 0) - time.monotonic()
            if wait > 0 and self._limited_until[method] > deadline:
                raise SlackError(method, "ratelimited", f"Try again in {wait:.0f} s.", wait)
            await asyncio.sleep(wait)
            if (answer := await self._attempt(method, fields)) is not None:
                return answer

    async def messages(
        self, channel: str, thread: str | None, **bounds: str
    ) -> AsyncIterator[dict[str, Any]]:
        method = "conversations.replies" if thread else "conversations.history"
        query: dict[str, Any] = {"channel": channel, "ts": thread, "limit": 200, **bounds}
        cursor = None
        while cursor != "":
            page = await self.call(method, cursor=cursor, include_all_metadata=True, **query)
            for message in page["messages"]:
                yield message
            cursor = page.get("response_metadata", {}).get("next_cursor", "")

    async def _attempt(self, method: str, fields: dict[str, Any]) -> dict[str, Any] | None:
        from aiohttp import ClientError
        from slack_sdk.errors import SlackApiError

        given = {name: value for name, value in fields.items() if value is not None}
        body: dict[str, Any] = {"params" if method.startswith(_FORM_METHODS) else "json": given}
        try:
            response = await self.client.api_call(method, **body)
        except SlackApiError as error:
            self._refused(method, error.response)
            return None
        except (ClientError, TimeoutError) as error:
            raise SlackError(method, "unreachable", str(error) or "It gave no answer.") from None
        if scopes := response.headers.get("x-oauth-scopes"):
            self.scopes = {scope.strip() for scope in scopes.split(",")}
        return dict(response.data)  # type: ignore[arg-type]

    def _refused(self, method: str, response: Any) -> None:
        # For a body that is not JSON, slack-sdk hands over aiohttp's response and not its own.
        status = getattr(response, "status_code", None) or response.status
        data = getattr(response, "data", None)
        if status == 429:
            seconds = response.headers.get("Retry-After", "")
            wait = max(int(seconds), 1) if seconds.isdecimal() else 30
            self._limited_until[method] = time.monotonic() + wait
        elif isinstance(data, dict) and "error" in data:
            raise SlackError(method, data["error"]) from None
        else:
            raise SlackError(method, "unreachable", f"It answered HTTP {status}.") from None
