"""Finds the server that a client command talks to, and starts one if there is none."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentserve.access import local_token
from agentserve.cli.options import HERE, Dir, Prod, Slug, StateRoot, Token, Url
from agentserve.cli.project.scaffold import no_agent
from agentserve.cli.remote.credentials import required_login
from agentserve.cli.terminal import CliError, UsageError
from agentserve.client import AgentClient, ApiError, Connection, discover
from agentserve.config import StartError
from agentserve.loader import find_agents
from agentserve.server_handle import Server, announced, serve

_RIVAL_SECONDS = 60


@dataclass(frozen=True)
class Target:
    """The options that say which server and agent a command is for."""

    folder: Dir = HERE
    state_root: StateRoot = None
    url: Url = None
    token: Token = None
    slug: Slug = None
    prod: Prod = False

    @property
    def is_remote(self) -> bool:
        return bool(self.url or self.prod)

    @property
    def served(self) -> Path:
        """The folder itself, or its parent if that is served with this agent among others."""
        own = self.folder.resolve()
        if self.is_remote or self.state_root or (own / ".agentserve").exists():
            return self.folder
        is_served = (own.parent / ".agentserve").is_dir() and own in find_agents(own.parent)
        return own.parent if is_served else self.folder

    @property
    def state(self) -> Path:
        return (self.state_root or self.served / ".agentserve").expanduser().resolve()

    def address(self, url: str) -> tuple[str, str | None]:
        """The URL to use for one that was given, and its token.

        `localhost` becomes the server's own address, since another program could listen on the
        same port of the other loopback address and be sent the local token.
        """
        given = urlsplit(url)
        if given.hostname == "localhost" and not (self.token or given.username):
            for host in ("127.0.0.1", "[::1]"):
                own = given._replace(netloc=f"{host}:{given.port}").geturl()
                if token := self.token_for(own):
                    return own, token
        return url, self.token_for(url)

    def token_for(self, url: str) -> str | None:
        """The token that was given. The local one goes only to the state root's own server."""
        if self.token:
            return self.token
        record = announced(self.state)
        is_own = record and f"{url}/".startswith(f"{record[0]}/")
        return local_token.read(self.state) if is_own else None

    def command(self, *words: str) -> str:
        """Another command for the same target, to paste into a shell. It never has the token."""
        options = {
            "--url": self.url,
            "--dir": None if self.is_remote or self.folder == HERE else self.folder,
            "--state-root": None if self.is_remote else self.state_root,
            "--slug": self.slug,
        }
        given = [str(word) for pair in options.items() if pair[1] for word in pair]
        return shlex.join(["agentserve", *words, *["--prod"] * self.prod, *given])


LOCAL = Target()
Command = Callable[..., None]


def target_options(*names: str) -> Callable[[Command], Command]:
    """Show a command's `target` as options: these fields of Target, in this order."""
    names = names or ("folder", "state_root", "url", "token", "prod", "slug")

    def decorate(command: Command) -> Command:
        def run(*args: Any, **given: Any) -> None:
            target = Target(**{name: given.pop(name) for name in names if name in given})
            command(*args, target=target, **given)

        options = [signature(Target).parameters[name] for name in names]
        shown = []
        for parameter in signature(command).parameters.values():
            shown += options if parameter.name == "target" else [parameter]
        update_wrapper(run, command)
        run.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        return run

    return decorate


@contextmanager
def connect(target: Target) -> Iterator[list[AgentClient]]:
    """Yield the target's agents. A refusal from the server ends the command with its message."""
    check_token(target.token)
    if target.prod and target.url:
        raise UsageError("--prod and --url (or AGENTSERVE_URL) each name a server. Give only one.")
    with ExitStack() as stack:
        try:
            if target.prod:
                login = required_login()
                client = Connection(login.url, target.token or login.token)
            elif target.url:
                client = Connection(*target.address(checked_url(target.url)))
            else:
                local = stack.enter_context(closing(_LocalServer(target)))
                url = local.locate()
                token = target.token or local_token.read(target.state)
                client = Connection(url, token, relocate=local.locate)
            inner = None if target.served == target.folder else target.folder.resolve().name
            yield discover(stack.enter_context(closing(client)), target.slug or inner)
        except ApiError as error:
            raise CliError(_explain(error)) from None


def only(agents: list[AgentClient]) -> AgentClient:
    if len(agents) > 1:
        raise UsageError(f"Choose an agent with --slug: {', '.join(a.slug for a in agents)}.")
    return agents[0]


def agent_for(agents: list[AgentClient], session_id: str | None) -> AgentClient:
    """The agent that has this session; with no session, the only agent."""
    if session_id is None or len(agents) == 1:
        return only(agents)
    for agent in agents:
        try:
            agent.session(session_id)
        except ApiError as error:
            if error.code != "not_found":
                raise
        else:
            return agent
    raise CliError(f"No agent has a session {session_id!r}. `agentserve sessions` lists them.")


class _LocalServer:
    """The server on a state root: the one that is running there, or else a temporary one."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._own: Server | None = None

    def locate(self) -> str:
        if self._own:
            if self._own.process.poll() is None:
                return self._own.url
            # Starting another would resume the turn, which may be what ended this one.
            ending = "\n".join(self._own.log.splitlines()[-10:])
            raise CliError(f"The temporary server stopped. Its last lines:\n{ending}")
        deadline = time.monotonic() + _RIVAL_SECONDS
        while not (url := self._running()):
            try:
                self._own = self._start()
                return self._own.url
            except StartError as error:
                # Another command's server may be starting or stopping on this state root.
                if "Another server" not in str(error) or time.monotonic() > deadline:
                    raise
        return url

    def close(self) -> None:
        if self._own:
            self._own.close()

    def _start(self) -> Server:
        if not find_agents(self._target.folder):
            raise CliError(no_agent(self._target.folder))
        return serve(
            self._target.served,
            state_root=self._target.state,
            bearer_token=self._target.token,
            host="127.0.0.1",
            port=0,
            pools=["default", "cloud"],
            # These variables may be set for the real server, and must not shape this one.
            env={"AGENTSERVE_PUBLIC_URL": None, "AGENTSERVE_ALLOW_ANONYMOUS": None},
        )

    def _running(self) -> str | None:
        if not (record := announced(self._target.state)):
            return None
        url, _ = record
        with closing(Connection(url)) as client:
            try:
                client.request("GET", "/readyz")
            except ApiError:
                return None
        return url


def check_token(token: str | None, name: str = "--bearer-token") -> None:
    if token and not token.strip().isprintable():
        raise UsageError(f"{name} holds a line break or another control character.")


def checked_url(url: str, name: str = "--url") -> str:
    import httpx

    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise UsageError(f"{name} is not a URL: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.query or parsed.fragment:
        raise UsageError(f"{name} must look like http://HOST:PORT or https://HOST/SLUG, not {url}")
    if not 0 <= (parsed.port or 0) <= 65535:
        raise UsageError(f"{name} has the port {parsed.port}, and ports end at 65535.")
    return url.rstrip("/")


def _explain(error: ApiError) -> str:
    if error.code == "unauthenticated":
        return f"{error}\nGive a valid token with --bearer-token or AGENTSERVE_BEARER_TOKEN."
    return error.message
