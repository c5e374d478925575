"""`secrets set`, `list` and `unset`. No message repeats an argument that may be a value."""

import re
from typing import Annotated, Any

from typer import Argument, Option, Typer

from agentserve.cli.options import Json, ServerUrl, Token
from agentserve.cli.prompts import read_hidden
from agentserve.cli.remote.management import checked_slug, manage
from agentserve.cli.terminal import UsageError, note, say_listing, say_result, to_the_second

app = Typer(help="Set, list and remove secrets.", no_args_is_help=True, rich_markup_mode=None)

Words = Annotated[
    list[str],
    Argument(metavar="SLUG NAME...", help="The agent, then the names. With --shared, only names."),
]
Shared = Annotated[bool, Option("--shared", help="The secrets that all agents share.")]

_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")


@app.command("set")
def set_secrets(
    words: Words,
    shared: Shared = False,
    from_argv: Annotated[
        bool,
        Option("--from-argv", help="Take NAME=VALUE, which the shell's history and `ps` can show."),
    ] = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Set secrets from a hidden prompt or standard input.

    With one name, the value is all of standard input, minus the last line break. With several, each
    takes one line. The agent need not be deployed yet.
    """
    if not from_argv and any("=" in word for word in words):
        raise UsageError(
            "NAME=VALUE would leave the value in the shell's history and the process list. "
            "Give only NAME and type or pipe the value, or add --from-argv."
        )
    path, pairs = _split(words, shared)
    if from_argv and not all("=" in pair for pair in pairs):
        raise UsageError("With --from-argv, give each secret as NAME=VALUE.")
    names = _checked([pair.partition("=")[0] for pair in pairs])
    with manage(url, bearer_token) as server:
        # A caller without the right, or with a mistyped agent, is told before typing any value.
        _warn(server.client.get(path))
        values = [pair.partition("=")[2] for pair in pairs] if from_argv else read_hidden(*names)
        server.client.request("PATCH", path, {"values": dict(zip(names, values, strict=True))})
    say_result({"ok": True, "set": names}, f"Set {', '.join(names)}.", json)


@app.command("list")
def list_secrets(
    slug: Annotated[str | None, Argument(metavar="SLUG", help="The agent.")] = None,
    shared: Shared = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """List the names of secrets. Values cannot be read back."""
    if shared == (slug is not None):
        raise UsageError("Give either an agent's slug or --shared.")
    with manage(url, bearer_token) as server:
        answer = server.client.get(_path(slug))
    _warn(answer)
    rows = (
        (each["name"], to_the_second(each["updatedAt"]), each["updatedBy"])
        for each in answer["secrets"]
    )
    say_listing(answer, ("NAME", "UPDATED", "BY"), rows, "No secrets are set.", json)


@app.command("unset")
def unset_secrets(
    words: Words,
    shared: Shared = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Remove secrets."""
    path, names = _split(words, shared)
    _checked(names)
    with manage(url, bearer_token) as server:
        server.client.request("PATCH", path, {"values": dict.fromkeys(names)})
    say_result({"ok": True, "unset": names}, f"Removed {', '.join(names)}.", json)


def _warn(answer: dict[str, Any]) -> None:
    if warning := answer.get("warning"):
        note(f"Warning: {warning}")


def _split(words: list[str], shared: bool) -> tuple[str, list[str]]:
    if shared:
        return _path(None), words
    if len(words) < 2 or "=" in words[0]:
        raise UsageError("Give the agent's slug and then the names, or --shared and the names.")
    return _path(words[0]), words[1:]


def _path(slug: str | None) -> str:
    return "/v1/secrets" if slug is None else f"/v1/agents/{checked_slug(slug)}/secrets"


def _checked(names: list[str]) -> list[str]:
    for position, name in enumerate(names, 1):
        if not _NAME.fullmatch(name):
            raise UsageError(
                f"The name in place {position} is not valid: use letters, digits and _, "
                "with no digit first."
            )
    return names
