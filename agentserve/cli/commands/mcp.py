"""`mcp oauth`: signs an MCP connection in, through this machine's browser."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from agentserve.cli.in_process import stored_secrets, use_settings
from agentserve.cli.options import HERE, Dir, Json, ServerUrl, Slug, StateRoot, Token
from agentserve.cli.project.folders import loaded, only_agent
from agentserve.cli.remote.connection import Target
from agentserve.cli.remote.management import checked_slug, manage
from agentserve.cli.terminal import CliError, UsageError, say_result
from agentserve.client import Connection

if TYPE_CHECKING:
    from agentserve.harness.mcp_client.remote import ServerConfig

app = Typer(help="Sign in to MCP servers.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def oauth(
    name: Annotated[str, Argument(metavar="NAME", help="The connection.")],
    store: Annotated[
        bool,
        Option("--store", help="Sign in the agent on a server instead of the one in this folder."),
    ] = False,
    sign_out: Annotated[bool, Option("--sign-out", help="Delete and revoke the tokens.")] = False,
    port: Annotated[
        int,
        Option(
            "--port",
            min=0,
            max=65535,
            metavar="PORT",
            help="The port that the browser returns to. 0 picks a free one.",
        ),
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    folder: Dir = HERE,
    state_root: StateRoot = None,
    slug: Slug = None,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Sign in to an MCP server that uses OAuth.

    The tokens are kept encrypted in the folder's state root. With --store they are kept by the
    server that `login` saved, or the one at --url. A running server uses them at once.
    """
    if url and not store:
        raise UsageError("--url (or AGENTSERVE_URL) names a server, so add --store, or unset it.")
    # The tokens have one home, since a refresh token may work only once.
    with (
        _on_server(url, bearer_token, slug or only_agent(folder, None).resolve().name, name)
        if store
        else _in_state_root(Target(folder, state_root, slug=slug), name)
    ) as sign_ins:
        if sign_out:
            revoked = sign_ins.sign_out()
            done = f"Signed out of {name}." + " Its tokens are revoked." * revoked
        else:
            from agentserve.cli.remote.oauth_callback import CallbackServer

            with CallbackServer(port) as loopback:
                address, state = sign_ins.start(loopback.server_port)
                sign_ins.finish(loopback.await_return(address, state, open_browser=not no_browser))
            done = f"Signed in to {name}."
    say_result({"ok": True, "name": name, "signedIn": not sign_out}, done, json)


@contextmanager
def _on_server(url: str | None, token: str | None, slug: str, name: str) -> Iterator["_Server"]:
    path = f"/v1/agents/{checked_slug(slug)}/connections/{quote(name, safe='')}/oauth"
    with manage(url, token) as server:
        yield _Server(server.client, path)


class _Server:
    def __init__(self, client: Connection, path: str) -> None:
        self._client, self._path = client, path

    def start(self, port: int) -> tuple[str, str]:
        started = self._client.request("POST", self._path, {"port": port})
        return started["url"], started["state"]

    def finish(self, callback_url: str) -> None:
        self._client.request("PUT", self._path, {"callbackUrl": callback_url})

    def sign_out(self) -> bool:
        return bool(self._client.request("DELETE", self._path)["revoked"])


@contextmanager
def _in_state_root(target: Target, name: str) -> Iterator["_StateRoot"]:
    path = only_agent(target.folder, target.slug)
    use_settings(dir=target.served, state_root=target.state)
    project = loaded(path, stored_secrets(path.name))
    from agentserve.connections.sign_in import find_remote
    from agentserve.web.errors import Refusal

    try:
        yield _StateRoot(find_remote(project, name))
    except Refusal as error:
        raise CliError(str(error)) from None


class _StateRoot:
    def __init__(self, remote: "ServerConfig") -> None:
        from agentserve.connections import sign_in

        self._steps, self._remote, self._actor = sign_in, remote, "command line"

    def start(self, port: int) -> tuple[str, str]:
        started = self._steps.start(self._remote, self._steps.loopback_uri(port), self._actor)
        return started.url, started.state

    def finish(self, callback_url: str) -> None:
        self._steps.finish(self._remote, callback_url, self._actor, self._actor)

    def sign_out(self) -> bool:
        return bool(self._steps.sign_out(self._remote, self._actor))
