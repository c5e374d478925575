"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

HERE = Path()

Dir = Annotated[
    Path,
    Option(
        "--dir",
        envvar="AGENTSERVE_DIR",
        metavar="PATH",
        exists=True,
        file_okay=False,
        help="An agent's folder, or a folder of agents.",
    ),
]
StateRoot = Annotated[
    Path | None,
    Option(
        "--state-root",
        envvar="AGENTSERVE_STATE_ROOT",
        metavar="PATH",
        help="Where the database and workspaces live; by default .agentserve/ in the folder.",
    ),
]
Url = Annotated[
    str | None,
    Option(
        "--url",
        envvar="AGENTSERVE_URL",
        metavar="URL",
        help="A running server, or one agent on it, to use instead of the folder.",
    ),
]
Token = Annotated[
    str | None,
    Option(
        "--bearer-token",
        envvar="AGENTSERVE_BEARER_TOKEN",
        metavar="TOKEN",
        help="The token to call with.",
    ),
]
Slug = Annotated[
    str | None,
    Option(
        "--slug",
        envvar="AGENTSERVE_SLUG",
        metavar="SLUG",
        help="The agent, where there are several.",
    ),
]
Prod = Annotated[bool, Option("--prod", help="Use the server and the token that `login` saved.")]
ServerUrl = Annotated[
    str | None,
    Option(
        "--url",
        envvar="AGENTSERVE_URL",
        metavar="URL",
        help="A server's root, to use instead of the saved login.",
    ),
]
Deployed = Annotated[str, Argument(metavar="SLUG", help="The deployed agent.")]
NoWait = Annotated[bool, Option("--no-wait", help="Return once the server has the request.")]
AtOnce = Annotated[bool, Option("--no-wait", help="Changes nothing: this takes effect at once.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
AlwaysJson = Annotated[bool, Option("--json", help="Changes nothing: the output is always JSON.")]
