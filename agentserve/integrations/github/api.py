"""Requests to GitHub's REST and GraphQL APIs, under the agent's credentials and permissions."""

import copy
import re
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self

import httpx

from agentserve.integrations.github import access
from agentserve.integrations.github.accounts import Account, account_for
from agentserve.integrations.github.errors import GitHubError
from agentserve.integrations.github.transport import JSON, GitHubResponse, send_request
from agentserve.masking.maskers import mask
from agentserve.text.sanitize import clean

_IN_REPOSITORY = re.compile(f"/repos/({access.REPOSITORY.pattern})(?:/|$)", re.ASCII)


class Api:
    keeps_token = False
    """Whether the account's own token, unlike one that an App mints, must stay in the server."""

    def __init__(
        self,
        env: Mapping[str, str],
        http: Callable[[], httpx.AsyncClient],
        *,
        permissions: access.Permissions = access.DEFAULT_LEVEL,
        repository: str | None = None,
        dry_run: bool = False,
    ) -> None:
        self._env = env
        self.http = http
        self.permissions = access.spelled_out(permissions)
        self.repository = repository
        self.dry_run = dry_run

    @property
    def account(self) -> Account:
        return account_for(self._env)

    def within(self, repository: str) -> Self:
        """The same client, with `OWNER/NAME` as the repository of relative paths."""
        if not access.REPOSITORY.fullmatch(repository):
            raise GitHubError(f"{repository[:200]!r} is not a repository. Write OWNER/NAME.")
        other = copy.copy(self)
        other.repository = repository
        return other

    async def login(self) -> str:
        return await self.account.login(self.http())

    async def token(self) -> str:
        """A token for git or another program. In a dry run, an App's can only read."""
        wanted = dict.fromkeys(self.permissions, "read") if self.dry_run else self.permissions
        return (await self.account.access_token(self.http(), self.repository, wanted)).token

    async def get(self, path: str, *, accept: str = JSON, **query: Any) -> Any:
        return (await self.request("GET", path, query=query, accept=accept)).data

    async def post(self, path: str, body: Any = None) -> Any:
        return (await self.request("POST", path, body)).data

    async def patch(self, path: str, body: Any = None) -> Any:
        return (await self.request("PATCH", path, body)).data

    async def put(self, path: str, body: Any = None) -> Any:
        return (await self.request("PUT", path, body)).data

    async def delete(self, path: str, body: Any = None) -> Any:
        return (await self.request("DELETE", path, body)).data

    async def list(self, path: str, *, limit: int | None = None, **query: Any) -> list[Any]:
        items: list[Any] = []
        query.setdefault("per_page", min(limit or 100, 100))
        async for page in self.pages(path, **query):
            items += page.data
            if limit is not None and len(items) >= limit:
                break
        return items[:limit]

    async def pages(
        self, path: str, *, etag: str | None = None, **query: Any
    ) -> AsyncIterator[GitHubResponse]:
        """Each page with its items as `data`. There is none if the first still has this ETag."""
        page = await self.request("GET", path, query={"per_page": 100} | query, etag=etag)
        # GitHub's links name a repository by its id.
        repository = await self.repository_of(path)
        following = self.within(repository) if repository else self
        while page.status != 304:
            yield GitHubResponse(page.status, _items(page.data, path), page.headers, page.next_url)
            if not page.next_url:
                break
            page = await following.request("GET", page.next_url)

    async def repository_of(self, path: str) -> str | None:
        return self._repository_of(self._url(path))

    async def graphql(self, query: str, /, **variables: Any) -> Any:
        """Return the `data`. Any document with the word `mutation` counts as a write."""
        root = self.account.api_url.removesuffix("/v3")
        body = {"query": query, "variables": variables}
        write = bool(re.search(r"\bmutation\b", query))
        found = (await self._send("POST", httpx.URL(f"{root}/graphql"), write, body)).data
        if errors := found.get("errors"):
            said = "; ".join(error["message"] for error in errors)
            raise GitHubError(f"GitHub refused the query: {said}", status=200)
        return found["data"]

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        accept: str = JSON,
        etag: str | None = None,
    ) -> GitHubResponse:
        """`path` is from the API's root with a leading slash, and else from the repository."""
        url, method = self._url(path), method.upper()
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            url = url.copy_merge_params(given)
        return await self._send(method, url, method not in ("GET", "HEAD"), body, accept, etag)

    async def _send(
        self,
        method: str,
        url: httpx.URL,
        write: bool,
        body: Any,
        accept: str = JSON,
        etag: str | None = None,
    ) -> GitHubResponse:
        if write and self.dry_run:
            raise GitHubError(f"A dry run does not write to GitHub: {method} {url.path}")
        if write and "write" not in self.permissions.values():
            raise GitHubError(f"The agent's GitHub permissions only read: {method} {url.path}")
        account, http, renewed = self.account, self.http(), False
        # What is posted may be public for good.
        body = mask(clean(body))
        while True:
            held = await account.access_token(http, self._repository_of(url), self.permissions)
            try:
                return await send_request(
                    http, held, method, url, write=write, body=body, accept=accept, etag=etag
                )
            except GitHubError as error:
                if error.status != 401 or renewed or not account.forget(held):
                    raise
                renewed = True

    def _url(self, path: str) -> httpx.URL:
        root = self.account.api_url
        if path.startswith("/"):
            path = root + path
        elif not re.match("https?://", path):
            if not self.repository:
                raise GitHubError(
                    f"{path[:200]!r} is relative, and this session has no repository. "
                    'Start it with /repos/OWNER/NAME, or use ctx.github.within("OWNER/NAME").'
                )
            path = f"{root}/repos/{self.repository}/{path}".removesuffix("/")
        if not path.startswith(f"{root}/"):
            raise GitHubError(f"The token goes to {root} only, not to {path[:200]!r}.")
        if re.search(r"/(\.|%2e){2}(/|\?|#|$)", path, re.IGNORECASE):
            raise GitHubError(f"A path cannot go up with `..`: {path[:200]!r}")
        try:
            return httpx.URL(path)
        except httpx.InvalidURL as error:
            raise GitHubError(f"{path[:200]!r} is not a URL: {error}") from None

    def _repository_of(self, url: httpx.URL) -> str | None:
        named = _IN_REPOSITORY.match(str(url.copy_with(query=None)), len(self.account.api_url))
        return named[1] if named else self.repository


def _items(data: Any, path: str) -> list[Any]:
    """Some listings are wrapped, as in `{"total_count": 1, "check_runs": [...]}`."""
    if isinstance(data, dict) and "total_count" in data:
        data = next((value for value in data.values() if isinstance(value, list)), None)
    if not isinstance(data, list):
        raise GitHubError(f"{path} is not a listing. Use get().")
    return data
