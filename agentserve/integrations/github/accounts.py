"""Who the agent is to GitHub: an App, the holder of a token, or whoever is signed in to `gh`."""

import asyncio
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from functools import lru_cache
from typing import Any

import httpx

from agentserve.integrations.github import access
from agentserve.integrations.github.access import PUBLIC_API
from agentserve.integrations.github.errors import GitHubError, NoCredentials, ignore_status
from agentserve.integrations.github.transport import AccessToken, RateLimiter, send_request
from agentserve.masking import maskers

# An installation token lasts an hour. Counted from its minting, since the two clocks may differ.
TOKEN_SECONDS = 50 * 60
NO_CREDENTIALS = (
    f"There are no GitHub credentials. Set {access.APP_ID} and {access.APP_KEY}, "
    f"or {access.TOKEN}, or run `gh auth login`."
)


class Account:
    """A token that was given. Nothing can narrow it."""

    source = access.TOKEN

    def __init__(self, api_url: str, token: str = "") -> None:
        self.api_url = api_url
        self._token = token
        self._rate_limiter = RateLimiter()
        self._login = ""

    async def access_token(
        self, http: httpx.AsyncClient, repository: str | None, permissions: Mapping[str, str]
    ) -> AccessToken:
        return AccessToken(self._token, self._rate_limiter)

    def forget(self, refused: AccessToken) -> bool:
        """Drop a token that GitHub refused, and say whether there may be another."""
        return False

    async def login(self, http: httpx.AsyncClient) -> str:
        if not self._login:
            held = await self.access_token(http, None, {})
            try:
                self._login = (await self._ask(http, held, "GET", "/user"))["login"]
            except GitHubError as error:
                if error.status != 403 or error.passing:
                    raise
                # A workflow's token belongs to no user.
                self._login = "github-actions[bot]"
        return self._login

    async def _ask(
        self, http: httpx.AsyncClient, held: AccessToken, method: str, path: str, body: Any = None
    ) -> Any:
        url = httpx.URL(self.api_url + path)
        return (await send_request(http, held, method, url, write=False, body=body)).data


class GhCliAccount(Account):
    source = "gh"

    def __init__(self, api_url: str, program: str) -> None:
        super().__init__(api_url)
        self._program = program

    async def access_token(
        self, http: httpx.AsyncClient, repository: str | None, permissions: Mapping[str, str]
    ) -> AccessToken:
        self._token = self._token or await asyncio.to_thread(self._read_token)
        return AccessToken(self._token, self._rate_limiter)

    def forget(self, refused: AccessToken) -> bool:
        self._token = self._login = ""
        return True

    def _read_token(self) -> str:
        host = host_of(self.api_url)
        command = [self._program, "auth", "token", "--hostname", host]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=20
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitHubError(f"`gh auth token` failed: {error}", passing=True) from None
        if done.returncode or not (token := done.stdout.strip()):
            raise NoCredentials(f"`gh` is not signed in to {host}. {NO_CREDENTIALS}")
        maskers.register(access.TOKEN, token)
        return token


