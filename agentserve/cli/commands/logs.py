"""`logs`: an agent's runtime log."""

import time
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

from agentserve.cli.options import Json, ServerUrl, Slug, Token
from agentserve.cli.remote.connection import only
from agentserve.cli.remote.management import checked_slug, manage
from agentserve.cli.terminal import as_json, note, say, say_json
from agentserve.client import discover

_POLL_SECONDS = 0.5
_PAGE = 1000


def logs(
    agent: Annotated[str | None, Argument(metavar="SLUG", help="The same as --slug.")] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing new lines until Ctrl-C.")
    ] = False,
    limit: Annotated[
        int, Option("--limit", min=1, max=_PAGE, metavar="N", help="How many of the latest lines.")
    ] = 200,
    url: ServerUrl = None,
    bearer_token: Token = None,
    _: Annotated[
        bool, Option("--prod", help="Changes nothing: the saved login is the default.")
    ] = False,
    slug: Slug = None,
    json: Json = False,
) -> None:
    """Show an agent's runtime log. Needs the right to deploy.

    With --follow, --json prints one object a line.
    """
    with manage(url, bearer_token) as server:
        slug = agent or slug or only(discover(server.client)).slug
        path = f"/v1/agents/{checked_slug(slug)}/logs"
        answer = server.client.get(path, limit=limit)
        lines, after = answer["lines"], 0
        if json and not follow:
            say_json(answer)
            return
        if not lines:
            note(f"{slug} has logged nothing yet.")
        with suppress(KeyboardInterrupt):
            while True:
                for line in lines:
                    say(as_json(line) if json else _format(line))
                    after = line["id"]
                if not follow:
                    return
                if len(lines) < _PAGE:
                    time.sleep(_POLL_SECONDS)
                lines = server.client.get(path, after=after, limit=_PAGE)["lines"]


def _format(line: Any) -> str:
    session = f" [{line['sessionId']}]" if line["sessionId"] else ""
    # Indented, so that no message can pass for a line of its own.
    message = line["message"].replace("\n", "\n  ")
    return f"{line['at'][:19]}Z {line['level']}{session} {message}"
