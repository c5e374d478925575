"""One request to GitHub, within its rate limits."""

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gidgethub
import httpx
from gidgethub import sansio

from agentserve.integrations.github import access
from agentserve.integrations.github.errors import GitHubError, UnknownWrite

JSON = "application/vnd.github+json"
ATTEMPTS = 3
# A longer wait is left to the caller, who may have a durable way to come back.
MAX_WAIT_SECONDS = 10
MAX_CONCURRENT = 20
# A burst and then one a second keeps any minute under GitHub's 80 writes.
WRITE_BURST = 19


@dataclass(frozen=True, slots=True)
class GitHubResponse:
    status: int
    data: Any
    headers: Mapping[str, str]
    next_url: str | None = None


@dataclass
class RateLimiter:
    """What one account may still ask of GitHub, as far as this process knows."""

    blocked_until: float = 0
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_CONCURRENT))
    _writes_paid_until: float = 0

    async def wait(self, *, write: bool) -> None:
        if (left := self.blocked_until - time.monotonic()) > MAX_WAIT_SECONDS:
            message = f"GitHub's rate limit is reached. It lifts in {left:.0f} seconds."
            raise GitHubError(message, retry_after=left)
        if write:
            now = time.monotonic()
            self._writes_paid_until = max(self._writes_paid_until, now) + 1
            left = max(left, self._writes_paid_until - now - WRITE_BURST)
        if left > 0:
            await asyncio.sleep(left)


@dataclass(frozen=True, slots=True)
class AccessToken:
    """A token, and the rate limit that its requests count against."""

    token: str
    rate_limiter: RateLimiter


async def send_request(
    http: httpx.AsyncClient,
    held: AccessToken,
    method: str,
    url: httpx.URL,
    *,
    write: bool,
    body: Any = None,
    accept: str = JSON,
    etag: str | None = None,
) -> GitHubResponse:
    """Send a request. It is repeated only if it is a read, or is known to have done nothing."""
    headers = sansio.create_headers("agentserve", accept=accept, jwt=held.token)
    headers["x-github-api-version"] = "2022-11-28"
    if etag:
        headers["if-none-match"] = etag
    what, attempt = f"{method} {url.path}", 0
    while True:
        attempt += 1
        await held.rate_limiter.wait(write=write)
        try:
            async with held.rate_limiter.slots:
                # A redirected POST would arrive as a GET, and look like a success.
                response = await http.request(
                    method, url, headers=headers, json=body, follow_redirects=method == "GET"
                )
            return _read(response, what, write)
        except httpx.RequestError as error:
            failure = _unanswered(error, f"{what} at {url.host}", write)
        except GitHubError as error:
            failure = error
        if failure.retry_after is not None:
            held.rate_limiter.blocked_until = time.monotonic() + failure.retry_after
        too_long = (failure.retry_after or 0) > MAX_WAIT_SECONDS
        if attempt == ATTEMPTS or too_long or not failure.passing:
            raise failure
        if isinstance(failure, UnknownWrite):
            raise failure
        await asyncio.sleep(0.2 * attempt)


def _read(response: httpx.Response, what: str, write: bool) -> GitHubResponse:
    status, headers = response.status_code, response.headers
    if status == 304:
        return GitHubResponse(status, None, headers)
    if response.is_success and "json" not in headers.get("content-type", ""):
        # A diff or a file need not be valid UTF-8.
        return GitHubResponse(status, response.text if response.content else None, headers)
    try:
        data, _, next_url = sansio.decipher_response(status, headers, response.content)
        return GitHubResponse(status, data, headers, next_url)
    except gidgethub.HTTPException as error:
        said = str(error)
    except (ValueError, KeyError):
        said = "the body is not GitHub's JSON"
    message = f"GitHub answered {status} to {what}: {said}"
    if status < 300 or status >= 500:
        raise (UnknownWrite if write else GitHubError)(message, status=status, passing=True)
    if needs := status == 403 and headers.get("x-accepted-github-permissions"):
        message += f" (it needs {needs})"
    elif status == 401:
        message += f" (check {access.TOKEN}, the App's id and key, or `gh auth status`)"
    elif status == 404 and re.search("/repos/[^/]+/[^/]+$", what):
        message += " (check the repository's name, and that the token may read it)"
    raise GitHubError(message, status=status, retry_after=_limited_for(status, headers, said))


def _limited_for(status: int, headers: Mapping[str, str], said: str) -> float | None:
    if status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return float(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 1)
    return 60 if status == 429 or "rate limit" in said.lower() else None


def _unanswered(error: httpx.RequestError, what: str, write: bool) -> GitHubError:
    message = f"GitHub did not answer {what}: {str(error) or type(error).__name__}"
    if not isinstance(error, httpx.TransportError):
        return GitHubError(message)
    unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
    return (UnknownWrite if write and not unsent else GitHubError)(message, passing=True)
