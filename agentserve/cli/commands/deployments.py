"""Commands that look at deployments and run them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agentserve.cli.commands.deploy import Confine, Gate
from agentserve.cli.options import AtOnce, Deployed, Json, ServerUrl, Token
from agentserve.cli.prompts import confirmed
from agentserve.cli.remote.management import Management, deployment_path, manage
from agentserve.cli.terminal import (
    CliError,
    UsageError,
    note,
    say,
    say_json,
    say_listing,
    say_result,
    say_table,
    to_the_second,
)

_GATE = {
    True: "The gate is on: a new generation must pass its smoke evals to go live.",
    False: "The gate is off: a new generation goes live once it is built.",
}
_CONFINED = {
    True: "Confinement is on for the generations that are deployed from now on.",
    False: "Confinement is off: a new generation has all the rights of the server.",
}


def deployments(url: ServerUrl = None, bearer_token: Token = None, json: Json = False) -> None:
    """List the deployed agents."""
    with manage(url, bearer_token) as server:
        answer = server.client.get("/v1/deployments")
    rows = ((d["slug"], d["status"], d["active"] or "-", d["url"]) for d in answer["deployments"])
    empty = "No agents are deployed. `agentserve deploy` deploys one."
    say_listing(answer, ("AGENT", "STATUS", "GENERATION", "URL"), rows, empty, json)


def deployment(
    slug: Deployed,
    diff: Annotated[
        tuple[int, int] | None, Option("--diff", metavar="A B", help="Compare two generations.")
    ] = None,
    log: Annotated[
        int | None, Option("--log", min=1, metavar="N", help="Show a generation's build log.")
    ] = None,
    export: Annotated[
        Path | None,
        Option(
            "--export", metavar="PATH", help="Save the active generation as a folder or a .zip."
        ),
    ] = None,
    gate: Gate = None,
    confine: Confine = None,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Show a deployed agent and its history."""
    if sum(map(bool, (diff, log, export, gate is not None, confine is not None))) > 1:
        raise UsageError("Choose one of --diff, --log, --export, --gate and --confine.")
    path = deployment_path(slug)
    with manage(url, bearer_token) as server:
        state = server.client.get(path)
        if diff:
            query = {"from": diff[0], "to": diff[1]}
            answer = server.client.get(f"{path}/diff", **query)
            say_result(answer, "\n".join(map(_change, answer["files"])) or "Nothing changed.", json)
        elif log:
            answer = server.client.get(f"{path}/generations/{log}/log")
            say_result(answer, answer["text"].removesuffix("\n"), json)
        elif export:
            _export(server, state, export, json)
        elif gate is not None:
            answer = server.client.request("PUT", f"{path}/gate", {"enabled": gate})
            say_result(answer, _GATE[gate], json)
        elif confine is not None:
            answer = server.client.request("PUT", f"{path}/confinement", {"enabled": confine})
            say_result(answer, _CONFINED[confine], json)
        elif json:
            say_json(state | server.client.get(f"{path}/generations"))
        else:
            _history(server, state, server.client.get(f"{path}/generations")["generations"])


def stop(
    slug: Deployed,
    _: AtOnce = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Make a deployed agent refuse new work.

    Running turns finish, and waiting ones keep waiting.
    """
    with manage(url, bearer_token) as server:
        answer = server.client.request("POST", f"{deployment_path(slug)}/stop")
    say_result(answer, f"{slug} is stopped. To start: {server.command('start', slug)}", json)


def start(
    slug: Deployed,
    _: AtOnce = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Let a stopped agent work again."""
    with manage(url, bearer_token) as server:
        answer = server.client.request("POST", f"{deployment_path(slug)}/start")
    say_result(answer, f"{slug} is started. Status: {answer['status']}.", json)


def delete(
    slug: Deployed,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    _: AtOnce = False,
    url: ServerUrl = None,
    bearer_token: Token = None,
    json: Json = False,
) -> None:
    """Remove an agent with its generations, memory, secrets and tokens.

    Its conversations stay.
    """
    with manage(url, bearer_token) as server:
        where = server.client.get(deployment_path(slug))["url"]
        question = f"Delete {where} with its generations, memory, secrets and tokens?"
        if not (yes or confirmed(question)):
            raise CliError(f"{slug} was not deleted. Confirm on a terminal, or give --yes.")
        answer = server.client.request("DELETE", deployment_path(slug))
    say_result(answer, f"{slug} is deleted.", json)


def rotate_token(
    slug: Deployed, url: ServerUrl = None, bearer_token: Token = None, json: Json = False
) -> None:
    """Replace a deployed agent's token, and print the new one."""
    with manage(url, bearer_token) as server:
        answer = server.client.request("POST", f"{deployment_path(slug)}/rotate-token")
    say_result(answer, answer["token"], json)
    note("The old token no longer works. This one is shown only this once.")


def _change(file: Any) -> str:
    text: str = file["text"].removesuffix("\n")
    if text.startswith("--- "):
        return text
    return f"{file['path']}: {file['change']}. {'It is binary.' if file['binary'] else text}"


def _history(server: Management, state: Any, generations: list[Any]) -> None:
    say(f"{state['slug']}: {state['status']} at {state['url']}")
    if state["gate"]:
        say(_GATE[True])
    if not state["confined"]:
        say(_CONFINED[False])
    if state["problem"]:
        say(f"Problem: {state['problem']}")
    say()
    header = ("GENERATION", "STATUS", "CREATED", "BY", "COMMIT", "SOURCE")
    say_table(header, map(_history_row, generations))


def _history_row(generation: Any) -> tuple[object, ...]:
    git = " ".join(filter(None, map(generation.get, ("gitUrl", "gitRef", "gitSubfolder"))))
    return (
        generation["number"],
        "active" if generation["active"] else generation["status"],
        to_the_second(generation["createdAt"]),
        generation["createdBy"],
        (generation["commit"] or "-")[:12],
        git or generation["source"],
    )


def _export(server: Management, state: Any, folder: Path, json: bool) -> None:
    from agentserve.cli.project.export import unzip

    slug, number = state["slug"], state["active"]
    if number is None:
        raise CliError(f"{slug} has no active generation to export.")
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise CliError(f"{folder} is taken. Export to a new or an empty folder.")
        packed = server.client.download(f"{deployment_path(slug)}/generations/{number}/export")
        if folder.suffix == ".zip":
            folder.write_bytes(packed)
        else:
            unzip(packed, folder)
    except (OSError, ValueError) as error:
        raise CliError(f"Cannot export to {folder}: {error}") from None
    answer = {"ok": True, "slug": slug, "generation": number, "path": str(folder)}
    say_result(answer, f"Generation {number} of {slug} is in {folder}.", json)