class AppAccount(Account):
    """Mints a token for one repository at a time, with no more than the permissions asked for."""

    source = "App"

    def __init__(self, api_url: str, app_id: str, key: str) -> None:
        super().__init__(api_url)
        self._app_id, self._key = app_id, key
        self._minted: dict[object, tuple[AccessToken, float]] = {}
        self._minting: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._installations: defaultdict[int, RateLimiter] = defaultdict(RateLimiter)

    async def access_token(
        self, http: httpx.AsyncClient, repository: str | None, permissions: Mapping[str, str]
    ) -> AccessToken:
        scope = (repository and repository.lower(), frozenset(permissions.items()))
        async with self._minting[scope]:
            if scope not in self._minted or self._minted[scope][1] < time.time():
                held = await self._mint(http, repository, permissions)
                self._minted[scope] = held, time.time() + TOKEN_SECONDS
            return self._minted[scope][0]

    def forget(self, refused: AccessToken) -> bool:
        self._minted = {k: kept for k, kept in self._minted.items() if kept[0] is not refused}
        return True

    async def login(self, http: httpx.AsyncClient) -> str:
        self._login = self._login or f"{(await self._as_app(http, 'GET', '/app'))['slug']}[bot]"
        return self._login

    async def installation(self, http: httpx.AsyncClient, repository: str | None) -> dict[str, Any]:
        if not repository:
            if len(found := await self._as_app(http, "GET", "/app/installations")) == 1:
                return dict(found[0])
            raise GitHubError(
                f"The GitHub App has {len(found)} installations, and the request names no "
                'repository. Use ctx.github.within("OWNER/NAME").'
            )
        with ignore_status(404):
            return dict(await self._as_app(http, "GET", f"/repos/{repository}/installation"))
        raise GitHubError(f"The GitHub App is not installed on {repository}.", status=404)

    async def deliveries(self, http: httpx.AsyncClient) -> AsyncIterator[dict[str, Any]]:
        """The attempts of the App's webhook, newest first. GitHub keeps them for three days."""
        held, query = await self._signed(), "per_page=100"
        while query:
            url = httpx.URL(f"{self.api_url}/app/hook/deliveries?{query}")
            page = await send_request(http, held, "GET", url, write=False)
            for attempt in page.data:
                yield attempt
            query = (page.next_url or "").partition("?")[2]

    async def delivery(self, http: httpx.AsyncClient, attempt_id: int) -> dict[str, Any]:
        return dict(await self._as_app(http, "GET", f"/app/hook/deliveries/{attempt_id}"))

    async def _mint(
        self, http: httpx.AsyncClient, repository: str | None, permissions: Mapping[str, str]
    ) -> AccessToken:
        installed = await self.installation(http, repository)
        body: dict[str, Any] = {
            "permissions": access.narrowed(permissions, installed["permissions"])
        }
        if repository:
            body["repositories"] = [repository.partition("/")[2]]
        path = f"/app/installations/{installed['id']}/access_tokens"
        token = (await self._as_app(http, "POST", path, body))["token"]
        maskers.register("GITHUB_INSTALLATION_TOKEN", token)
        return AccessToken(token, self._installations[installed["id"]])

    async def _as_app(
        self, http: httpx.AsyncClient, method: str, path: str, body: Any = None
    ) -> Any:
        return await self._ask(http, await self._signed(), method, path, body)

    async def _signed(self) -> AccessToken:
        from gidgethub.apps import get_jwt
        from jwt import PyJWTError

        try:
            # Reading an RSA key takes tens of milliseconds.
            signed = await asyncio.to_thread(get_jwt, app_id=self._app_id, private_key=self._key)
        except (PyJWTError, ValueError, TypeError, AttributeError):
            raise GitHubError(
                f"{access.APP_KEY} is not an RSA private key. Give the text of the App's .pem file."
            ) from None
        return AccessToken(signed, self._rate_limiter)


def api_url_of(env: Mapping[str, str]) -> str:
    url = env.get(access.API_URL, "").strip().rstrip("/") or PUBLIC_API
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise GitHubError(f"{access.API_URL} must look like https://HOST/api/v3, not {url!r}.")
    return str(parsed)


def host_of(api_url: str) -> str:
    return httpx.URL(api_url).netloc.decode().removeprefix("api.")


def account_for(env: Mapping[str, str]) -> Account:
    """Read afresh, so that a changed secret holds from the next request on. Sends nothing."""
    url = api_url_of(env)
    app_id, key, token = (
        env.get(name, "").lstrip("\ufeff").strip()
        for name in (access.APP_ID, access.APP_KEY, access.TOKEN)
    )
    if bool(app_id) != bool(key):
        given, missing = (access.APP_ID, access.APP_KEY)[:: 1 if app_id else -1]
        raise GitHubError(f"{given} is set and {missing} is not. A GitHub App needs both.")
    if app_id:
        return _app(url, app_id, key)
    if token:
        return _holder(url, token)
    if program := shutil.which("gh", path=env.get("PATH", "")):
        return _cli(url, program)
    raise NoCredentials(NO_CREDENTIALS)


@lru_cache(maxsize=256)
def _app(url: str, app_id: str, key: str) -> AppAccount:
    # Where a value has to fit one line, people write its line breaks as \n.
    pem = key.replace("\\n", "\n")
    maskers.register(access.APP_KEY, key)
    maskers.register(access.APP_KEY, pem)
    return AppAccount(url, app_id, pem)


@lru_cache(maxsize=256)
def _holder(url: str, token: str) -> Account:
    maskers.register(access.TOKEN, token)
    if not (token.isascii() and token.isprintable()):
        raise GitHubError(f"{access.TOKEN} holds a line break or another invalid character.")
    return Account(url, token)


_cli = lru_cache(maxsize=256)(GhCliAccount)
