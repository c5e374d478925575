"""`Context`: the `ctx` that a tool is given when it runs."""

import asyncio
import inspect
import logging
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partialmethod
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from agentserve.sdk.approvals import Approved
from agentserve.sdk.context_parts.checkouts import Checkout, SyncCheckout
from agentserve.sdk.context_parts.files import Files, GivenFiles, SyncFiles
from agentserve.sdk.context_parts.kv import DictStore, KeyValues, KeyValueStore, SyncKeyValues
from agentserve.sdk.context_parts.mcp import Mcp, SyncMcp
from agentserve.sdk.context_parts.reminders import Reminders, SyncReminders, UnfiredStore
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.context_parts.shell import CommandResult
from agentserve.sdk.files import File
from agentserve.sdk.principals import principal_of
from agentserve.sdk.slack.client import Slack, SyncSlack
from agentserve.sdk.sync_bridge import SyncWrapper, background_loop, blocking
from agentserve.sdk.users import User
from agentserve.text.long_text import READ_CHARS

if TYPE_CHECKING:
    import httpx

    from agentserve.sdk.github.client import GitHub, SyncGitHub

T = TypeVar("T")


class Variants(dict[str, str | None]):
    """A session's variants by experiment. One that it is not in reads as None, as in an eval."""

    def __missing__(self, experiment: str) -> None:
        return None


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """The session that a call belongs to. `id` is None for a direct call outside any session."""

    id: str | None = None
    channel: str = "http"
    key: str | None = None
    principal: str | None = None
    dry_run: bool = False
    as_of: datetime | None = None
    abs: Mapping[str, str | None] = field(default_factory=dict)
    url: str | None = None
    eval: Literal["dry", "live"] | None = None
    sender: str | None = None
    """Who sent the present turn or call. `principal` is the session's owner."""
    user: User | None = None
    """The person behind `sender`. None for a service or the clock."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "abs", Variants(self.abs))


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Context:
    """One call's view of the server. Every argument is optional, so a test can pass `Context()`."""

    def __init__(
        self,
        *,
        call_id: str | None = None,
        session: SessionInfo | None = None,
        user: User | None = None,
        state: Mapping[str, Any] | None = None,
        workspace: str | Path | None = None,
        files: Sequence[File] = (),
        secrets: Mapping[str, str] | None = None,
        http: "httpx.AsyncClient | Callable[[], httpx.AsyncClient] | None" = None,
        on_progress: Callable[[str], object] | None = None,
        log: "logging.Logger | logging.LoggerAdapter[Any] | None" = None,
        loop: asyncio.AbstractEventLoop | None = None,
        hidden: Sequence[str | Path] = (),
        store: KeyValueStore | None = None,
        mcp: Mcp | None = None,
        parts: "Callable[[str, Context], Any] | None" = None,
        egress_domains: list[str] | None = None,
        approval: Approved | None = None,
    ) -> None:
        self.call_id = call_id or f"call_{uuid.uuid4().hex}"
        self.session = session or SessionInfo()
        if user:
            self.session = replace(self.session, user=user, sender=principal_of(user))
        # Read-only, because a change would not be stored.
        self.state: Mapping[str, Any] = MappingProxyType(state or {})
        self.secrets: Mapping[str, str] = (
            secrets if isinstance(secrets, Secrets) else Secrets(secrets or {}, secrets or {})
        )
        self.log = log or logging.getLogger("agentserve.tool")
        caller = self.session.sender or self.session.principal or "anonymous"
        self.kv = KeyValues(store or DictStore(), caller)
        self.mcp = mcp or Mcp()
        self.hidden = tuple(map(Path, hidden))
        self.egress_domains = egress_domains
        self.approval = approval
        """Who approved this call, or None if it needed no approval."""
        self._workspace = None if workspace is None else Path(workspace)
        self._files = files
        self._http = http
        self._parts = parts
        self._on_progress = on_progress
        self._loop = loop or _running_loop()

    @property
    def user(self) -> User | None:
        """The person who sent the present turn. None for a service or the clock."""
        return self.session.user

    @cached_property
    def workspace(self) -> Path:
        """The session's folder. It is made on first use, because most turns never touch it."""
        if self._workspace is None:
            scratch = Path(tempfile.mkdtemp(prefix="agentserve-"))
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            return scratch
        self._workspace.mkdir(parents=True, exist_ok=True)
        return self._workspace

    @cached_property
    def http(self) -> "httpx.AsyncClient":
        """The agent's shared HTTP client. Do not close it."""
        import httpx

        if isinstance(self._http, httpx.Client):
            raise TypeError("Context(http=...) takes an httpx.AsyncClient, also for a plain def.")
        if self._http is not None:
            # A mock of a client can be called too, but it is no factory.
            makes_one = callable(self._http) and not hasattr(self._http, "request")
            given: Any = self._http
            return cast(httpx.AsyncClient, given() if makes_one else given)
        # Nobody will close this client, so it keeps no connection open.
        return httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))

    @cached_property
    def files(self) -> Files:
        """The originals of what was attached to this conversation, and of what its tools made."""
        return Files(self._part("files") or GivenFiles(self._files))

    @cached_property
    def reminders(self) -> Reminders:
        """Messages that wake this conversation later."""
        return Reminders(self._part("reminders") or UnfiredStore(), self.session.id, self.call_id)

    @cached_property
    def slack(self) -> Slack:
        """Posts through the agent's `SlackChannel`."""
        return Slack(self._part("slack"))

    @cached_property
    def github(self) -> "GitHub":
        """GitHub's API. With no server, its settings come from `secrets` alone."""
        from agentserve.sdk.github.client import GitHub

        if served := self._part("github"):
            return cast(GitHub, served)
        github = GitHub(dict(self.secrets), lambda: self.http, dry_run=self.session.dry_run)
        return github.within(name) if (name := self.state.get("repository")) else github

    @property
    def sync(self) -> "SyncContext":
        """The same methods, for a plain `def`."""
        return SyncContext(self)

    def now(self) -> datetime:
        """The session's `asOf` if it has one, or else the real time."""
        return self.session.as_of or datetime.now(UTC)

    async def checkout(self, name: str | None = None) -> Checkout:
        """A cloud session's checkout. Where it has several, give the repository's name."""
        if (find := self._part("checkout")) is None:
            raise RuntimeError("ctx.checkout needs a server. In a test, replace the method.")
        return cast(Checkout, await find(name))

    async def shell(
        self, command: str, *, input: str = "", seconds: float | None = None, writes: bool = False
    ) -> CommandResult:
        """Run a bash command in the agent's sandbox. Only with `writes` can it change files.

        It raises ToolError if the command cannot start, or passes one of the sandbox's limits.
        """
        if (run := self._part("shell")) is None:
            raise RuntimeError("ctx.shell needs a server. In a test, replace the method.")
        return cast(CommandResult, await run(command, input, seconds, writes))

    async def progress(self, text: str) -> None:
        """Tell whoever follows the session how the call is going."""
        if self._on_progress and inspect.isawaitable(
            told := self._on_progress(str(text)[:READ_CHARS])
        ):
            await told

    def _part(self, name: str) -> Any:
        """Return what a higher layer of the server adds under this name. None with no server."""
        return self._parts(name, self) if self._parts else None

    def _wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if _running_loop():
            raise RuntimeError("ctx.sync is for a plain def. In an async def, await ctx's method.")
        return asyncio.run_coroutine_threadsafe(start(), self._loop or background_loop()).result()


