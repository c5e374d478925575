"""`ctx.github` in a host. The server has the credentials, the permissions and the rate limits."""

from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from typing import Any, get_args

import httpx

from agentserve.host import callbacks
from agentserve.host.calls import GitHubScope
from agentserve.host.child.backends import Ask
from agentserve.integrations.github import access
from agentserve.integrations.github.transport import GitHubResponse
from agentserve.masking import maskers
from agentserve.sdk.context import Context
from agentserve.sdk.github.client import GitHub


class HostGitHub(GitHub):
    """Whole methods run in the server, which must mask a text before it is split or cut."""

    def __init__(self, ask: Ask, ctx: Context, scope: GitHubScope | None) -> None:
        super().__init__({}, lambda: ctx.http, dry_run=ctx.session.dry_run)
        self._ask = ask
        if scope:
            self.repository, self.permissions = scope.repository, scope.permissions

    async def token(self) -> str:
        token: str = await self._in_server("token", (), {})
        maskers.register(access.TOKEN, token)  # For a long result, which is saved from here.
        return token

    async def request(self, *args: Any, **kwargs: Any) -> GitHubResponse:
        found = await self._in_server("request", args, kwargs)
        return GitHubResponse(**found | {"headers": httpx.Headers(found["headers"])})

    async def _in_server(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        asked = callbacks.UseGitHub(self.repository, method, _plain(args), _plain(kwargs))
        return await self._ask(asked)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _forwarded(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    @wraps(getattr(GitHub, name))
    async def method(self: HostGitHub, /, *args: Any, **kwargs: Any) -> Any:
        return await self._in_server(name, args, kwargs)

    return method


for _name in set(get_args(callbacks.GitHubMethod)) - vars(HostGitHub).keys():
    setattr(HostGitHub, _name, _forwarded(_name))
