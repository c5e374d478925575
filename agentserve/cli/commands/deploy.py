"""`deploy` and `rollback`: the commands that change which code serves."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from typer import Context, Option

from agentserve.cli.options import (
    HERE,
    Deployed,
    Dir,
    Json,
    NoWait,
    ServerUrl,
    StateRoot,
    Token,
)
from agentserve.cli.prompts import read_hidden
from agentserve.cli.remote.management import Management, deployment_path, manage
from agentserve.cli.remote.rollout import Rollout
from agentserve.cli.terminal import UsageError, note
from agentserve.loader.folder import slug_fault

Gate = Annotated[
    bool | None,
    Option(
        "--gate/--no-gate",
        help="Whether this and later deploys must pass their smoke evals to go live.",
        show_default=False,
    ),
]
Confine = Annotated[
    bool | None,
    Option(
        "--confine/--no-confine",
        help="Whether later builds are confined. Turning it off needs the scope unconfine.",
        show_default=False,
    ),
]


def deploy(
    ctx: Context,
    folder: Dir = HERE,
    git: Annotated[
        str | None, Option("--git", metavar="URL", help="Deploy this repository, not a folder.")
    ] = None,
    ref: Annotated[
        str, Option("--ref", metavar="REF", help="A branch, tag or commit; by default HEAD.")
    ] = "",
    subfolder: Annotated[
        str, Option("--subfolder", metavar="PATH", help="The agent's folder in the repository.")
    ] = "",
    credential: Annotated[
        bool,
        Option(
            "--credential",
            help="Read the repository's credential from a hidden prompt or standard input.",
        ),
    ] = False,
    redeploy: Annotated[
        bool,
        Option(
            "--redeploy", help="Build the latest source again, or after a rollback the live one."
        ),
    ] = False,
    slug: Annotated[
        str | None,
        Option(
            "--slug",
            envvar="AGENTSERVE_SLUG",
            metavar="SLUG",
            help="The agent's name in its URL; by default the folder's or the repository's.",
        ),
    ] = None,
    gate: Gate = None,
    confine: Confine = None,
    no_wait: NoWait = False,
    state_root: StateRoot = None,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Deploy a folder or a Git repository, and follow the build.

    The first deploy prints the agent's token, once. A failed build leaves the old generation
    serving. An upload leaves out ignored files, .git, .env*, virtual environments and the state
    root.
    """
    given_folder = getattr(ctx.get_parameter_source("folder"), "name", "") == "COMMANDLINE"
    if given_folder + (git is not None) + redeploy > 1:
        raise UsageError("Choose one of --dir, --git and --redeploy.")
    if git is None and (ref or subfolder or credential):
        raise UsageError("--ref, --subfolder and --credential go with --git.")
    path = deployment_path(_default_slug(folder, git, subfolder) if slug is None else slug)
    with manage(url, bearer_token) as server:
        if redeploy:
            answer = server.client.request("POST", f"{path}/redeploy", gate=gate, confined=confine)
        elif git is not None:
            secret = read_hidden("Git credential")[0] if credential else None
            source = {"url": git, "ref": ref, "subfolder": subfolder, "credential": secret}
            answer = server.client.request(
                "POST", f"{path}/git", source, gate=gate, confined=confine
            )
        else:
            switches = {"gate": gate, "confined": confine}.items()
            query = {name: str(on).lower() for name, on in switches if on is not None}
            answer = _upload(server, f"{path}/upload", query, folder, state_root)
        Rollout(server, answer).finish(wait=not no_wait, json=json)


def rollback(
    slug: Deployed,
    to: Annotated[
        int | None,
        Option("--to", min=1, metavar="N", help="The generation; by default the last live one."),
    ] = None,
    no_wait: NoWait = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Go back to an earlier generation. Nothing is built."""
    with manage(url, bearer_token) as server:
        answer = server.client.request("POST", f"{deployment_path(slug)}/rollback", {"to": to})
        Rollout(server, answer).finish(wait=not no_wait, json=json)


def _upload(
    server: Management, path: str, query: dict[str, str], folder: Path, state_root: Path | None
) -> Any:
    from agentserve.cli.project.upload import pack, source_of

    source = source_of(folder)
    archive = pack(source, state_root, server.identity["uploadLimits"])
    if source.agent_folder:
        query = query | {"subfolder": source.agent_folder}
        note(f"Adding the Django project in {source.project}.")
    note(f"Uploading {len(archive):,} bytes.")
    return server.client.upload(f"{path}?{urlencode(query)}", archive)


def _default_slug(folder: Path, git: str | None, subfolder: str) -> str:
    if git is None:
        name = folder.resolve().name
    else:
        name = Path(subfolder).name or re.split("[/:]", git.rstrip("/"))[-1].removesuffix(".git")
    if slug_fault(name):
        raise UsageError("The source's name cannot be a slug. Name the agent with --slug.")
    return name