class SyncContext(SyncWrapper[Context]):
    """Runs a context's coroutines on the loop that made it, and blocks until they end."""

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx, ctx._wait)
        self.http = SyncHttp(ctx, ctx._wait)
        self.kv = SyncKeyValues(ctx.kv, ctx._wait)
        self.mcp = SyncMcp(ctx.mcp, ctx._wait)

    @property
    def files(self) -> SyncFiles:
        return SyncFiles(self._wrapped.files, self._wait)

    @property
    def reminders(self) -> SyncReminders:
        return SyncReminders(self._wrapped.reminders, self._wait)

    @property
    def slack(self) -> SyncSlack:
        return SyncSlack(self._wrapped.slack, self._wait)

    @property
    def github(self) -> "SyncGitHub":
        from agentserve.sdk.github.client import SyncGitHub

        return SyncGitHub(self._wrapped.github, self._wait)

    def now(self) -> datetime:
        return self._wrapped.now()

    def checkout(self, name: str | None = None) -> SyncCheckout:
        return SyncCheckout(self._wait(lambda: self._wrapped.checkout(name)), self._wait)

    shell = blocking(Context.shell)
    progress = blocking(Context.progress)


class SyncHttp(SyncWrapper[Context]):
    """The request methods of `ctx.http`, blocking."""

    def request(self, method: str, url: "str | httpx.URL", **options: Any) -> "httpx.Response":
        async def send() -> "httpx.Response":
            return await self._wrapped.http.request(method, url, **options)

        return self._wait(send)

    get = partialmethod(request, "GET")
    head = partialmethod(request, "HEAD")
    options = partialmethod(request, "OPTIONS")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")
