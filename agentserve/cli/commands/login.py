"""`login`, `logout` and `whoami`."""

from typing import Annotated
from urllib.parse import urlsplit

from typer import Argument

from agentserve.cli.options import Json, ServerUrl, Token
from agentserve.cli.prompts import read_hidden
from agentserve.cli.remote.connection import check_token, checked_url
from agentserve.cli.remote.credentials import Login, forget_login, login_file, save_login
from agentserve.cli.remote.management import Management, manage
from agentserve.cli.terminal import UsageError, note, say, say_json, say_result
from agentserve.client import is_loopback


def login(
    url: Annotated[str, Argument(metavar="URL", help="The server's root.")], json: Json = False
) -> None:
    """Save a server and a token for later commands.

    The token comes from a hidden prompt or standard input. Make one in the admin, or on the server
    with `agentserve manage create_token NAME --scope deploy --scope chat`.
    """
    url = checked_url(url, "The URL")
    address = urlsplit(url)
    if "@" in address.netloc:
        raise UsageError("The URL must not hold a user name or a password.")
    if address.scheme == "http" and not is_loopback(address.hostname or ""):
        note(f"Warning: {url} is plain http, so the network can read the token and your secrets.")
    if not (token := read_hidden("Token")[0].strip()):
        raise UsageError("The token is empty.")
    check_token(token, "The token")
    with manage(url, token) as server:
        save_login(Login(url, token))
        _show(server, json)
    note(f"Saved in {login_file()}.")
    for right, needs in (("deploy", "deploying"), ("chat", "`run --prod`")):
        if right not in server.identity["rights"]:
            note(f"The token lacks the {right} scope, which {needs} needs.")


def logout(json: Json = False) -> None:
    """Forget the saved login. The token stays valid until it is revoked."""
    removed = forget_login()
    say_result(
        {"ok": True, "removed": removed},
        "Logged out." if removed else "You were not logged in.",
        json,
    )


def whoami(url: ServerUrl = None, bearer_token: Token = None, json: Json = False) -> None:
    """Show your principal and your rights on the server."""
    with manage(url, bearer_token) as server:
        _show(server, json)


def _show(server: Management, json: bool) -> None:
    identity = server.identity
    if json:
        say_json(identity | {"url": server.client.url})
        return
    say(f"{identity['principal']} at {server.client.url}")
    say(f"Rights: {', '.join(identity['rights']) or 'none'}")
    say(f"Agents: {identity['agent'] or 'all'}")
